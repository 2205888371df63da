"""One file for each entry of `recipes.gate_scores`. They use only operations that every export has.

Each `score` takes `seen`, a batch's `logits`, `features` and any `detection`. It returns one value per row,
which is higher for a real input. A `fit` takes the same for some training rows, as NumPy arrays, with their
labels. It returns the arrays that its `score` takes as further arguments.
"""

from collections.abc import Collection
from importlib import import_module

import numpy as np

from dbt_tf.recipes.gate_scores import GATE_SCORES
from dbt_tf.runs.trained import Arrays


def fit_scores(names: Collection[str], seen: Arrays, labels: np.ndarray) -> dict[str, Arrays]:
    """Return the fitted arrays of each of these scores that needs any."""
    scores = {name: GATE_SCORES[name] for name in names}
    return {name: import_module(x.module).fit(seen, labels) for name, x in scores.items() if x.fitted}
