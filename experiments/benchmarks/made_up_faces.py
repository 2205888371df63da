"""A table of examples with any number of classes, which needs no files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import Examples
from dbt_tf.data.formats.images import Images, encode


def made_up_data(classes: int, side: int) -> Examples[Images]:
    """Return one image of random pixels for each class."""
    labels, splits = np.arange(classes, dtype=np.int32), np.zeros(classes, np.uint8)
    return Examples(Path("made-up"), _Random(classes, side), labels, splits, is_split=True)


@dataclass(frozen=True)
class _Random(Images):
    count: int
    side: int

    def __len__(self) -> int:
        return self.count

    def read(self, index: int) -> bytes:
        return encode(
            np.random.default_rng(index).integers(256, size=(self.side, self.side, 3), dtype=np.uint8)
        )

    def name(self, index: int) -> str:
        return f"made-up image {index}"

    def fingerprint(self) -> str:
        return f"{self.count} of {self.side}"
