"""The table of scores that tell real inputs from others. Each is higher for a real input."""

from typing import NamedTuple


class GateScore(NamedTuple):
    """A score. `gating.scores` explains its two functions, which are named as `module:name`.

    Args:
        fit: Makes the arrays that `score` needs, if it needs any. The run stores them.
        needs_logits: Whether it reads the logits. With a `fit`, such a score is for classifiers alone.
    """

    title: str
    score: str
    fit: str | None = None
    needs_logits: bool = False
    colour: str = "#d55e00"


DETECTOR, SOFTMAX = "detector", "softmax"

_OURS = "dbt_tf.gating.scores"
GATE_SCORES = {
    DETECTOR: GateScore("detector", f"{_OURS}:detector", colour="#0072b2"),
    SOFTMAX: GateScore("maximum softmax", f"{_OURS}:softmax", needs_logits=True, colour="#777777"),
    "energy": GateScore("energy", f"{_OURS}:energy", needs_logits=True, colour="#e69f00"),
    "knn": GateScore("nearest neighbour", f"{_OURS}:knn", f"{_OURS}:fit_knn", colour="#cc79a7"),
    "mahalanobis": GateScore(
        "Mahalanobis", f"{_OURS}:mahalanobis", f"{_OURS}:fit_mahalanobis", colour="#009e73"
    ),
    "react": GateScore("ReAct", f"{_OURS}:react", f"{_OURS}:fit_react", needs_logits=True),
}
