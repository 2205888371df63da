"""Logistic regression, as the weights of a dense layer."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from dbt_tf.utils.progress import say

_LOOSENESS = 1000  # scikit-learn's C, for standardised features of unit total variance
_MOST_ITERATIONS = 1000


def regression(
    features: np.ndarray, labels: np.ndarray, balance: bool, looseness: float = _LOOSENESS
) -> tuple[np.ndarray, float]:
    """A kernel with the bias as its last row, and the training accuracy. Two classes get one column."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    deviation += 0.01 * deviation.mean() + 1e-6  # a dead feature must not be blown up
    features = (features - mean) / deviation
    fitted = LogisticRegression(
        C=looseness / features.shape[1],
        class_weight="balanced" if balance else None,
        max_iter=_MOST_ITERATIONS,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted.fit(features, labels)
    if fitted.n_iter_.max() >= _MOST_ITERATIONS:
        say(f"warning: a linear head had not converged after {_MOST_ITERATIONS:,} iterations")
    kernel = (fitted.coef_ / deviation).T
    return np.vstack([kernel, fitted.intercept_ - mean @ kernel]), float(fitted.score(features, labels))
