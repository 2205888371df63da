"""What a run will take, as a dry run counts it. Imports no TensorFlow.

Each multiplication by a kernel counts as two operations, and a step as three forward passes.
"""

from typing import NamedTuple

_V100_OPERATIONS = 15.7e12  # in a second of float32, as NVIDIA states for the SXM2 card


class Cost(NamedTuple):
    """The most bytes of `disk` that a run takes, its steps, and their floating-point operations."""

    disk: int
    steps: int = 0
    operations: float = 0.0

    def __str__(self) -> str:
        hours = self.operations / _V100_OPERATIONS / 3600
        if hours < 0.1:
            return f"{self.steps:,} steps and {self.operations:.2g} operations"
        return (
            f"{self.steps:,} steps and {self.operations:.2g} operations: an estimate of at least "
            f"{hours:,.1f} hours on one V100, from its stated speed"
        )
