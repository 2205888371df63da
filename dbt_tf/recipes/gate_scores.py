"""The table of scores that tell real inputs from others. Each is higher for a real input."""

from typing import NamedTuple


class GateScore(NamedTuple):
    """`module` has `score(seen, **fitted)`, and if the score is `fitted`, `fit(features, labels)`.

    `seen` has a batch's `logits`, `features` and any `detection`, as tensors. `fit` gets a sample of the
    training rows as NumPy arrays, and returns arrays by name, which the run stores.
    """

    title: str
    module: str
    fitted: bool = False
    colour: str = "#d55e00"


DETECTOR, SOFTMAX = "detector", "softmax"

GATE_SCORES = {
    DETECTOR: GateScore("detector", "dbt_tf.deploy.gate_scores.detector", colour="#0072b2"),
    SOFTMAX: GateScore("maximum softmax", "dbt_tf.deploy.gate_scores.softmax", colour="#777777"),
    "energy": GateScore("energy", "dbt_tf.deploy.gate_scores.energy", colour="#e69f00"),
    "knn": GateScore("nearest neighbour", "dbt_tf.deploy.gate_scores.knn", True, "#cc79a7"),
    "mahalanobis": GateScore("Mahalanobis", "dbt_tf.deploy.gate_scores.mahalanobis", True, "#009e73"),
}
