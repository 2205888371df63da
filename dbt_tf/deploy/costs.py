"""What an early exit costs, counted in multiplications."""

from collections.abc import Callable

import keras
import numpy as np

from dbt_tf.evaluation.early_exit import Costs
from dbt_tf.modeling.cost import multiplications
from dbt_tf.modeling.graph import flatten
from dbt_tf.modeling.split import cut_at, functional_graph


def costs_by_split(backbone: keras.Model, batch: np.ndarray) -> Callable[[int | str], Costs]:
    """Return a function that gives the costs of a head at any split, if the head itself is negligible."""
    graph = flatten(functional_graph(backbone))
    counts = multiplications(graph, batch)

    def costs_at(split: int | str) -> Costs:
        early = sum(counts[call] for call in graph.calls_behind(cut_at(graph, split))) / sum(counts.values())
        return Costs(early, 1 - early)

    return costs_at


def detector_costs(
    backbone: keras.Model, detector: keras.Model, split: int | str, batch: np.ndarray
) -> Costs:
    """Return the costs of a detector whose head has layers of its own."""
    early, whole = (
        sum(multiplications(flatten(functional_graph(model)), batch).values())
        for model in (detector, backbone)
    )
    return Costs(early / whole, costs_by_split(backbone, batch)(split).late)
