"""Exports with 8-bit weights, and measures what that changes on the run's validation sample."""

import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbt_tf.deploy.exporting.formats import FORMATS, Runtime, write
from dbt_tf.deploy.exporting.serving import Serving
from dbt_tf.evaluation.embeddings import FOLDS, draw_indices, fold_accuracies, pair_distances
from dbt_tf.gating.feeds import raw_rows
from dbt_tf.reporting.rows import markdown
from dbt_tf.runs.measurements import Named
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.progress import warn, with_progress
from dbt_tf.utils.text import encodable

_TOLERATED_LOSS = 0.01


class Measured(NamedTuple):
    """One file's figures. `seconds` is the median for one input. For faces, `accuracy` is on pairs."""

    size: int
    seconds: float
    accuracy: float
    answers: Named


class Change(NamedTuple):
    """The figures of the file in float32, and in int8. Its text is a table of them.

    Args:
        split: Where the inputs come from: `validation`, or `training` if the model was fitted on all files.
    """

    before: Measured
    after: Measured
    split: str

    def __str__(self) -> str:
        count = len(self.before.answers.get("probabilities", self.before.answers.get("embedding", ())))
        header = ["Weights", "Size", "Time per input", f"Accuracy on {count:,} {self.split} inputs"]
        rows = [
            [name, f"{file.size / 1e6:.2f} MB", f"{1000 * file.seconds:.1f} ms", f"{file.accuracy:.1%}"]
            for name, file in (("float32", self.before), ("int8", self.after))
        ]
        if "accepted" in self.before.answers:
            header.append("Accepted")
            for row, file in zip(rows, (self.before, self.after), strict=True):
                row.append(f"{file.answers['accepted'].mean():.1%}")
        return markdown(header, rows)


def write_int8(serving: Serving, kind: str, path: Path, sample: Named) -> Change:
    """Replace the float32 file at `path` by one in int8, and return what that changed."""
    before = _measured(FORMATS[kind].open(path, serving.signature.name), path, sample)
    after = _measured(write(replace(serving, int8=True), kind, path), path, sample)
    if before.accuracy - after.accuracy > _TOLERATED_LOSS:
        warn(f"int8 loses {100 * (before.accuracy - after.accuracy):.1f} points of accuracy")
    recipe = serving.network.recipe
    has_seen_all = recipe.has_gallery or recipe.folds
    return Change(before, after, "training" if has_seen_all else "validation")


def _measured(runtime: Runtime, path: Path, sample: Named) -> Measured:
    rows, seconds, labels = [], [], sample["labels"]
    for row in with_progress(raw_rows(sample), len(labels), "scoring the validation sample"):
        began = time.perf_counter()
        rows.append(runtime(row[None]))
        seconds.append(time.perf_counter() - began)
    answers = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    if "names" in sample:
        named = [x.decode() if isinstance(x, bytes) else x for x in answers["person"]]
        accuracy = np.mean(np.array(named) == [encodable(name) for name in sample["names"]])
    elif "embedding" in answers:
        accuracy = _verified(answers["embedding"], labels)
    else:
        chances = answers["probabilities"]
        accuracy = np.mean((chances.argmax(axis=1) == labels) & chances.any(axis=1))
    return Measured(path.stat().st_size, float(np.median(seconds)), float(accuracy), answers)


def _verified(embeddings: np.ndarray, people: np.ndarray) -> float:
    """Return the accuracy on pairs of those people who have two embeddings or more."""
    paired = np.flatnonzero(np.bincount(people)[people] > 1)
    names, labels = np.unique(people[paired], return_inverse=True)
    if len(names) < FOLDS:
        raise InputError(f"--int8: measuring the loss takes {FOLDS} classes with two validation inputs each")
    pairs = draw_indices(labels)
    return fold_accuracies(pair_distances(embeddings[paired], pairs), np.equal(*labels[pairs].T)).mean()
