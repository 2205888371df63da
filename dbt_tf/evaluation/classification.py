"""A classifier's scores. Any outputs after the first `classes`, such as a background class, are ignored."""

import numpy as np
from numpy.typing import NDArray

from dbt_tf.evaluation.statistics import Score, mean_share, share

_MAX_CLASSES_LISTED = 30
_WORST_CLASSES_LISTED = 10  # if there are more than that


def accuracies(
    split: str, logits: NDArray[np.floating], labels: NDArray[np.integer], classes: int
) -> dict[str, Score]:
    """Return the top-1, top-5 and balanced accuracy, under names that start with `split`. A tie is a miss."""
    if classes == 1:  # no answer can be wrong
        return {}
    true_logits = np.take_along_axis(logits, labels[:, None], axis=1)
    ranks = classes - (logits[:, :classes] < true_logits).sum(axis=1)
    scores = {f"{split}/top{k}_accuracy": share(ranks <= k) for k in (1, 5) if k < classes}
    sizes = np.bincount(labels)
    hits = np.bincount(labels, ranks == 1)
    scores[f"{split}/balanced_accuracy"] = mean_share(hits[sizes > 0], sizes[sizes > 0])
    return scores


def confusion(logits: NDArray[np.floating], labels: NDArray[np.integer], classes: int) -> list[list[int]]:
    """Return the confusion matrix's non-zero cells, each as [true class, predicted class, count]."""
    predicted = logits[:, :classes].argmax(axis=1)
    pairs, counts = np.unique([labels, predicted], axis=1, return_counts=True)
    return np.vstack([pairs, counts]).T.tolist()


def recalls(cells: list[list[int]]) -> dict[int, tuple[int, int]]:
    """Return each class's (right answers, size) from the cells of `confusion`, lowest recall first."""
    by_class: dict[int, tuple[int, int]] = {}
    for true, predicted, count in cells:
        hits, size = by_class.get(true, (0, 0))
        if predicted == true:
            hits += count
        by_class[true] = hits, size + count
    return dict(sorted(by_class.items(), key=lambda item: item[1][0] / item[1][1]))


def recall_lines(split: str, names: list[str], cells: list[list[int]]) -> list[str]:
    """Return a line for the console on each class's recall. Of many classes, only the worst are listed."""
    lines = [
        f"{split}/recall/{names[label]} {hits / size:.4f} ({hits:,} of {size:,})"
        for label, (hits, size) in recalls(cells).items()
    ]
    if len(lines) <= _MAX_CLASSES_LISTED:
        return lines
    others = len(lines) - _WORST_CLASSES_LISTED
    return [*lines[:_WORST_CLASSES_LISTED], f"{split}/recall: the other {others:,} classes do no worse"]
