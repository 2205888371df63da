"""Images in TFRecord files, read in any order."""

import functools
from pathlib import Path

import numpy as np
import tensorflow as tf

from dbt_tf.data.formats.images import Images
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest, file_digest

# A record is its length and a checksum, the data, and another checksum.
_BEFORE, _AFTER = 12, 4


class TFRecords(Images):
    """The images of one file. Opening reads it through, for each record's place and label."""

    def __init__(self, path: Path) -> None:
        def describe(records: tf.Tensor) -> tf.Tensor:
            labels = tf.io.parse_example(records, {"label": tf.io.FixedLenFeature([], tf.int64)})["label"]
            return tf.stack([tf.cast(tf.strings.length(records), tf.int64), labels], axis=1)

        self.path = path
        try:
            rows = list(tf.data.TFRecordDataset(str(path)).batch(256).map(describe).as_numpy_iterator())
        except tf.errors.OpError as error:
            raise InputError(f"{path}: {'damaged' if path.exists() else 'missing'}") from error
        self.lengths, self.labels = np.concatenate([np.zeros((0, 2), np.int64), *rows]).T
        self._offsets = np.cumsum(_BEFORE + self.lengths + _AFTER) - self.lengths - _AFTER

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, index: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self._offsets[index])
            example = tf.train.Example.FromString(file.read(self.lengths[index]))
        return example.features.feature["image"].bytes_list.value[0]

    def name(self, index: int) -> str:
        return f"{self.path} record {index}"

    def fingerprint(self) -> str:
        return digest(digest(self.lengths.astype("<i8")), self._content)

    @functools.cached_property
    def _content(self) -> str:
        return file_digest(self.path)
