"""Chooses the weights of an ensemble, on rows that its networks held out."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.formulas import Formula
from nunn.models.scores import as_probabilities
from nunn.network.algebra import HOST
from nunn.tables.ensemble.weighted import from_mean_term

MIN_VOTES, VOTES_A_CANDIDATE = 16, 2


class Answers(NamedTuple):
    """What each candidate says of rows that it did not learn from."""

    terms: Array  # [candidates, rows, outputs]: what an ensemble averages
    y: Array  # [rows, outputs]
    weights: Array  # [rows]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of several folds."""
        terms, y, weights = zip(*parts, strict=True)
        return cls(np.concatenate(terms, axis=1), np.concatenate(y), np.concatenate(weights))


class Judge(NamedTuple):
    """Scores an ensemble by the loss that its networks were trained on."""

    loss: Formula  # (output, target) -> loss
    has_classes: bool
    geometric: bool

    def losses(self, outputs: Array, y: Array, weights: Array) -> Array:
        """[rows, outputs], times each row's weight."""
        if self.has_classes:
            outputs = as_probabilities(outputs)
        [losses] = HOST.map(self.loss, outputs, y)
        return np.asarray(losses * weights[:, None])

    def row_losses(self, outputs: Array, y: Array, weights: Array) -> Array:
        """[rows]."""
        outputs, y = map(np.asfortranarray, [outputs, y])
        return np.asarray(self.losses(outputs, y, weights).sum(axis=1))

    def votes(self, rows: Answers) -> Array:
        """Each candidate's weight, as a whole number, and zero for one that adds nothing.

        Each vote goes to the candidate that most improves the ensemble so far (Caruana and others,
        2004). So few votes cannot fit the rows' noise, as free weights would.
        """
        count = len(rows.terms)
        votes = np.zeros(count, int)
        # Outputs are few, and NumPy is several times as fast if its inner loops run along the rows.
        y, *by_candidate = map(np.asfortranarray, [rows.y, *rows.terms])
        total = np.zeros_like(y, float)
        for cast in range(1, 1 + max(MIN_VOTES, VOTES_A_CANDIDATE * count)):
            means = ((total + terms) / cast for terms in by_candidate)
            ensembles = (from_mean_term(mean, geometric=self.geometric) for mean in means)
            losses = [self.losses(outputs, y, rows.weights).sum() for outputs in ensembles]
            best = np.nan_to_num(losses, nan=np.inf).argmin()
            votes[best] += 1
            total += by_candidate[best]
        return votes
