"""Gives a trained network its gate: for a finished run, a checkpoint, a face recogniser and `dbt_tf.gate`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dbt_tf.data.examples import Labelled, Rows
from dbt_tf.gating.feeds import raw_rows
from dbt_tf.gating.levels import LEVELS, Range
from dbt_tf.gating.network import Network
from dbt_tf.gating.scores import fit_scores, rows_to_fit
from dbt_tf.runs.measurements import GateScores, Named
from dbt_tf.runs.trained import Trained


def calibrated(
    model: Trained, train: Labelled, probes: Mapping[str, Rows], validation: Labelled | None
) -> Trained:
    """Return the model with its gate's scores fitted, and with the scores from which thresholds are set.

    Args:
        train: Inputs that it was trained on, or their `Activations`.
        probes: Inputs to score, by their kind. The `real` ones set the thresholds, and any others, such as
            `noise`, test the gate.
        validation: Inputs of no training, of which it keeps a sample. Without them, the `real` probes count
            as training inputs, and set no threshold.
    """
    recipe = model.recipe
    network = Network.of(model, recipe.gate_names)
    # To a model of embeddings, new inputs are of no class, so it fits one cloud to all.
    labels = np.zeros_like(train.labels) if recipe.embeds else train.labels
    chosen = rows_to_fit(labels, network.feature_size, recipe.seed)
    seen = network.measure(
        train.rows.select(chosen), "features", LEVELS, *([] if recipe.embeds else ["logits"])
    )
    limits = Range.around(seen[LEVELS], labels[chosen])
    network.fitted = fit_scores(recipe.gate_names, seen, labels[chosen])
    network.fitted[LEVELS] = {name: np.array(limit) for name, limit in limits._asdict().items()}

    scores = {kind: network.measure(rows, *recipe.gate_names) for kind, rows in probes.items()}
    return replace(
        model,
        fitted=network.fitted,
        gate_scores=GateScores(scores, validated=validation is not None),
        validation_sample={} if validation is None else _sample(validation, network),
    )


def _sample(validation: Labelled, network: Network) -> Named:
    """Return some inputs with their `labels`."""
    labels = validation.labels
    order = network.feed.sample_order(labels)
    sample = network.feed.sample(validation.rows, order)
    return sample | {"labels": labels[order[: sum(1 for _ in raw_rows(sample))]]}
