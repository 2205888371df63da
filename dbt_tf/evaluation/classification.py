"""A classifier's scores. Any outputs after the first `classes`, such as a background class, are ignored."""

import numpy as np

from dbt_tf.evaluation.statistics import Score, share


def accuracies(split: str, logits: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, Score]:
    """Top-1 and top-5. A tie is a miss."""
    own = np.take_along_axis(logits, labels[:, None], axis=1)
    ranks = classes - (logits[:, :classes] < own).sum(axis=1)
    return {f"{split}/top{k}_accuracy": share(ranks <= k) for k in (1, 5) if k < classes}


def confusion(logits: np.ndarray, labels: np.ndarray, classes: int) -> list[list[int]]:
    """Rows of (class, class given, count)."""
    given = logits[:, :classes].argmax(axis=1)
    return np.vstack(np.unique([labels, given], axis=1, return_counts=True)).T.tolist()
