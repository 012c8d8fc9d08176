"""Out-of-fold predictions: each row's, from the networks of the fold that held it out."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.models.scores import as_probabilities, fractional_ranks
from nunn.tables.ensemble.folds import Folds

MAX_EXTRA_ROWS = 2


class FoldOutputs(NamedTuple):
    """Predictions for a fold's held-out rows, at the epoch chosen for each inner part."""

    by_part: Array  # [parts, rows, outputs], or [1, rows, outputs] if all have the same epochs
    parts: Array  # each row's

    def own(self, by_part: Array) -> Array:
        """Each row's entry under its own part, [rows, outputs], from an array like `by_part`."""
        return np.asarray(
            by_part[self.parts if len(by_part) > 1 else 0, np.arange(len(self.parts))]
        )

    def ranks(self) -> Array:
        """Each row's rank among the fold's rows, [rows, outputs], at the epoch of its own part."""
        return self.own(np.array([fractional_ranks(as_probabilities(p)) for p in self.by_part]))


class OutOfFold(NamedTuple):
    """Predictions and their ranks, [scored rows, outputs]. A fold with no network has NaN.

    Different epochs give probabilities on different scales. Pooled, those would make a weak
    classifier's AUC far too low, so its rows are ordered by `ranks` instead. Those can only be
    compared between folds that have the same shares of the classes.
    """

    outputs: Array
    ranks: Array | None = None

    @classmethod
    def joined(cls, folds: Folds, by_fold: Sequence[FoldOutputs], *, were_selected: bool) -> Self:
        """The folds' held-out predictions, put in the order of the rows.

        If they `were_selected`, each fold has checkpoints of its own.
        """

        def in_row_order(arrays: list[Array]) -> Array:
            whole = np.empty((len(folds.y), arrays[0].shape[1]))
            for masks, own in zip(folds.splits, arrays, strict=True):
                whole[masks.test] = own
            return np.asarray(whole[folds.scored])

        outputs = in_row_order([fold.own(fold.by_part) for fold in by_fold])
        epochs_differ = were_selected or any(len(fold.by_part) > 1 for fold in by_fold)
        if not (folds.classes and epochs_differ and _are_stratified(folds)):
            return cls(outputs)
        return cls(outputs, in_row_order([fold.ranks() for fold in by_fold]))


def _are_stratified(folds: Folds) -> bool:
    """Whether each fold has its share of every class, to within a few rows."""
    shares = np.bincount(folds.y) / len(folds.y)
    for masks in folds.splits:
        counts = np.bincount(folds.y[masks.test], minlength=len(shares))
        if np.abs(counts - shares * counts.sum()).max() > MAX_EXTRA_ROWS:
            return False
    return True
