"""The rows of some targets, cut into folds."""

import math
from dataclasses import dataclass

import numpy as np

from nunn.backend import Array
from nunn.examples.arrays import LazyRows
from nunn.runs.member import Split
from nunn.tables.features import ChosenRows

LEAST_SCREENING_ROWS = 500  # on fewer, luck would decide which candidates go on
# Of a fold's held-out rows, only so many are used to compare networks.
MOST_COMPARED_ROWS, MOST_COMPARED_PROBABILITIES = 5000, 200_000


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows that have a value for the targets. Only `x` is of all the table's rows."""

    x: Array | LazyRows
    is_known: Array
    y: Array  # what the networks are to output: class numbers, or [rows, targets]
    weights: Array | None
    held: list[Array]  # for each fold, whether it holds out each row

    @property
    def holds_rows_out(self) -> bool:
        """One fold does not, and nor do several of a very small table."""
        return bool(self.held[0].any())

    @property
    def numbers(self) -> range:
        """Of all the folds."""
        return range(len(self.held))

    @property
    def screening(self) -> range:
        """The first folds, on which networks are compared before the others are trained."""
        if not self.holds_rows_out:
            return self.numbers
        return self.numbers[: math.ceil(LEAST_SCREENING_ROWS / self.held[0].sum())]

    def training(self, fold: int) -> Split:
        """The rows that a fold's networks learn from."""
        return self.split(~self.held[fold])

    def validation(self, fold: int) -> Split:
        """The rows that a fold holds out."""
        return self.split(self.held[fold])

    def compared(self, fold: int, classes: int) -> Split:
        """Enough of a fold's held-out rows to compare networks on, evenly spread."""
        rows = np.flatnonzero(self.held[fold])
        most = min(MOST_COMPARED_ROWS, math.ceil(MOST_COMPARED_PROBABILITIES / classes))
        return self.split(rows[:: math.ceil(len(rows) / most)])

    def split(self, rows: Array | slice) -> Split:
        """Any of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        x = ChosenRows(self.x, np.flatnonzero(self.is_known)[rows])
        return Split(x, self.y[rows], weights)
