"""Greedy ensemble selection (Caruana and others, 2004), on arrays of held-out predictions."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.formulas import Formula
from nunn.models.scores import as_probabilities
from nunn.network.algebra import HOST
from nunn.tables.ensemble.weighted import from_averaging_space

# So few steps cannot fit the noise of the held-out rows, as free weights would.
MIN_STEPS, STEPS_PER_CANDIDATE = 16, 2


class HeldOutLoss(NamedTuple):
    """A loss on some held-out rows, as a function of their predictions, [rows, outputs]."""

    formula: Formula  # (prediction, target) -> loss
    y: Array  # [rows, outputs], one-hot for classes
    weights: Array  # [rows]
    has_classes: bool

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The same loss, on the rows of all the parts."""
        y = np.concatenate([part.y for part in parts])
        return parts[0]._replace(y=y, weights=np.concatenate([part.weights for part in parts]))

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

    def in_column_order(self) -> Self:
        """Outputs are few, and NumPy is far faster if its inner loops run along the rows."""
        return self._replace(y=np.asfortranarray(self.y))


def greedy_weights(terms: Array, loss: HeldOutLoss, *, geometric: bool) -> list[int]:
    """Each candidate's weight, which is zero for one that adds nothing.

    `terms` is [candidates, rows, outputs]: the predictions, or their logarithms if `geometric`.
    Each step adds 1 to the weight of the candidate that most improves the ensemble so far.
    """
    loss = loss.in_column_order()
    by_candidate = list(map(np.asfortranarray, terms))
    weights = [0] * len(terms)
    total = np.zeros_like(loss.y, float)
    for step in range(1, 1 + max(MIN_STEPS, STEPS_PER_CANDIDATE * len(terms))):
        means = ((total + own) / step for own in by_candidate)
        ensembles = (from_averaging_space(mean, geometric=geometric) for mean in means)
        losses = [loss.by_output(predictions).sum() for predictions in ensembles]
        best = np.nan_to_num(losses, nan=np.inf).argmin()
        weights[best] += 1
        total += by_candidate[best]
    return weights
