"""`NunnClassifier`."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, is_multilabel

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.estimators.base import Estimator, Targets
from nunn.estimators.moving import explains_keywords
from nunn.examples.arrays import is_sparse
from nunn.examples.dataset import row_weights
from nunn.examples.labels import present_labels
from nunn.models.scores import LEAST_PROBABILITY, as_probabilities
from nunn.settings import checks_keywords


@explains_keywords
@dataclass(eq=False, repr=False)
class NunnClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """`y` has a class a row, or a 0 or 1 for each label. `model_` can be saved or exported."""

    class_weight: Any = field(default=None, kw_only=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @checks_keywords
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train from the start. Rows with the same label in `groups` stay in one fold."""
        return self._fit_classes(X, y, sample_weight, None, partial=False, groups=groups)

    @checks_keywords
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One more epoch. The first call fixes the preprocessing, and needs all the `classes`."""
        known = getattr(self, "classes_", None)
        if known is None:
            if classes is None:
                raise ConfigError("classes must be passed on the first call to partial_fit")
            known = np.unique(classes)
        elif classes is not None and not np.array_equal(np.unique(classes), known):
            raise ConfigError(f"classes must be the same as on the first call: {known}")
        return self._fit_classes(X, y, sample_weight, known, partial=True)

    def _fit_classes(
        self,
        x: Any,
        y: Any,
        weights: Any,
        classes: Array | None,
        *,
        partial: bool,
        groups: Any = None,
    ) -> Self:
        self._require(y)
        y = y.toarray() if is_sparse(y) else y
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        targets = _labels(y, classes) if is_multilabel(y) else _classes(y, classes)
        if partial and getattr(self, "multilabel_", targets.are_labels) != targets.are_labels:
            raise DataError("y must have the form that it had before: classes, or rows of 0 and 1")
        if self.class_weight is not None:
            if targets.are_labels:
                raise ConfigError("class_weight is for one class a row: use sample_weight")
            by_row = 1 if weights is None else row_weights(np.asarray(weights), len(y))
            weights = by_row * compute_sample_weight(self.class_weight, targets.y[:, 0])
        self._fit(x, targets, weights, groups, partial=partial)
        self.multilabel_ = targets.are_labels
        self.classes_ = np.asarray(targets.classes)
        if self.multilabel_:
            self.classes_ = np.arange(y.shape[1]) if classes is None else classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """[rows, classes], which sum to 1. For labels, each one's own probability."""
        outputs = self._outputs(X)
        if not self.multilabel_:
            return as_probabilities(outputs) if self._is_lone else outputs
        of_labels = outputs if self._is_lone else outputs[:, 1::2]
        return of_labels.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`, which are finite."""
        return np.asarray(np.log(self.predict_proba(X)))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row, or a 0 or 1 for each label."""
        probabilities = self.predict_proba(X)
        if self.multilabel_:
            return present_labels(probabilities)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])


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
    if not np.isin(y, (0, 1)).all():
        raise DataError("y has a column for each label, so each must hold only 0 and 1")
    if classes is not None and len(classes) != y.shape[1]:
        raise DataError(f"y has {y.shape[1]} columns, and needs one for each of {classes}")
    return Targets(y.astype(np.int8), np.array([0, 1]))
