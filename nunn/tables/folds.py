"""The rows of some targets, cut into folds."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.examples.arrays import LazyRows
from nunn.runs.member import Split
from nunn.runs.splits import Cut, Relations
from nunn.tables.features import ChosenRows

LEAST_FOLD_ROWS = 4
LEAST_SCREENING_ROWS = 500  # on fewer, luck would decide which candidates go on
# Of a fold's held-out rows, only so many are used to compare networks.
MOST_COMPARED_ROWS, MOST_COMPARED_PROBABILITIES = 5000, 200_000
LATEST_SHARE = 0.2
EARLY = -1  # stands for a fold's number


class Forecast(NamedTuple):
    """One more fold, `EARLY`, of the earlier rows alone. Its networks predict the latest rows."""

    early: Cut
    is_latest: Array


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows that have a value for the targets. Only `x` is of all the table's rows."""

    x: Array | LazyRows
    is_known: Array
    y: Array  # what the networks are to output: class numbers, or [rows, targets]
    weights: Array | None
    relations: Relations
    cuts: list[Cut]  # of each fold
    forecast: Forecast | None = None

    @classmethod
    def cut(
        cls,
        x: Array | LazyRows,
        is_known: Array,
        y: Array,
        weights: Array | None,
        relations: Relations,
        count: int,
        seed: int,
    ) -> "Folds":
        """One fold holds no rows out, and nor do several of a very small table."""
        can_spare = count > 1 and len(y) >= LEAST_FOLD_ROWS * count
        cuts = relations.folds(count, _classes(y), seed) if can_spare else None
        nothing = Cut.holding(np.zeros(len(y), bool))
        return cls(x, is_known, y, weights, relations, cuts or [nothing] * count)

    def with_forecast(self, times: Array, seed: int) -> "Folds":
        """Unless there are too few rows on either side."""
        earlier, is_latest = replace(self.relations, times=times).latest(LATEST_SHARE)
        relations = self.relations.take(earlier)
        count = min(len(self.cuts), relations.group_count)
        if not self.holds_rows_out or count < 2 or not is_latest.any():
            return self
        cuts = relations.folds(count, _classes(self.y[earlier]), seed)
        if cuts is None:
            return self
        # Not the first, which may hold out the rows that lie next to the latest.
        return replace(self, forecast=Forecast(cuts[1].within(earlier), is_latest))

    @property
    def holds_rows_out(self) -> bool:
        return bool(self.cuts[0].held.any())

    @property
    def numbers(self) -> range:
        """Of all the folds but `EARLY`."""
        return range(len(self.cuts))

    @property
    def screening(self) -> range:
        """The first folds, on which networks are compared before the others are trained."""
        if not self.holds_rows_out:
            return self.numbers
        return self.numbers[: math.ceil(LEAST_SCREENING_ROWS / self.cuts[0].held.sum())]

    def training(self, fold: int) -> Split:
        """The rows that a fold's networks learn from."""
        return self.split(self._cut(fold).learned)

    def validation(self, fold: int) -> Split:
        """The rows that a fold holds out."""
        return self.split(self._cut(fold).held)

    def compared(self, fold: int, classes: int) -> Split:
        """Enough of a fold's held-out rows to compare networks on, evenly spread."""
        rows = np.flatnonzero(self.cuts[fold].held)
        most = min(MOST_COMPARED_ROWS, math.ceil(MOST_COMPARED_PROBABILITIES / classes))
        return self.split(rows[:: math.ceil(len(rows) / most)])

    def split(self, rows: Array | slice) -> Split:
        """Any of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        return Split(ChosenRows(self.x, self.places(rows)), self.y[rows], weights)

    def places(self, rows: Array | slice) -> Array:
        """Where some of its rows are in `x`."""
        return np.flatnonzero(self.is_known)[rows]

    def _cut(self, fold: int) -> Cut:
        return self.forecast.early if self.forecast and fold == EARLY else self.cuts[fold]


def _classes(y: Array) -> Array | None:
    return y if y.ndim == 1 else None
