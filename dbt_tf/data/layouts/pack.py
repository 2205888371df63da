"""Lists an InsightFace pack: `train.rec` with its index."""

from pathlib import Path

import numpy as np

from dbt_tf.data.examples import TRAIN, Examples, Labelled
from dbt_tf.data.formats.images import Images
from dbt_tf.data.formats.lists import read_rows
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.utils.errors import InputError


def holds_pack(data: Path) -> bool:
    """Return whether `data` is a pack's folder. A near miss, such as its parent, is refused with a hint."""
    if (data / "train.rec").exists():
        return True
    if any((data / name).exists() for name in ("train.idx", "property")):
        raise InputError(f"{data / 'train.rec'}: missing, though other files of a pack are there")
    if below := next(data.glob("*/train.rec"), None):
        raise InputError(f"--data {data}: holds no train.rec. Did you mean {below.parent}?")
    if data.suffix == ".rec":
        raise InputError(f"--data {data}: expected the folder that holds train.rec")
    return False


def list_pack(data: Path) -> Examples[Images]:
    pack = Pack(data / "train.rec")
    _check_labels(pack, data / "property")
    people = Labelled.numbered(pack, pack.labels)
    if people.classes < 2:
        raise InputError(f"{pack.path}: all its images have one label")
    return Examples(data, pack, people.labels, np.full(len(pack), TRAIN, np.uint8), layout="a pack")


def _check_labels(pack: Pack, properties: Path) -> None:
    """Refuse a label beyond the `property` file's count of classes, which renumbering would hide."""
    if not properties.is_file():
        return
    classes = int(next(read_rows(properties, r"\d{1,9}( \d+)*", "`classes,height,width`")).cells[0])
    index = int(pack.labels.argmax())
    if pack.labels[index] >= classes:
        raise InputError(
            f"{pack.name(index)}: its label, {pack.labels[index]:.0f}, is out of range for the {classes:,} "
            f"classes in {properties}. If that count is out of date, delete the file"
        )
