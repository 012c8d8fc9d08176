"""What a model predicted for one target, beside the truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.data.labels import predicted_numbers
from nunn.formulas.loss_needs import value_and_slope
from nunn.formulas.losses import Quantile
from nunn.models.scores import (
    Scores,
    as_probabilities,
    class_counts,
    classification_scores,
    log_losses,
    regression_scores,
)


@dataclass(frozen=True)
class Outcome:
    """With `classes`, `predicted` and `actual` are class numbers. Otherwise they are values."""

    name: str
    predicted: Array
    actual: Array | None = None
    classes: Sequence[Any] | None = None
    probabilities: Array | None = None
    images: Array | None = None
    quantile: float | None = None  # that the values are meant as, and not the mean
    ranks: Array | None = None  # to order the rows by, where different networks predicted them
    as_text: Callable[[Array], Sequence[str]] | None = None  # for values such as dates

    @classmethod
    def of_classifier(
        cls,
        classes: Sequence[Any] | None,
        outputs: Array,
        actual: Array | None,
        name: str = "label",
    ) -> "Outcome":
        """From a classifier's outputs. With no `classes`, they are numbered."""
        labels = classes or range(max(2, outputs.shape[1]))
        return cls(name, predicted_numbers(outputs), actual, labels, as_probabilities(outputs))

    @property
    def truth(self) -> Array:
        """`actual`, for whatever cannot do without it."""
        assert self.actual is not None
        return self.actual

    @cached_property
    def baseline(self) -> "Outcome":
        """The best constant answer for these rows: their mean, or each class's share of them."""
        if self.quantile:
            return replace(
                self, predicted=np.full(len(self.truth), np.quantile(self.truth, self.quantile))
            )
        if self.classes is None:
            return replace(self, predicted=np.full(len(self.truth), self.truth.mean()))
        shares = as_probabilities(class_counts(self.truth, len(self.classes))[None])
        return replace(
            self,
            predicted=np.full(len(self.truth), shares.argmax()),
            ranks=None,
            probabilities=np.broadcast_to(shares, (len(self.truth), len(self.classes))),
        )

    @cached_property
    def scores(self) -> Scores:
        """The measures that suit this kind of target, and under `baseline` a constant's."""
        return self.own_scores() | {"baseline": self.baseline.own_scores()}

    def own_scores(self) -> Scores:
        """Without the baseline."""
        if self.classes is None or self.probabilities is None:
            scores = regression_scores(self.truth, self.predicted)
            return scores | ({"pinball": self.loss()} if self.quantile else {})
        probabilities = self.probabilities
        return classification_scores(
            self.truth, self.predicted, probabilities, self.classes, self.ranks
        )

    def row_losses(self) -> Array:
        """Each row's squared error, its pinball loss or its log loss."""
        if self.quantile:
            return value_and_slope(Quantile(quantile=self.quantile), self.predicted, self.truth)[0]
        if self.probabilities is None:
            return np.asarray((self.predicted - self.truth) ** 2)
        return log_losses(self.truth, self.probabilities)

    def loss(self) -> float:
        """That which `loss_name` names."""
        mean = float(self.row_losses().mean())
        return mean if self.classes or self.quantile else mean**0.5


def loss_name(*, has_classes: bool, quantile: float | None) -> str:
    """What a target's outcomes are compared by."""
    return "log loss" if has_classes else "pinball loss" if quantile else "RMSE"
