"""The training loss, as a function of the predictions for some held-out rows."""

from typing import NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.formulas import Formula
from nunn.models.scores import as_probabilities
from nunn.network.algebra import HOST


class HeldOutLoss(NamedTuple):
    """Its methods take predictions of [rows, outputs]."""

    formula: Formula  # (prediction, target) -> loss
    y: Array  # [rows, outputs], one-hot for classes
    weights: Array  # [rows]
    has_classes: bool

    def by_output(self, predictions: Array) -> Array:
        """The weighted losses, [rows, outputs]."""
        if self.has_classes:
            predictions = as_probabilities(predictions)
        [losses] = HOST.map(self.formula, predictions, self.y)
        return np.asarray(losses * self.weights[:, None])

    def by_row(self, predictions: Array) -> Array:
        """The weighted losses, [rows]."""
        losses = self.in_column_order().by_output(np.asfortranarray(predictions))
        return np.asarray(losses.sum(axis=1))

    def total(self, predictions: Array) -> float:
        """The sum of the weighted losses."""
        return float(self.by_output(predictions).sum())

    def total_of_logits(self, logits: Array) -> float:
        """`total` for cross-entropy, in far fewer steps. The logits must be at most about zero."""
        losses = np.log(np.exp(logits).sum(axis=1)) - (logits * self.y).sum(axis=1)
        return float((losses * self.weights).sum())

    def in_column_order(self, dtype: str = "float64") -> Self:
        """Outputs are few, and NumPy is far faster if its inner loops run along the rows."""
        return self._replace(y=np.asfortranarray(self.y, dtype))
