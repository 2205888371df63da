"""Faces with their people: an InsightFace pack, or a folder per person."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Labelled, LabelledData
from dbt_tf.data.faces.alignment import check_aligned
from dbt_tf.data.faces.pairs import Pairs, draw_pairs, read_bin
from dbt_tf.data.folders import ImageFolder
from dbt_tf.data.formats.images import Images, Subset
from dbt_tf.data.formats.lists import read_rows
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.evaluation.verification import FOLDS
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say


@dataclass(frozen=True)
class FaceData(LabelledData):
    benchmarks: dict[str, Pairs] = field(default_factory=dict)


def open_faces(data: Path, validation_share: float) -> FaceData:
    """`data` holds a pack or a folder per person, and any number of verification `.bin` files."""
    splits, benchmarks = {"train": open_people(data)}, {}
    if validation_share:
        splits["train"], splits["validation"] = hold_out_people(splits["train"], validation_share, data)
        benchmarks["validation"] = draw_pairs(splits["validation"])
    for path in sorted(path for path in data.iterdir() if is_bin(path.name)):
        if (name := path.stem.lower()) in (*benchmarks, "train", "detector"):
            raise InputError(f"{path}: the name {name!r} is taken by other scores. Rename the file")
        benchmarks[name] = read_bin(path)
    if not benchmarks:
        say(f"{data}: has no verification .bin, and validation_share is 0, so nothing will be scored")
    return FaceData(splits, benchmarks=benchmarks)


def is_bin(path: str) -> bool:
    return path.lower().endswith(".bin") and not path.startswith(".") and "/" not in path


def open_people(data: Path, whole: bool = False) -> Labelled:
    if (data / "train.rec").exists():
        pack = Pack(data / "train.rec")
        _check_labels(pack, data / "property")
        people = Labelled.numbered(pack, pack.labels)
        if people.classes < 2:
            raise InputError(f"{pack.path}: all its images have one label")
        return people
    if any((data / name).exists() for name in ("train.idx", "property")):
        raise InputError(f"{data / 'train.rec'}: missing, though other files of a pack are there")
    if below := next(data.glob("*/train.rec"), None):
        raise InputError(f"--data {data}: holds no train.rec. Did you mean {below.parent}?")
    if data.suffix == ".rec":
        raise InputError(f"--data {data}: expected the folder that holds train.rec")
    return ImageFolder(data, skip=is_bin, whole=whole).by_subfolder()[0]


def _check_labels(pack: Pack, properties: Path) -> None:
    """Gaps in the labels are closed, so only this file can show that one is out of range."""
    if not properties.is_file():
        return
    classes = int(next(read_rows(properties, r"\d{1,9}( \d+)*", "`classes,height,width`")).cells[0])
    if pack.labels[index := int(pack.labels.argmax())] >= classes:
        raise InputError(
            f"{pack.name(index)}: its label, {pack.labels[index]:.0f}, is out of range for the {classes:,} "
            f"classes in {properties}. If that count is out of date, delete the file"
        )


def sample_faces(data: Path, most: int) -> Images:
    """The same random faces each time, from a pack or any folder."""
    faces = Pack(data / "train.rec") if (data / "train.rec").exists() else ImageFolder(data, skip=is_bin)
    check_aligned(faces)
    return Subset(faces, np.random.default_rng(0).permutation(len(faces))[:most])


def hold_out_people(people: Labelled, share: float, data: Path) -> tuple[Labelled, Labelled]:
    """Sets whole people aside, at least one for each fold. The run's seed has no say in which."""
    eligible = np.flatnonzero(np.bincount(people.labels) >= 2)
    count = max(FOLDS, round(share * people.classes))
    if count > min(len(eligible), people.classes - 2):
        raise InputError(
            f"validation_share={share}: needs {count} people with two images or more, and two more to "
            f"train on. {data} has {len(eligible)} such people. Lower it, or set it to 0"
        )
    held_out = np.isin(people.labels, np.random.default_rng(0).permutation(eligible)[:count])
    return people.select(~held_out), people.select(held_out)
