"""The metrics that a user can name, as functions of the true and the predicted values.

A classifier's take class numbers and probabilities of [rows, classes].
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.models.scores import class_counts, log_losses, ranking_scores, regression_scores

Metric = Callable[[Array, Array], float]


def _accuracy(actual: Array, probabilities: Array) -> float:
    return float(np.mean(probabilities.argmax(axis=1) == actual))


def _balanced_accuracy(actual: Array, probabilities: Array) -> float:
    classes = probabilities.shape[1]
    counts = class_counts(actual, classes)
    right = class_counts(actual[probabilities.argmax(axis=1) == actual], classes)
    return float(np.mean(right[counts > 0] / counts[counts > 0]))


def classification_metrics(classes: Sequence[Any]) -> dict[str, Metric]:
    """By name. The labels decide which of two classes is the positive one."""

    def ranking(key: str, actual: Array, probabilities: Array) -> float:
        return ranking_scores(actual, probabilities, classes)[key] or 0  # with one class only

    return {
        "log_loss": lambda actual, probabilities: log_losses(actual, probabilities).mean(),
        "auc": partial(ranking, "auc"),
        "average_precision": partial(ranking, "average_precision"),
        "accuracy": _accuracy,
        "balanced_accuracy": _balanced_accuracy,
    }


REGRESSION_METRICS: dict[str, Metric] = {
    "rmse": lambda actual, predicted: regression_scores(actual, predicted)["rmse"],
    "mae": lambda actual, predicted: regression_scores(actual, predicted)["mae"],
    "r2": lambda actual, predicted: regression_scores(actual, predicted)["r2"] or 0,
}
METRIC_NAMES = [*classification_metrics(()), *REGRESSION_METRICS]
