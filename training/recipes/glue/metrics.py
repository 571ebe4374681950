"""GLUE's metrics. Where one is undefined, as for a model that always gives the same answer, it is 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]


def accuracy(labels: Values, predictions: Values) -> float:
    return float((labels == predictions).mean())


def f1(labels: Values, predictions: Values) -> float:
    """Of class 1."""
    positives = labels.sum() + predictions.sum()
    return float(2 * (labels * predictions).sum() / positives) if positives else 0.0


def correlation(labels: Values, predictions: Values) -> float:
    """Pearson's, which on two classes is Matthews's."""
    is_constant = labels.min() == labels.max() or predictions.min() == predictions.max()
    return 0.0 if is_constant else float(np.corrcoef(labels, predictions)[0, 1])


def spearman(labels: Values, predictions: Values) -> float:
    return correlation(_ranks(labels), _ranks(predictions))


def _ranks(values: Values) -> Values:
    """Ties share the mean of their ranks."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (sizes.cumsum() - (sizes - 1) / 2)[groups]


METRICS: dict[str, Callable[[Values, Values], float]] = {
    "accuracy": accuracy,
    "f1": f1,
    "matthews": correlation,
    "spearman": spearman,
}
