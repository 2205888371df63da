"""Scores the trained detector, and tests whether it learnt a shortcut, such as blur, instead of content.

Background patches are small and get enlarged, so sharpness alone can tell them from real inputs. A score on
held-out noise cannot show that. Real inputs that were shrunk and enlarged in the same way can.
"""

from collections.abc import Sized
from dataclasses import dataclass

import numpy as np

from dbt_tf.data.formats.images import Images, Subset, encode, resize
from dbt_tf.data.noise.sets import Noise
from dbt_tf.evaluation.gate import KEEP, threshold
from dbt_tf.evaluation.statistics import Score, share

_MOST_EXAMPLES = 1000
_LARGEST_SIDE = 2048
_TOLERATED_RISE = 0.1
_SHORTCUTS = {
    "blurred_real": (
        "blur",
        "images that were resampled and compressed",
        "Use sharper noise, as mined with a higher --min-side, or if the backbone trains, --set blur=0.3",
    ),
    "narrowed_real": (
        "bandwidth or length",
        "sounds that were narrowed and cut",
        "Use noise that was recorded at their rate, and is at least as long",
    ),
}


def probe_indices(pool: Sized) -> np.ndarray:
    """The same random indices each time."""
    return np.random.default_rng(0).permutation(len(pool))[:_MOST_EXAMPLES]


def resampled_like(noise: Noise, real: Images, size: int) -> Images:
    """For noise that has `source_sides`."""
    source, stored = noise.sample_sides(len(real), np.random.default_rng(0))
    # The sharp part of the noise would dilute the test, so copy only the patches that were enlarged.
    enlarged = source < np.maximum(stored, size)
    sides = np.stack([source, stored], axis=1)[enlarged if enlarged.any() else slice(None)]
    return _Resampled(real, np.arange(len(real)), sides)


def check_detector(logits: dict[str, np.ndarray]) -> tuple[dict[str, Score], list[str]]:
    """The share of each probe that the detector rejects (logit below 0), and any warning that follows."""
    scores = {f"detector/{name}_rejected": share(values < 0) for name, values in logits.items()}
    return scores, _shortcut_warnings(logits) + _idle_warnings(logits)


def _shortcut_warnings(logits: dict[str, np.ndarray]) -> list[str]:
    for probe in logits.keys() & _SHORTCUTS:
        for who, limit in (("it", 0.0), ("its gate", threshold(logits["real"], KEEP))):
            plain, changed = (np.mean(logits[name] < limit) for name in ("real", probe))
            if changed - plain > _TOLERATED_RISE:
                shortcut, rows, remedy = _SHORTCUTS[probe]
                return [
                    f"The detector leans on {shortcut}: {who} rejects {changed:.0%} of real {rows} like the "
                    f"noise, against {plain:.0%} of the originals. {remedy}."
                ]
    return []


def _idle_warnings(logits: dict[str, np.ndarray]) -> list[str]:
    if "noise" not in logits or np.mean(logits["noise"] < 0) - np.mean(logits["real"] < 0) >= _TOLERATED_RISE:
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
        source, stored = np.minimum(self.sides[index % len(self.sides)], _LARGEST_SIDE).tolist()
        pixels = self.whole.decode(self.indices[index])
        return encode(resize(resize(pixels, source, source), stored, stored))
