"""Inputs that are ready for a network as they are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dbt_tf.utils.fingerprints import digest


@dataclass(frozen=True)
class Arrays:
    """The rows of one array, along its first axis."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def name(self, index: int) -> str:
        return f"array {index}"

    def select(self, indices: np.ndarray) -> Arrays:
        return Arrays(self.values[indices])

    def fingerprint(self) -> str:
        return digest(self.values)
