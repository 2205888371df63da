"""Lists images that are stored as records: an InsightFace pack, or a set of tensorflow-datasets."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dbt_tf.data import names
from dbt_tf.data.examples import SPLITS, TRAIN, Examples, Labelled
from dbt_tf.data.formats.images import Chain, Images
from dbt_tf.data.formats.lists import read_rows
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.layouts import Choices
from dbt_tf.utils.environment import start_tensorflow
from dbt_tf.utils.errors import InputError, shortened
from dbt_tf.utils.progress import say, with_progress

if TYPE_CHECKING:
    from tensorflow_datasets.core import DatasetBuilder, DatasetInfo, SplitInfo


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


def list_tfds(data: Path, choices: Choices) -> Examples[Images]:
    """Return the images of a set of tensorflow-datasets, which is downloaded if need be."""
    choices.refuse(f"{data} has neither paths nor tables")
    start_tensorflow()
    info = _prepared(data).info
    _check(info, data)
    class_names = info.features["label"].names
    parts, splits, labels, notes = [], [], [], []
    for name, split in info.splits.items():
        if name not in names.SPLITS:
            notes.append(f"Left out the split {name}, of {split.num_examples:,} images.")
            continue
        opened = _open_split(split, data)
        known = np.flatnonzero((opened.labels >= 0) & (opened.labels < len(class_names)))
        if lacking := len(opened.labels) - len(known):
            notes.append(f"Left out {lacking:,} image(s) of the split {name} that have no class.")
        parts.append(opened.rows.select(known))
        splits.append(np.full(len(known), SPLITS.index(names.SPLITS[name]), np.uint8))
        labels.append(opened.labels[known])
    if not sum(map(len, labels)):
        raise InputError(f"{data}: none of its images has a class")
    return Examples(
        data,
        Chain(parts),
        np.concatenate(labels),
        np.concatenate(splits),
        class_names,
        layout="a set of tensorflow-datasets",
        notes=notes,
    )


def _prepared(data: Path) -> DatasetBuilder:
    import tensorflow_datasets as tfds  # takes seconds

    try:
        if not str(data).startswith(names.TFDS):
            return tfds.builder_from_directory(data)
        builder = tfds.builder(data.as_posix().removeprefix(names.TFDS))
        if not builder.is_prepared():
            say(f"{data}: preparing it in {builder.data_dir}")
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            with redirect_stdout(sys.stderr):  # standard output is for results
                builder.download_and_prepare(download_config=config)
        return builder
    except Exception as error:  # each data set's own code may raise anything
        cause = " ".join(str(error).partition("Available datasets")[0].split())
        raise InputError(f"{data}: tensorflow-datasets cannot provide it: {shortened(cause, 400)}") from error


def _check(info: DatasetInfo, data: Path) -> None:
    keys = info.features.keys()
    if not {"image", "label"} <= set(keys) or not hasattr(info.features["label"], "names"):
        raise InputError(f"{data}: needs an `image` and a class `label`, but has {', '.join(keys)}")
    if info.file_format.value != "tfrecord":
        raise InputError(f"{data}: was prepared as {info.file_format.value}, not as tfrecord")
    if "train" not in info.splits:
        raise InputError(f"{data}: has no train split, only {', '.join(info.splits)}")


def _open_split(split: SplitInfo, data: Path) -> Labelled[Images]:
    """Index the files of one split. An image without a class has the label -1."""
    from dbt_tf.data.formats.tfrecords import TFRecords

    shards = []
    files = zip(split.filepaths, split.shard_lengths, strict=True)
    for path, expected in with_progress(files, split.num_shards, f"{data}: indexing {split.name}"):
        shard = TFRecords(Path(path))
        if len(shard) != expected:
            raise InputError(f"{path}: truncated. It holds {len(shard):,} of {expected:,} records")
        shards.append(shard)
    return Labelled(Chain(shards), np.concatenate([shard.labels for shard in shards]).astype(np.int32))
