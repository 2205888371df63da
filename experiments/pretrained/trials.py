"""The splits and the outside data of each measurement."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import soundfile
from dbt_tf.runs.finished import Run
from scipy.signal import resample_poly

import dbt_tf
from dbt_tf.data.inputs import open_inputs
from dbt_tf.deploy.scoring import score_outside
from dbt_tf.gating.thresholds import Calibration
from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.runs.folder import RunFolder
from dbt_tf.runs.trained import Trained
from dbt_tf.utils.files import require_folder, writing_csv
from experiments.pretrained.peer import peer_aurocs

# Caltech-101's folders that may show a face or an animal, even a drawn one. Model-labelled, by name.
_ALIVE = """BACKGROUND_Google Faces Faces_easy Leopards ant bass beaver brontosaurus butterfly cougar_body
cougar_face crab crayfish crocodile crocodile_head dalmatian dolphin dragonfly elephant emu flamingo
flamingo_head garfield gerenuk hawksbill hedgehog ibis kangaroo llama lobster mayfly nautilus octopus okapi
panda pigeon platypus rhino rooster scorpion sea_horse snoopy starfish stegosaurus tick trilobite wild_cat"""
_DIGITS_RATE = 8000

Row = list[str]
SplitOf = Callable[[Path, int], str]  # gives a file's split, from its path and its place in its class


@dataclass(frozen=True)
class Trials:
    samples: Path
    out: Path

    def animals(self) -> Iterator[Row]:
        species = self.classes("animal_faces")
        objects, fifths = self.objects(), [fifth(n, "val") for n in range(3)]
        runs = [self.train(f"animals-{n}", species, split) for n, split in enumerate(fifths)]
        yield _accuracy("`animal_faces`, three splits", runs)
        yield from _gates("against Caltech's objects", runs, objects)
        runs = [self.train(f"species-{n}", species[::2], split) for n, split in enumerate(fifths)]
        yield from _gates("10 species against the other 9", runs, species[1::2])

    def sounds(self) -> Iterator[Row]:
        digits, events = self.classes("spoken_digits"), self.classes("everyday_sounds")
        runs = [self.train(f"digits-{x}", digits, _holding_out(f"*_{x}_*")) for x in self.speaker_names()]
        yield _accuracy("`spoken_digits`, by speaker", runs)
        yield from _gates("against `everyday_sounds`", runs, [self.cut_like(events, digits)])
        runs = [self.train(f"events-{x}", events, _holding_out(f"{x}*")) for x in "12345"]
        yield _accuracy("`everyday_sounds`, by fold", runs)

    def speakers(self) -> Iterator[Row]:
        figures = [self.new_speaker(name) for name in self.speaker_names()]
        for score in figures[0]:
            yield _row("`spoken_digits` without one speaker", score, (x[score] for x in figures))

    def new_speaker(self, name: str) -> dict[str, float]:
        """Train on the other speakers, with no split and no flag, and test on this one."""
        digits, events = self.classes("spoken_digits"), self.classes("everyday_sounds")
        run = self.train(f"without-{name}", digits, lambda path, _: "" if _speaker(path) == name else "train")
        new = self.listing(f"only-{name}", digits, lambda path, _: "test" if _speaker(path) == name else "")
        model = dbt_tf.load(run.path)
        scores = model.evaluate(labelled=new, outside=self.cut_like(events, digits))
        return {
            "reported accuracy": model.scores["validation/top1_accuracy"],
            "new speaker's accuracy": scores["labelled/top1_accuracy"],
            "new speaker's words accepted": scores["labelled/accepted"],
            "cut sounds accepted": scores["outside/accepted"],
        }

    def cifar(self) -> Iterator[Row]:
        for preset in ("pretrained", "finetune"):
            run = self.train(f"cifar-{preset}", *self.few_of_cifar(tests=10), preset)
            yield _accuracy(f"CIFAR-100, 1,000 labels, `{preset}`", [run], "test")

    def few_of_cifar(self, tests: int) -> tuple[list[Path], SplitOf]:
        """Return CIFAR-100's folders, and a split of 10 training, 2 validation and `tests` images of each."""

        def split(path: Path, place: int) -> str:
            if path.parts[-3] == "test":
                return "test" if place < tests else ""
            return "train" if place < 10 else "val" if place < 12 else ""

        return self.classes("cifar100/train") + self.classes("cifar100/test"), split

    def classes(self, name: str) -> list[Path]:
        require_folder(self.samples / name)
        return sorted(path for path in (self.samples / name).iterdir() if path.is_dir())

    def speaker_names(self) -> list[str]:
        return sorted(set(map(_speaker, self.classes("spoken_digits")[0].iterdir())))

    def objects(self) -> list[Path]:
        """Return Caltech's folders that show neither faces nor animals."""
        return [x for x in self.classes("caltech101") if x.name not in _ALIVE.split()]

    def listing(self, name: str, classes: list[Path], split_of: SplitOf) -> Path:
        self.out.mkdir(parents=True, exist_ok=True)
        rows = [
            (x, folder.name, split_of(x, n))
            for folder in classes
            for n, x in enumerate(sorted(folder.iterdir()))
        ]
        with writing_csv(path := self.out / f"{name}.csv") as table:
            table.writerows([("path", "label", "split"), *(row for row in rows if row[2])])
        return path

    def train(
        self,
        name: str,
        classes: list[Path],
        split_of: SplitOf,
        preset: str = "pretrained",
        noise: Sequence[Path] = (),
    ) -> Run:
        listing = self.listing(name, classes, split_of)
        if not RunFolder(self.out / name).finished():
            settings = {} if preset == "pretrained" else {"flip": True}  # which suits CIFAR's photos
            dbt_tf.train(listing, self.out / name, preset=preset, noise=noise, settings=settings)
            keras.utils.clear_session()
        return Run(self.out / name)

    def cut_like(self, sounds: list[Path], digits: list[Path], name: str = "cut_sounds") -> Path:
        """Write each sound at the digits' rate, cut to a random digit's length around its loudest moment."""
        lengths = [soundfile.info(path).frames for folder in digits for path in sorted(folder.iterdir())]
        (out := self.out / name).mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        for path in (path for folder in sounds for path in sorted(folder.iterdir())):
            samples, rate = soundfile.read(path, always_2d=True)
            samples, length = resample_poly(samples.mean(axis=1), _DIGITS_RATE, rate), rng.choice(lengths)
            start = np.clip(np.abs(samples).argmax() - length // 2, 0, len(samples) - length)
            soundfile.write(
                out / f"{path.stem}.wav", samples[start : start + length].clip(-1, 1), _DIGITS_RATE
            )
        return out


def fifth(number: int, split: str) -> SplitOf:
    return lambda _, place: split if place % 5 == number else "train"


def _speaker(digit: Path) -> str:
    return digit.stem.split("_")[1]


def _holding_out(pattern: str) -> SplitOf:
    return lambda path, _: "val" if path.match(pattern) else "train"


def _row(data: str, score: str, values: Iterable[float]) -> Row:
    points = 100 * np.array(list(values))
    return [data, score, f"{points.mean():.1f}", ", ".join(f"{x:.1f}" for x in points)]


def _accuracy(data: str, runs: list[Run], split: str = "validation") -> Row:
    return _row(data, "accuracy", (run.results["metrics"][f"{split}/top1_accuracy"] for run in runs))


def _gates(data: str, runs: list[Run], folders: list[Path]) -> Iterator[Row]:
    outside = open_inputs(folders, runs[0].recipe)
    models = [Trained.read(run) for run in runs]
    ours = [score_outside(Calibration(model, model.gate()), outside).metrics for model in models]
    for name in models[0].gate_names():
        title = f"AUROC, {GATE_SCORES[name].title}" + (" (the gate)" if name == models[0].gate() else "")
        yield _row(data, title, (metrics[f"outside/{name}_auroc"] for metrics in ours))
    theirs = [peer_aurocs(model, Path(f"{model.folder.path}.csv"), outside) for model in models]
    for name in theirs[0]:
        yield _row(data, f"AUROC, pytorch-ood's {name}", (aurocs[name] for aurocs in theirs))
