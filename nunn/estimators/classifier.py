"""`NunnClassifier`."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from nunn.backend import Array
from nunn.data.arrays import is_sparse
from nunn.data.labels import present_labels
from nunn.errors import ConfigError, DataError
from nunn.estimators.base import Estimator
from nunn.estimators.batch import Targets, read_weights
from nunn.estimators.moving import explains_keywords
from nunn.models.scores import MIN_PROBABILITY, as_probabilities
from nunn.settings import checks_keywords


@explains_keywords
@dataclass(eq=False, repr=False)
class NunnClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A classifier for tables and sparse matrices.

    `y` has a class for each row, or a 0 or 1 for each label. `model_` can be saved or exported.
    """

    class_weight: Any = field(default=None, kw_only=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @checks_keywords
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train from the start. Rows with the same label in `groups` stay in one fold."""
        targets = self._targets(y, None)
        weights = read_weights(sample_weight, len(targets.y))
        counts = _class_counts(targets, weights)
        with self._unchanged_on_failure():
            self._fit(X, targets, self._row_weights(targets, counts, weights), groups)
        self._class_counts = counts
        self.multilabel_ = targets.are_labels
        self.classes_: Any = np.arange(targets.y.shape[1]) if self.multilabel_ else targets.classes
        return self

    @checks_keywords
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one more epoch. The first call needs all the `classes`."""
        known = getattr(self, "classes_", None)
        if known is None:
            if classes is None:
                raise ConfigError("classes must be passed on the first call to partial_fit")
            known = np.unique(classes)
        elif classes is not None and not np.array_equal(np.unique(classes), known):
            raise ConfigError(f"classes must be the same as on the first call: {known}")
        targets = self._targets(y, known)
        weights = read_weights(sample_weight, len(targets.y))
        counts = _class_counts(targets, weights) + getattr(self, "_class_counts", 0)
        with self._unchanged_on_failure():
            self._partial_fit(X, targets, self._row_weights(targets, counts, weights))
        self._class_counts = counts
        self.multilabel_ = targets.are_labels
        self.classes_ = known
        return self

    def _targets(self, y: Any, classes: Array | None) -> Targets:
        self._require(y)
        if is_sparse(y):  # as a byte for each label, if it has only 0 and 1
            y = (y.astype(bool) if np.isin(y.tocsr().data, (0, 1)).all() else y).toarray()
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        has_labels = y.ndim == 2 and y.shape[1] > 1
        return _labels(y, classes) if has_labels else _classes(y, classes)

    def _row_weights(self, targets: Targets, counts: Array, weights: Array | None) -> Any:
        """Each row's weight times its class's. `counts` has each class's total weight so far."""
        if self.class_weight is None:
            return weights
        if targets.are_labels:
            raise ConfigError("class_weight is for one class a row: use sample_weight")
        by_row = 1 if weights is None else weights
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            by_class = counts.sum() / (np.count_nonzero(counts) * np.where(counts, counts, 1))
        else:
            classes = targets.classes
            by_class = compute_class_weight(self.class_weight, classes=classes, y=classes)
        return by_row * by_class[targets.numbered()]

    def predict_proba(self, X: Any) -> Array:
        """The probabilities, [rows, classes]. With several labels, each has its own."""
        outputs = self._outputs(X)
        if not self.multilabel_:
            return as_probabilities(outputs) if self._is_single_network else outputs
        of_labels = outputs if self._is_single_network else outputs[:, 1::2]
        return of_labels.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`, which are finite."""
        return np.asarray(np.log(self.predict_proba(X)))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row, or a 0 or 1 for each label."""
        probabilities = self.predict_proba(X)
        if self.multilabel_:
            return present_labels(probabilities)
        return np.asarray(np.take(self.classes_, probabilities.argmax(axis=1)))


def _class_counts(targets: Targets, weights: Array | None) -> Array:
    """The summed weight of each class's rows, or the number of rows with each label."""
    assert targets.classes is not None
    if targets.are_labels:
        return np.asarray(targets.y.sum(axis=0))
    return np.bincount(targets.numbered(), weights, len(targets.classes))


def _classes(y: Array, classes: Array | None) -> Targets:
    y = column_or_1d(y, warn=True)
    check_classification_targets(y)
    classes = np.unique(y) if classes is None else classes
    if len(classes) < 2:
        raise DataError("y has 1 class, and a classifier needs at least two")
    if not np.isin(y, classes).all():
        raise DataError(f"y has a label that is not among the classes, {classes}")
    return Targets(y[:, None], classes)


def _labels(y: Array, classes: Array | None) -> Targets:
    if not ((y == 0) | (y == 1)).all():
        raise DataError(
            "y has several columns, so each is a label and must hold only 0 and 1: for several "
            "targets of classes, use nunn.fit_table"
        )
    if classes is not None and len(classes) != y.shape[1]:
        raise DataError(f"y has {y.shape[1]} columns, and needs one for each of {classes}")
    return Targets(y.astype(np.int8), np.array([0, 1]))
