"""What the parts share: the samples, the runs that are trained on them, and how a figure is written."""

import shutil
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import keras
import numpy as np
import soundfile
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy.signal import resample_poly

import dbt_tf
from dbt_tf.evaluation.statistics import mean_of, share
from dbt_tf.utils.files import require_folder, writing_csv

RATE = 16_000  # at which a model takes sound
DIGITS_RATE = 8000
SFACE = "models/face_recognition_sface_2021dec.onnx"
YUNET = "models/face_detection_yunet_2023mar.onnx"

# Caltech-101's folders that may show a face or an animal, even a drawn one. Model-labelled, by name.
_ALIVE = """BACKGROUND_Google Faces Faces_easy Leopards ant bass beaver brontosaurus butterfly cougar_body
cougar_face crab crayfish crocodile crocodile_head dalmatian dolphin dragonfly elephant emu flamingo
flamingo_head garfield gerenuk hawksbill hedgehog ibis kangaroo llama lobster mayfly nautilus octopus okapi
panda pigeon platypus rhino rooster scorpion sea_horse snoopy starfish stegosaurus tick trilobite wild_cat"""

Figures = Iterator[tuple[str, str]]  # what a part yields: the name and the value of each figure
Row = Mapping[str, Any]  # what `predict` gives for an input, an event or a face
Splits = dict[Path, str]  # each file's split. Its class is the name of its folder


@dataclass(frozen=True)
class Bench:
    """The folder of samples, and the folder that gets the runs and the files that are made for them.

    Args:
        quick: Shrinks the parts that only take timings, which then show no more than that they run.
    """

    samples: Path
    out: Path
    quick: bool = False

    def classes(self, name: str) -> list[Path]:
        """Return the subfolders of one set of the samples."""
        require_folder(self.samples / name)
        return sorted(path for path in (self.samples / name).iterdir() if path.is_dir())

    def objects(self) -> list[Path]:
        """Return Caltech's folders that show neither faces nor animals."""
        return [folder for folder in self.classes("caltech101") if folder.name not in _ALIVE.split()]

    def digits(self, speaker: str = "*") -> list[Path]:
        """Return the spoken digits of one speaker, or of all."""
        return files_in(self.classes("spoken_digits"), f"*_{speaker}_*")

    def speakers(self) -> list[str]:
        return sorted({speaker_of(digit) for digit in self.digits()})

    def copy(self, name: str, files: Iterable[Path]) -> Path:
        """Copy the files into a folder with a subfolder for each class, and return its path."""
        folder = self.out / name
        for file in files:
            (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.parent.name / file.name)
        return folder

    def table(self, name: str, splits: Splits) -> Path:
        """Write a table of labels, and return its path."""
        path = self.out / f"{name}.csv"
        with writing_csv(path) as table:
            table.writerow(["path", "label", "split"])
            table.writerows((file, file.parent.name, split) for file, split in splits.items())
        return path

    def train(
        self,
        name: str,
        splits: Splits,
        noise: Sequence[Path] = (),
        preset: str = "pretrained",
        **settings: bool,
    ) -> dbt_tf.GatedModel:
        """Return the run of this name in `out`, which is trained unless it has finished."""
        run = self.out / name
        if not (run / "results.json").exists():
            settings |= {"flip": True} if preset == "finetune" else {}  # only photos are fine-tuned here
            dbt_tf.train(self.table(name, splits), run, preset=preset, noise=noise, settings=settings)
            keras.utils.clear_session()
        return dbt_tf.load(run)

    def cut_like_digits(self, name: str, sounds: Sequence[Path]) -> Path:
        """Write each sound at the digits' rate, cut to a random digit's length around its loudest moment.

        A gate could otherwise refuse these sounds for their bandwidth or their length alone.
        """
        lengths = [soundfile.info(digit).frames for digit in self.digits()]
        folder = self.out / name
        folder.mkdir(exist_ok=True)
        rng = np.random.default_rng(0)
        for path in sounds:
            sound, length = read_sound(path, DIGITS_RATE), rng.choice(lengths)
            start = np.clip(np.abs(sound).argmax() - length // 2, 0, len(sound) - length)
            soundfile.write(folder / f"{path.stem}.wav", sound[start : start + length], DIGITS_RATE)
        return folder


def files_in(folders: Iterable[Path], pattern: str = "*") -> list[Path]:
    return [path for folder in folders for path in sorted(folder.glob(pattern))]


def fifth_of(folders: Iterable[Path], number: int) -> list[Path]:
    """Return every fifth file of each folder, starting from the one at `number`."""
    return [path for folder in folders for path in files_in([folder])[number::5]]


def holding_out(files: Iterable[Path], held_out: Container[Path], split: str) -> Splits:
    """Put the files that are `held_out` in `split`, and the others in the training split."""
    return {path: split if path in held_out else "train" for path in files}


def training_without(files: Iterable[Path], left_out: Container[Path]) -> Splits:
    """Put all files but those `left_out` in the training split. The run then scores itself in folds."""
    return {path: "train" for path in files if path not in left_out}


def speaker_of(digit: Path) -> str:
    return digit.stem.split("_")[1]


def read_photo(path: Path) -> NDArray[np.uint8]:
    with Image.open(path) as photo:
        return np.array(photo.convert("RGB"))


def resized(photo: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    shrinking = photo.shape[0] * photo.shape[1] > height * width
    interpolation = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(photo, (width, height), interpolation=interpolation), np.uint8)


def read_sound(path: Path, rate: int = RATE) -> NDArray[np.float32]:
    """Return a sound as one channel from -1 to 1."""
    channels, own_rate = soundfile.read(path, always_2d=True)
    return resample_poly(channels.mean(axis=1), rate, own_rate).clip(-1, 1).astype(np.float32)


def counted(hits: ArrayLike) -> str:
    """Return how many values are true, as a count and as a share with its 95% interval."""
    values = np.asarray(hits, bool)
    low, high = share(values).interval or (0, 1)
    return f"{values.sum():,} of {len(values):,}: {values.mean():.1%} ({low:.1%} to {high:.1%})"


def mean_and_each(fractions: Sequence[float]) -> str:
    each = ", ".join(f"{100 * fraction:.1f}" for fraction in fractions)
    return f"{np.mean(fractions):.1%} ({each})"


def gain_over(fractions: Sequence[float], others: Sequence[float]) -> str:
    """Return the mean of some splits, and its paired gain over the `others` with Student's 95% interval."""
    gain = mean_of(100 * np.subtract(fractions, others))
    return mean_and_each(fractions) + (
        "" if fractions is others else f", {gain.value:+.1f} ± {gain.margin:.1f}"
    )
