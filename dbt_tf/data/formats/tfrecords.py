"""Image sets of tensorflow-datasets, read in any order straight from their TFRecord files."""

import functools
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dbt_tf.data.examples import Labelled
from dbt_tf.data.formats.images import Chain, Images
from dbt_tf.data.names import TFDS
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest, file_digest, with_content
from dbt_tf.utils.progress import say, with_progress

# A record is its length and a checksum, the data, and another checksum.
_BEFORE, _AFTER = 12, 4


def open_tfds(data: Path, test_split: str) -> tuple[Labelled, Labelled, list[str]]:
    """The training and the test images, and the names of the classes. Downloads them if need be."""
    splits, names = describe_tfds(data)
    if test_split not in splits:
        raise InputError(
            f"--data {data}: has no {test_split} split, only {', '.join(splits)}. See test_split"
        )
    train, test = (open_split(splits[name], data) for name in ("train", test_split))
    for name, split in (("train", train), (test_split, test)):
        if split.labels.min() < 0 or split.labels.max() >= len(names):
            raise InputError(f"--data {data}: its {name} split has images without a class. See test_split")
    if absent := np.setdiff1d(np.arange(len(names)), train.labels).tolist():
        raise InputError(f"--data {data}: the class {names[absent[0]]!r} has no training image")
    return train, test, names


def describe_tfds(data: Path) -> tuple[dict[str, Any], list[str]]:
    """The splits by name, for `open_split`, and the names of the classes."""
    info = _prepared(data).info
    if not {"image", "label"} <= set(keys := info.features.keys()) or not hasattr(
        info.features["label"], "names"
    ):
        raise InputError(f"{data}: needs an `image` and a class `label`, but has {', '.join(keys)}")
    if info.file_format.value != "tfrecord":
        raise InputError(f"{data}: was prepared as {info.file_format.value}, not as tfrecord")
    if "train" not in info.splits:
        raise InputError(f"{data}: has no train split, only {', '.join(info.splits)}")
    return dict(info.splits), info.features["label"].names


def _prepared(data: Path) -> Any:
    import tensorflow_datasets as tfds  # takes seconds

    try:
        if not str(data).startswith(TFDS):
            return tfds.builder_from_directory(data)
        builder = tfds.builder(data.as_posix().removeprefix(TFDS))
        if not builder.is_prepared():
            say(f"{data}: preparing it in {builder.data_dir}")
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            with redirect_stdout(sys.stderr):  # standard output is for results
                builder.download_and_prepare(download_config=config)
        return builder
    except Exception as error:  # each data set's own code may raise anything
        cause = " ".join(str(error).partition("Available datasets")[0].split())
        raise InputError(f"{data}: tensorflow-datasets cannot provide it: {cause:.400}") from error


def open_split(split: Any, data: Path) -> Labelled:
    """An image without a class has the label -1."""
    shards, files = [], zip(split.filepaths, split.shard_lengths, strict=True)
    for path, expected in with_progress(files, split.num_shards, f"{data}: indexing {split.name}"):
        shards.append(shard := _Shard(Path(path)))
        if len(shard) != expected:
            raise InputError(f"{path}: truncated. It holds {len(shard):,} of {expected:,} records")
    return Labelled(Chain(shards), np.concatenate([shard.labels for shard in shards]).astype(np.int32))


class _Shard(Images):
    """One file. Opening reads it through, for each record's place and label."""

    def __init__(self, path: Path) -> None:
        def describe(records: Any) -> Any:
            labels = tf.io.parse_example(records, {"label": tf.io.FixedLenFeature([], tf.int64)})["label"]
            return tf.stack([tf.cast(tf.strings.length(records), tf.int64), labels], axis=1)

        self.path = path
        try:
            rows = list(tf.data.TFRecordDataset(str(path)).batch(256).map(describe).as_numpy_iterator())
        except tf.errors.OpError as error:
            raise InputError(f"{path}: {'damaged' if path.exists() else 'missing'}") from error
        self._lengths, self.labels = np.concatenate([np.zeros((0, 2), np.int64), *rows]).T
        self._offsets = np.cumsum(_BEFORE + self._lengths + _AFTER) - self._lengths - _AFTER

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, index: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self._offsets[index])
            example = tf.train.Example.FromString(file.read(self._lengths[index]))
        return example.features.feature["image"].bytes_list.value[0]

    def name(self, index: int) -> str:
        return f"{self.path} record {index}"

    def fingerprint(self) -> str:
        return with_content(digest(self._lengths.astype("<i8")), lambda: self._content)

    @functools.cached_property
    def _content(self) -> str:
        return file_digest(self.path)
