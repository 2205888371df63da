"""Scores the trained detector, and tests whether it learnt a shortcut, such as blur, instead of content.

Where noise and real inputs were resized differently, that alone can tell them apart. A score on held-out
noise cannot show this. One kind of input that has gone the way of the other can.
"""

from collections.abc import Sized
from dataclasses import dataclass

import numpy as np
from PIL import Image

from dbt_tf.data.formats.images import Images, Subset, encode, resize
from dbt_tf.data.noise.sets import Noise
from dbt_tf.evaluation.gate import KEEP, threshold
from dbt_tf.evaluation.statistics import Score, share

_MOST_EXAMPLES = 1000
_MEASURED = 9
_LARGEST_SIDE = 2048
_TOLERATED_RISE = 0.1
_SHORTCUTS = {  # each probe's name ends in that of its originals
    "blurred_real": (
        "blur",
        "real images that were resampled and compressed like the noise",
        "Use sharper noise, as mined with a higher --min-side, or if the backbone trains, --set blur=0.3",
    ),
    "narrowed_real": (
        "bandwidth or length",
        "real sounds that were narrowed and cut like the noise",
        "Use noise that was recorded at their rate, and is at least as long",
    ),
    "shrunk_training_noise": (
        "sharpness",
        "the noise, once that is shrunk smoothly to the real images' size",
        "It may refuse real images that come larger. Shrink the noise's files as the real ones were shrunk",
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


def sharpness_probes(real: Images, noise: Noise, size: int) -> dict[str, Images]:
    """Noise before and after it is brought to the real images' side, if a run does not shrink those too.

    The held-out noise will not do: it is a set's end, and may all come from one soft source.
    """
    side, some = _typical_side(real), noise.train.select(probe_indices(noise.train))
    if side > size or side >= _typical_side(some):
        return {}
    return {"training_noise": some, "shrunk_training_noise": smoothly_shrunk(some, side)}


def smoothly_shrunk(images: Images, side: int) -> Images:
    """By a bicubic filter. A run averages areas instead, which leaves more aliasing."""
    return _Shrunk(images, np.arange(len(images)), side)


def check_detector(logits: dict[str, np.ndarray]) -> tuple[dict[str, Score], list[str]]:
    """The share of each probe that the detector rejects (logit below 0), and any warning that follows."""
    scores = {f"detector/{name}_rejected": share(values < 0) for name, values in logits.items()}
    shortcuts = [
        text for probe in _SHORTCUTS if probe in logits for text in _shortcut_warnings(logits, probe)
    ]
    return scores, shortcuts + _idle_warnings(logits)


def _shortcut_warnings(logits: dict[str, np.ndarray], probe: str) -> list[str]:
    originals = probe.partition("_")[2]
    for who, limit in (("it", 0.0), ("its gate", threshold(logits["real"], KEEP))):
        plain, changed = (np.mean(logits[name] < limit) for name in (originals, probe))
        if (changed - plain if originals == "real" else plain - changed) > _TOLERATED_RISE:
            shortcut, rows, remedy = _SHORTCUTS[probe]
            return [
                f"The detector leans on {shortcut}: {who} rejects {changed:.0%} of {rows}, against "
                f"{plain:.0%} of the originals. {remedy}."
            ]
    return []


def _idle_warnings(logits: dict[str, np.ndarray]) -> list[str]:
    if "noise" not in logits or np.mean(logits["noise"] < 0) - np.mean(logits["real"] < 0) >= _TOLERATED_RISE:
        return []
    return [
        "The detector does not tell held-out noise from real inputs, so this run says little about DBT. "
        "It may be too short, or the noise may hold real inputs."
    ]


def _typical_side(images: Images) -> int:
    return int(np.median([min(images.decode(x).shape[:2]) for x in probe_indices(images)[:_MEASURED]]))


@dataclass(frozen=True)
class _Shrunk(Subset):
    side: int

    def read(self, index: int) -> bytes:
        image = Image.fromarray(self.whole.decode(self.indices[index]))
        return encode(np.asarray(image.resize((self.side, self.side), Image.Resampling.BICUBIC)), ".png")


@dataclass(frozen=True)
class _Resampled(Subset):
    """Images that went the way of a noise patch: shrunk to its source side, resized and stored as JPEG."""

    sides: np.ndarray

    def read(self, index: int) -> bytes:
        source, stored = np.minimum(self.sides[index % len(self.sides)], _LARGEST_SIDE).tolist()
        pixels = self.whole.decode(self.indices[index])
        return encode(resize(resize(pixels, source, source), stored, stored))
