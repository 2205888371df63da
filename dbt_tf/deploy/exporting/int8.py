"""Exports with 8-bit weights, and measures what that changes on the run's validation sample."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbt_tf.data.examples import Labelled
from dbt_tf.data.faces.pairs import draw_pairs
from dbt_tf.data.formats.images import Pixels, Subset
from dbt_tf.deploy.exporting.export import drafting, export, written
from dbt_tf.deploy.exporting.formats import FORMATS, Runtime
from dbt_tf.deploy.exporting.serving import STOPPED_SCORE, Serving
from dbt_tf.deploy.sample import raw_rows
from dbt_tf.evaluation.verification import fold_accuracies, pair_distances
from dbt_tf.utils.progress import with_progress


class Measured(NamedTuple):
    """`seconds` is the median for one input. For faces, `accuracy` is that of verification."""

    size: int
    seconds: float
    accuracy: float
    answers: dict[str, np.ndarray]


def export_int8(
    serving: Serving, kind: str, out: Path, sample: dict[str, np.ndarray]
) -> tuple[Serving, Measured, Measured]:
    """Returns what was written, and the figures before and after.

    Rounding moves a gate's scores, so its threshold is moved to accept as many validation inputs as before.
    """
    with drafting(out) as draft:
        export(serving, kind, plain := draft.with_name("float32"), sample)
        before = _measured(FORMATS[kind].open(plain, serving.signature.name), plain, sample)
        serving = replace(serving, int8=True)
        after = _measured(written(serving, kind, draft), draft, sample)
        if serving.gate and before.answers["accepted"].sum() != after.answers["accepted"].sum():
            score, threshold = serving.gate
            threshold = moved(threshold, before.answers["in_domain_score"], after.answers["in_domain_score"])
            serving = replace(serving, gate=(score, threshold))
            after = _measured(written(serving, kind, draft), draft, sample)
    return serving, before, after


def moved(threshold: float, before: np.ndarray, after: np.ndarray) -> float:
    """The place among the scores `after` that `threshold` has among those `before`, counted from the top."""
    count = min(int(np.sum(scores > STOPPED_SCORE)) for scores in (before, after))
    if not count:
        return threshold
    old, new = (np.sort(scores)[-count:].astype(float) for scores in (before, after))
    return threshold + float(np.interp(threshold, old, new - old))


def _measured(runtime: Runtime, path: Path, sample: dict[str, np.ndarray]) -> Measured:
    rows, seconds, labels = [], [], sample["labels"]
    for row in with_progress(raw_rows(sample), len(labels), "scoring the validation sample"):
        began = time.perf_counter()
        rows.append(runtime(row[None]))
        seconds.append(time.perf_counter() - began)
    answers = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    if "embedding" in answers:
        accuracy = _verified(answers["embedding"], labels)
    else:
        chances = answers["probabilities"]
        accuracy = np.mean((chances.argmax(axis=1) == labels) & chances.any(axis=1))
    return Measured(path.stat().st_size, float(np.median(seconds)), float(accuracy), answers)


def _verified(embeddings: np.ndarray, people: np.ndarray) -> Any:
    paired = np.flatnonzero(np.bincount(people)[people] > 1)
    pairs = draw_pairs(Labelled.numbered(Pixels(()), people[paired]))
    assert isinstance(pairs.images, Subset)
    distances = pair_distances(embeddings[paired][pairs.images.indices], pairs.pairs)
    return fold_accuracies(distances, pairs.same).mean()
