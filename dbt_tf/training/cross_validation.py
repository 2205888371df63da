"""Scores each training file by a classifier and a gate that were fitted without it.

On a frozen backbone that costs only a few regressions, so no file has to be set aside.
"""

import numpy as np

from dbt_tf.deploy.gate_scores import fit_scores
from dbt_tf.deploy.network import Arrays, Network
from dbt_tf.deploy.runners import joined
from dbt_tf.recipes.gate_scores import DETECTOR
from dbt_tf.training.regression import classifier_weights
from dbt_tf.utils.progress import with_progress

_ROWS_AT_ONCE = 1024


def out_of_fold(
    network: Network, features: np.ndarray, labels: np.ndarray, folds: np.ndarray, balance: bool
) -> Arrays:
    """Return the `logits` and the gate scores of the rows that are in a fold, in their order.

    Args:
        folds: Each row's fold, or -1 for a row that always trains.
    """
    names = [name for name in network.recipe.gate_names if name != DETECTOR]
    numbers, parts, rows = np.unique(folds[folds >= 0]), [], []
    for fold in with_progress(numbers, len(numbers), "scoring each fold"):
        train = np.flatnonzero(folds != fold)
        weights, _ = classifier_weights(features[train], labels[train], balance)
        logits = (features @ weights[:-1] + weights[-1]).astype(np.float32)
        seen = {"features": features, "outputs": logits, "logits": logits}
        sample = train[network.gate_rows(labels[train])]
        fitted = fit_scores(names, {name: x[sample] for name, x in seen.items()}, labels[sample])
        gate = Network(network.recipe, network.classes, network.backbone, fitted=fitted)
        held_out = np.flatnonzero(folds == fold)
        for start in range(0, len(held_out), _ROWS_AT_ONCE):
            rows.append(held_out[start : start + _ROWS_AT_ONCE])
            batch = {name: x[rows[-1]] for name, x in seen.items()}
            parts.append({"logits": batch["logits"], **gate.scores(batch, names)})
    order = np.argsort(np.concatenate(rows))
    return {name: values[order] for name, values in joined(parts).items()}
