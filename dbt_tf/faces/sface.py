"""What the default network carries beside its weights: what real faces and strangers look like to it.

`python -m benchmarks.fit_sface` makes `sface.npz`, and credits its sources. Its arrays are summaries of
thousands of crops, and hold nobody's picture or embedding.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbt_tf.faces.matching import Tail
from dbt_tf.faces.public import SFACE_MODEL
from dbt_tf.recipes.recipe import SFACE
from dbt_tf.utils.fingerprints import digest

FILE = Path(__file__).with_suffix(".npz")
SFACE_DIGEST = digest(SFACE_MODEL.sha256[:16])  # a run's fingerprint of this backbone
# Of 524 people in LFW, by `python -m experiments.shipping strangers` at commit 936a78a.
SFACE_TAIL = Tail(0.3203, 0.0334)
HEAD_SPLIT = "prelu18"  # two thirds of the way through


class Carried(NamedTuple):
    """The arrays of the file. All but the last are for `head.pooled` at `HEAD_SPLIT`.

    Args:
        head: The kernel of a head that tells real faces from false ones, with its bias as the last row.
        mean, axes, rest: The mean of varied real faces, their main deviations, and what those leave over.
        blur_axes: As for a `Tail`.
    """

    head: np.ndarray
    mean: np.ndarray
    axes: np.ndarray
    rest: np.ndarray
    blur_axes: np.ndarray

    def stand_ins(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return rows that vary as those of real faces do."""
        main, other = (rng.normal(size=(count, len(x))) for x in (self.axes, self.rest))
        return self.mean + main @ self.axes + other * self.rest


@functools.cache
def carried() -> Carried:
    with np.load(FILE) as arrays:
        return Carried(**{name: values.astype(np.float32) for name, values in arrays.items()})


def is_sface(name: str) -> bool:
    """Return whether `name` is "sface", or a file with the same content."""
    return name.lower() == SFACE or SFACE_MODEL.is_in(Path(name))


def assumed_tail(backbone_digest: str | None) -> Tail:
    """Return the tail of a network that has measured none. Any other is taken to be as good as SFace."""
    is_known = backbone_digest == SFACE_DIGEST
    return SFACE_TAIL._replace(blur_axes=carried().blur_axes) if is_known else SFACE_TAIL
