"""A finished run's answer for each input."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax

from dbt_tf.data.datasets.faces.alignment import SIDE
from dbt_tf.evaluation.features import unit
from dbt_tf.runs.finished import Run
from dbt_tf.scoring.gate import Calibration
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import say


def predict(run: Run, rows: Any, calibration: Calibration, gated: bool = False) -> Iterator[dict[str, Any]]:
    """With `gated`, a gate that the run cannot give is an error; without, its columns are left out."""
    names, gate = [] if run.embeds else run.class_names, None
    if gated or run.recipe.detects or run.recipe.gate_score != "auto":
        try:
            gate = run.gate(calibration.score)
        except InputError as error:
            if gated:
                raise
            say(f"there is no in-domain score: {error}")
    predictor = run.predictor(scores := [gate] if gate else [])
    answers = predictor(rows, scores)
    columns: dict[str, Any] = {"file": [rows.name(index) for index in range(len(rows))]}
    if names:
        columns["label"] = [names[index] for index in answers["outputs"].argmax(axis=1)]
        columns["confidence"] = softmax(answers["outputs"], axis=1).max(axis=1)
    if gate:
        columns["in_domain_score"] = answers[gate]
        if gated or calibration.possible(run):
            columns["accepted"] = answers[gate] >= calibration.threshold(run, predictor)
        else:
            say(f"{run.path}: had no validation split, so its gate has no threshold without --calibration")
    if run.embeds:
        _warn_if_unaligned(rows)
        columns["embedding"] = unit(answers["outputs"])
    for row in zip(*columns.values(), strict=True):
        yield {name: _plain(value) for name, value in zip(columns, row, strict=True)}


def _plain(value: Any) -> Any:
    if isinstance(value, np.floating | np.ndarray):
        return np.round(np.asarray(value, float), 6).tolist()
    return bool(value) if isinstance(value, np.bool) else value


def _warn_if_unaligned(faces: Any) -> None:
    height, width, _ = faces.decode(0).shape
    if (height, width) != (SIDE, SIDE):
        say(
            f"warning: {faces.name(0)} is {width}x{height}, but a face run expects aligned {SIDE}x{SIDE} "
            "crops, as from python -m data_prep.align"
        )
