"""A classifier's scores. Any outputs after the first `classes`, such as a background class, are ignored."""

import numpy as np

from dbt_tf.evaluation.statistics import Score, mean_share, share

_MOST_RECALLS = 30


def accuracies(split: str, logits: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, Score]:
    """Top-1, top-5, and the mean of the classes' recalls. A tie is a miss."""
    own = np.take_along_axis(logits, labels[:, None], axis=1)
    ranks = classes - (logits[:, :classes] < own).sum(axis=1)
    scores = {f"{split}/top{k}_accuracy": share(ranks <= k) for k in (1, 5) if k < classes}
    sizes, hits = np.bincount(labels), np.bincount(labels, ranks == 1)
    return scores | {f"{split}/balanced_accuracy": mean_share(hits[sizes > 0], sizes[sizes > 0])}


def confusion(logits: np.ndarray, labels: np.ndarray, classes: int) -> list[list[int]]:
    """Rows of (class, class given, count)."""
    given = logits[:, :classes].argmax(axis=1)
    return np.vstack(np.unique([labels, given], axis=1, return_counts=True)).T.tolist()


def recalls(cells: list[list[int]]) -> dict[int, tuple[int, int]]:
    """From `confusion`, each class's right answers and its size, with the worst class first."""
    found: dict[int, tuple[int, int]] = {}
    for true, given, count in cells:
        hits, size = found.get(true, (0, 0))
        found[true] = hits + count * (true == given), size + count
    return dict(sorted(found.items(), key=lambda item: item[1][0] / item[1][1]))


def recall_lines(split: str, names: list[str], cells: list[list[int]]) -> list[str]:
    """For the console. Of many classes, only the worst."""
    lines = [
        f"{split}/recall/{names[x]} {a / b:.4f} ({a:,} of {b:,})" for x, (a, b) in recalls(cells).items()
    ]
    if len(lines) > _MOST_RECALLS:
        lines[10:] = [f"{split}/recall: the other {len(lines) - 10:,} classes do no worse"]
    return lines
