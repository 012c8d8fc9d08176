"""The ordinary measures of how good predictions are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array

MIN_PROBABILITY = 1e-15
_YES = {"1", "1.0", "true", "yes", "y"}

Scores = dict[str, Any]


def as_probabilities(outputs: Array) -> Array:
    """A classifier's outputs as rows that sum to 1. A single output is the second class."""
    scores = np.maximum(outputs, 0, dtype=np.float64)
    if scores.shape[1] == 1:
        scores = np.hstack([np.maximum(1 - scores, 0), scores])
    scores = np.maximum(scores, MIN_PROBABILITY)
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))


def one_hot(actual: Array, classes: int) -> Array:
    """[rows, classes], with a 1 at each row's class number."""
    return np.asarray(actual[:, None] == np.arange(classes), float)


def class_counts(actual: Array, classes: int) -> Array:
    """The rows of each class. A negative number is a label that is not among the classes."""
    return np.bincount(actual[actual >= 0], minlength=classes)


def confusion_matrix(actual: Array, predicted: Array, classes: int) -> Array:
    """Counts by [actual class, predicted class], of the rows whose actual class is one of them."""
    counts = np.bincount((actual * classes + predicted)[actual >= 0], minlength=classes**2)
    return counts.reshape(classes, classes)


def log_losses(actual: Array, probabilities: Array) -> Array:
    """Of each row."""
    right = np.where(actual >= 0, probabilities[np.arange(len(actual)), actual], 0)
    return np.asarray(-np.log(np.maximum(right, MIN_PROBABILITY)))


def positive_class(actual: Array, classes: Sequence[Any]) -> int:
    """Of two classes, the one that is looked for: yes, true or 1, or else the rarer."""
    first, second = class_counts(actual, 2)
    return 1 if str(classes[1]).casefold() in _YES or second <= first else 0


class Ranking(NamedTuple):
    """How well a class's probability sorts its rows above the others."""

    auc: float  # the share of the pairs that are in the right order, with a tie as a half
    average_precision: float  # over its rows, its share among those that are at least as likely


def ranking(is_member: Array, probabilities: Array) -> Ranking:
    """There must be rows of both kinds."""
    own = np.sort(probabilities[is_member])
    others = np.sort(probabilities[~is_member])
    others_below = np.searchsorted(others, own, side="left")
    others_not_above = np.searchsorted(others, own, side="right")
    auc = (others_below + others_not_above).mean() / (2 * len(others))
    own_as_likely = len(own) - np.searchsorted(own, own, side="left")
    others_as_likely = len(others) - others_below
    precisions = own_as_likely / (own_as_likely + others_as_likely)
    return Ranking(float(auc), float(precisions.mean()))


def fractional_ranks(probabilities: Array) -> Array:
    """For each class, the share of the rows that each row is above, with a tie as a half."""
    ranks = np.empty(probabilities.shape)
    for number, own in enumerate(probabilities.T):
        _, places, counts = np.unique(own, return_inverse=True, return_counts=True)
        ranks[:, number] = (counts.cumsum() - counts / 2)[places] / len(own)
    return ranks


def ranking_scores(actual: Array, probabilities: Array, classes: Sequence[Any]) -> Scores:
    """Of the positive class or, with over two, the mean of each class against the rest."""
    counts = class_counts(actual, len(classes))
    numbers = [positive_class(actual, classes)] if len(classes) == 2 else range(len(classes))
    rankings = [
        ranking(actual == k, probabilities[:, k]) for k in numbers if 0 < counts[k] < len(actual)
    ]
    means = np.mean(rankings, axis=0).tolist() if rankings else [None, None]
    return dict(zip(Ranking._fields, means, strict=True))


def classification_scores(
    actual: Array,
    predicted: Array,
    probabilities: Array,
    classes: Sequence[Any],
    ranks: Array | None = None,
) -> Scores:
    """From class numbers. A label that is not among the classes is a miss.

    `ranks`, if there are any, order the rows in place of the probabilities.
    """
    counts = class_counts(actual, len(classes))
    chosen = class_counts(predicted, len(classes))
    right = class_counts(actual[actual == predicted], len(classes))

    def share(part: int, whole: int) -> float | None:
        return float(part / whole) if whole else None

    return {
        "rows": len(actual),
        "accuracy": float(np.mean(actual == predicted)),
        "log_loss": float(log_losses(actual, probabilities).mean()),
        **ranking_scores(actual, probabilities if ranks is None else ranks, classes),
        "classes": [
            {
                "label": label,
                "rows": int(counts[k]),
                "precision": share(right[k], chosen[k]),
                "recall": share(right[k], counts[k]),
            }
            for k, label in enumerate(classes)
        ],
    }


def regression_scores(actual: Array, predicted: Array) -> Scores:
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
