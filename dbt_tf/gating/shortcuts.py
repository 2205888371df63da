"""Tests whether DBT's head learnt a shortcut, such as blur, instead of content.

Where noise and real inputs were resized differently, that alone can tell them apart. A score on held-out
noise cannot show this. Real inputs that are processed as the noise was, or the reverse, can. A test's name is
a kind of input.
"""

from typing import NamedTuple

import numpy as np

from dbt_tf.evaluation.gate import KEEP, threshold
from dbt_tf.evaluation.statistics import Score, share
from dbt_tf.runs.measurements import IDLE_DETECTOR

_TOLERATED_RISE = 0.1


class Shortcut(NamedTuple):
    """A test, in which some inputs are altered in a way that should not change the head's answer.

    Args:
        cue: What a head that fails it relies on.
        originals: The kind of input that is altered.
        altered: The altered inputs, in words.
    """

    cue: str
    originals: str
    altered: str
    remedy: str

    @property
    def alters_real(self) -> bool:
        return self.originals == "real"

    @property
    def allows_exit(self) -> bool:
        """Whether a head that fails it can still exit early, by a threshold that the altered inputs pass."""
        return self.alters_real

    @property
    def consequence(self) -> str:
        if self.allows_exit:
            return "Until then, it is no gate, and the early exit lets such inputs pass, and so stops less."
        return "Until then, it is neither a gate nor an early exit."


SHORTCUTS = {
    "blurred_real": Shortcut(
        "blur",
        "real",
        "real images that were resampled and compressed like the noise",
        "Use sharper noise, as mined with a higher --min-side, or if the backbone trains, --set blur=0.3",
    ),
    "narrowed_real": Shortcut(
        "bandwidth or length",
        "real",
        "real sounds that were narrowed and cut like the noise",
        "Use noise that was recorded at their rate, and is at least as long",
    ),
    "shrunk_training_noise": Shortcut(
        "sharpness",
        "training_noise",
        "the noise, once that is shrunk smoothly to the real images' size",
        "It may refuse real images that come larger. Shrink the noise's files as the real ones were shrunk",
    ),
}

REAL_KINDS = {"real", *(kind for kind, test in SHORTCUTS.items() if test.alters_real)}  # all others are noise


def rejections(logits: dict[str, np.ndarray]) -> dict[str, Score]:
    """Return the share of each kind of input that has a logit below 0."""
    return {f"detector/{name}_rejected": share(values < 0) for name, values in logits.items()}


def shortcuts(logits: dict[str, np.ndarray]) -> dict[str, str]:
    """Return a warning for each kind of input that shows the detector to rely on more than content."""
    found = {kind: _shortcut_warning(logits, kind) for kind in SHORTCUTS if kind in logits}
    return {kind: warning for kind, warning in found.items() if warning}


def _shortcut_warning(logits: dict[str, np.ndarray], kind: str) -> str | None:
    test = SHORTCUTS[kind]
    for who, limit in (("it", 0.0), ("its gate", threshold(logits["real"], KEEP))):
        plain, changed = (np.mean(logits[name] < limit) for name in (test.originals, kind))
        if (changed - plain if test.alters_real else plain - changed) > _TOLERATED_RISE:
            return (
                f"The detector relies on {test.cue}: {who} rejects {changed:.0%} of {test.altered}, against "
                f"{plain:.0%} of the originals. {test.remedy}."
            )
    return None


def idle_warnings(logits: dict[str, np.ndarray]) -> list[str]:
    if "noise" not in logits or np.mean(logits["noise"] < 0) - np.mean(logits["real"] < 0) >= _TOLERATED_RISE:
        return []
    return [
        f"{IDLE_DETECTOR}, so this run says little about DBT. "
        "It may be too short, or the noise may hold real inputs."
    ]
