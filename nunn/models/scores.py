"""The ordinary measures of how good predictions are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nunn.backend import Array

LEAST_PROBABILITY = 1e-15


def as_probabilities(outputs: Array) -> Array:
    """A classifier's outputs as rows that sum to 1. A single output is the second class."""
    scores = np.maximum(outputs, 0, dtype=np.float64)
    if scores.shape[1] == 1:
        scores = np.hstack([np.maximum(1 - scores, 0), scores])
    scores = np.maximum(scores, LEAST_PROBABILITY)
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))


def confusion_matrix(actual: Array, predicted: Array, classes: int) -> Array:
    """Counts by [actual class, predicted class], of the rows whose actual class is one of them."""
    counts = np.bincount((actual * classes + predicted)[actual >= 0], minlength=classes**2)
    return counts.reshape(classes, classes)


def classification_scores(
    actual: Array, predicted: Array, probabilities: Array, classes: Sequence[Any]
) -> dict[str, Any]:
    """Accuracy, log loss, and each class's precision and recall, from class numbers.

    A negative actual number is a label that is not among the classes, and so is a miss.
    """
    counts = confusion_matrix(actual, predicted, len(classes))
    chosen = np.bincount(predicted, minlength=len(classes))
    right = np.where(actual >= 0, probabilities[np.arange(len(actual)), actual], 0)

    def share(part: int, whole: int) -> float | None:
        return float(part / whole) if whole else None

    return {
        "rows": len(actual),
        "accuracy": float(np.mean(actual == predicted)),
        "log_loss": float(-np.log(np.maximum(right, LEAST_PROBABILITY)).mean()),
        "classes": [
            {
                "label": label,
                "rows": int(counts[k].sum()),
                "precision": share(counts[k, k], chosen[k]),
                "recall": share(counts[k, k], counts[k].sum()),
            }
            for k, label in enumerate(classes)
        ],
    }


def regression_scores(actual: Array, predicted: Array) -> dict[str, Any]:
    """RMSE, MAE and R², in the target's own units. R² is None for a constant target."""
    errors = predicted - actual
    spread = float(np.var(actual))
    squared = float(np.mean(errors**2))
    return {
        "rows": len(actual),
        "rmse": squared**0.5,
        "mae": float(np.mean(np.abs(errors))),
        "r2": 1 - squared / spread if spread else None,
    }
