"""Scores the trained detector, and tests whether it learnt blur instead of content.

Background patches are small and get enlarged, so sharpness alone can tell them from real inputs. A score on
held-out noise cannot show that. Real inputs that were shrunk and enlarged in the same way can.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dbt_tf.data.images import Subset, encode, resize
from dbt_tf.model import DBTModel
from dbt_tf.reporting.statistics import Score, share
from dbt_tf.tasks.task import Task

_MOST_IMAGES = 1000
_TOLERATED_RISE = 0.1


def check_detector(task: Task, model: DBTModel) -> tuple[dict[str, Score], list[str]]:
    """The shares that the detector rejects (logit below 0), and any warning that follows from them."""
    if model.detector is None or task.noise is None:
        return {}, []
    rng = np.random.default_rng(0)
    pool = task.validation_images or task.train.images
    real = Subset(pool, rng.permutation(len(pool))[:_MOST_IMAGES])
    source, stored = task.noise.sample_sides(len(real), rng)
    # The sharp part of the noise would dilute the test, so copy only the patches that were enlarged.
    enlarged = source < np.maximum(stored, task.recipe.image_size)
    sides = np.stack([source, stored], axis=1)[enlarged if enlarged.any() else slice(None)]
    sets = {
        "real": real,
        "blurred_real": _Resampled(real.whole, real.indices, sides),
        "noise": task.noise.held_out,
    }

    detector = model.detector_model()
    scores = {
        f"detector/{name}_rejected": share(task.apply(detector, images)[:, 0] < 0)
        for name, images in sets.items()
        if len(images)
    }
    sharp, blurred = (scores[f"detector/{name}_rejected"].value for name in ("real", "blurred_real"))
    warnings = []
    if blurred - sharp > _TOLERATED_RISE:
        warnings.append(
            f"The detector leans on blur: it rejects {blurred:.0%} of real images that were shrunk and "
            f"enlarged like the noise, against {sharp:.0%} of the originals. Train with --set blur=0.3, or "
            "mine sharper noise with a higher --min-side."
        )
    if len(task.noise.held_out) and scores["detector/noise_rejected"].value - sharp < _TOLERATED_RISE:
        warnings.append(
            "The detector does not tell held-out noise from real images, so this run says little about DBT. "
            "It may be too short, or the noise may hold real images."
        )
    return scores, warnings


@dataclass(frozen=True)
class _Resampled(Subset):
    """Images that went the way of a noise patch: shrunk to its source side, resized and stored as JPEG."""

    sides: np.ndarray

    def read(self, index: int) -> bytes:
        source, stored = map(int, self.sides[index % len(self.sides)])
        pixels = self.whole.decode(self.indices[index])
        return encode(resize(resize(pixels, source, source), stored, stored))
