"""The table of scores that tell real inputs from others. Each is higher for a real input."""

from typing import NamedTuple


class GateScore(NamedTuple):
    """`function` names a function from `Answers` to one value for each row.

    A score that `refuses` may be a run's gate. It is then exported, so it must work on tensors too.
    """

    title: str
    function: str
    needs_detector: bool = False
    refuses: bool = False


GATE_SCORES = {
    "detector": GateScore("detector", f"{__name__}.detector:logit", needs_detector=True, refuses=True),
    "softmax": GateScore("maximum softmax", f"{__name__}.softmax:log_maximum"),
}


def scores_for(has_detector: bool) -> list[str]:
    return [name for name, score in GATE_SCORES.items() if has_detector or not score.needs_detector]


def gate_for(has_detector: bool) -> str | None:
    """The score by which a run accepts or refuses an input: the first that can."""
    return next((name for name in scores_for(has_detector) if GATE_SCORES[name].refuses), None)
