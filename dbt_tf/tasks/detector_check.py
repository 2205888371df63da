"""Scores the trained detector, and tests whether it learnt blur instead of content.

Background patches are small and get enlarged, so sharpness alone can tell them from real inputs. A score on
held-out noise cannot show that. Real inputs that were shrunk and enlarged in the same way can.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dbt_tf.data.images import Images, Subset, encode, resize
from dbt_tf.data.noise import Noise
from dbt_tf.inference import Inference
from dbt_tf.reporting.statistics import Score, share

MOST_EXAMPLES = 1000
_TOLERATED_RISE = 0.1


def check_on_images(detector: Inference, pool: Images, noise: Noise) -> tuple[dict[str, Score], list[str]]:
    """The shares that the detector rejects (logit below 0), and any warning that follows from them."""
    rng = np.random.default_rng(0)
    real = Subset(pool, rng.permutation(len(pool))[:MOST_EXAMPLES])
    source, stored = noise.sample_sides(len(real), rng)
    # The sharp part of the noise would dilute the test, so copy only the patches that were enlarged.
    enlarged = source < np.maximum(stored, detector.size)
    sides = np.stack([source, stored], axis=1)[enlarged if enlarged.any() else slice(None)]
    sets = {
        "real": real,
        "blurred_real": _Resampled(real.whole, real.indices, sides),
        "noise": noise.held_out,
    }

    scores = {
        f"detector/{name}_rejected": share(detector(images)[:, 0] < 0)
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
    return scores, warnings + idle_detector_warnings(scores)


def idle_detector_warnings(scores: dict[str, Score]) -> list[str]:
    noise = scores.get("detector/noise_rejected")
    if noise is None or noise.value - scores["detector/real_rejected"].value >= _TOLERATED_RISE:
        return []
    return [
        "The detector does not tell held-out noise from real inputs, so this run says little about DBT. "
        "It may be too short, or the noise may hold real inputs."
    ]


@dataclass(frozen=True)
class _Resampled(Subset):
    """Images that went the way of a noise patch: shrunk to its source side, resized and stored as JPEG."""

    sides: np.ndarray

    def read(self, index: int) -> bytes:
        source, stored = map(int, self.sides[index % len(self.sides)])
        pixels = self.whole.decode(self.indices[index])
        return encode(resize(resize(pixels, source, source), stored, stored))
