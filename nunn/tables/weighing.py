"""Chooses the weights of a blend, on rows that its networks held out."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.formulas import Formula
from nunn.models.scores import as_probabilities
from nunn.network.algebra import HOST
from nunn.tables.blend import from_mean_term

LEAST_VOTES, VOTES_A_CANDIDATE = 16, 2


class HeldOut(NamedTuple):
    """What each candidate says of rows that it did not learn from."""

    terms: Array  # [candidates, rows, outputs]: what a blend averages
    y: Array  # [rows, outputs]
    weights: Array  # [rows]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of several folds."""
        terms, y, weights = zip(*parts, strict=True)
        return cls(np.concatenate(terms, axis=1), np.concatenate(y), np.concatenate(weights))


class Judge(NamedTuple):
    """Scores a blend by the loss that its networks were trained on."""

    loss: Formula  # (output, target) -> loss
    has_classes: bool
    geometric: bool

    def losses(self, mean_term: Array, rows: HeldOut) -> Array:
        """[rows, outputs], times each row's weight."""
        outputs = from_mean_term(mean_term, geometric=self.geometric)
        if self.has_classes:
            outputs = as_probabilities(outputs)
        [losses] = HOST.map(self.loss, outputs, rows.y)
        return np.asarray(losses * rows.weights[:, None])

    def votes(self, rows: HeldOut) -> Array:
        """Each candidate's weight, as a whole number, and zero for one that adds nothing.

        Each vote goes to the candidate that most improves the blend so far (Caruana and others,
        2004). So few votes cannot fit the rows' noise, as free weights would.
        """
        count = len(rows.terms)
        votes = np.zeros(count, int)
        total = np.zeros(rows.y.shape)
        for cast in range(1, 1 + max(LEAST_VOTES, VOTES_A_CANDIDATE * count)):
            losses = [self.losses((total + terms) / cast, rows).sum() for terms in rows.terms]
            best = np.nan_to_num(losses, nan=np.inf).argmin()
            votes[best] += 1
            total += rows.terms[best]
        return votes
