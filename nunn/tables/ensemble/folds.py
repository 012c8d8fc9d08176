"""The rows of some targets, cut into folds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.errors import DataError
from nunn.runs.job import Split
from nunn.runs.splits import Cut, RowStructure
from nunn.tables.columns.features import ChosenRows, map_blocks
from nunn.tables.columns.inference import Examples
from nunn.tables.config import TableConfig

MIN_FOLD_ROWS = 4
MIN_SCREENING_ROWS = 500  # on fewer, luck would decide which candidates go on
# Of a fold's held-out rows, only so many are used to compare networks.
MAX_COMPARED_ROWS, MAX_COMPARED_PROBABILITIES = 5000, 200_000


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows that have a value for the targets. Only `x` is of all the table's rows."""

    x: Array | LazyRows
    is_known: Array
    y: Array  # what the networks are to output: class numbers, or [rows, targets]
    weights: Array | None
    structure: RowStructure
    cuts: list[Cut]  # of each fold

    @property
    def holds_rows_out(self) -> bool:
        """One fold does not, and nor do several of a very small table."""
        return bool(self.cuts[0].held.any())

    @property
    def scored(self) -> Array:
        """A mask of the rows that some fold holds out or, if none does, of all."""
        is_held = np.any([cut.held for cut in self.cuts], axis=0)
        return np.asarray(is_held | (not self.holds_rows_out))

    @property
    def numbers(self) -> range:
        """Of all the folds."""
        return range(len(self.cuts))

    @property
    def screening(self) -> range:
        """The first folds, on which networks are compared before the others are trained."""
        if not self.holds_rows_out:
            return self.numbers
        return self.numbers[: math.ceil(MIN_SCREENING_ROWS / self.cuts[0].held.sum())]

    def training(self, fold: int) -> Split:
        """The rows that a fold's networks learn from."""
        return self.split(self.cuts[fold].learned)

    def validation(self, fold: int) -> Split:
        """The rows that a fold holds out."""
        return self.split(self.cuts[fold].held)

    def compared(self, fold: int, classes: int) -> Split:
        """Enough of a fold's held-out rows to compare networks on, evenly spread."""
        rows = np.flatnonzero(self.cuts[fold].held)
        most = min(MAX_COMPARED_ROWS, math.ceil(MAX_COMPARED_PROBABILITIES / classes))
        return self.split(rows[:: math.ceil(len(rows) / most)])

    def split(self, rows: Array | slice) -> Split:
        """Any of the rows."""
        weights = None if self.weights is None else self.weights[rows]
        return Split(ChosenRows(self.x, self.places(rows)), self.y[rows], weights)

    def outputs(self, predict: Callable[[Array], Array], rows: Array | slice) -> Array:
        """What a network or an ensemble gives for some of the rows."""
        return np.concatenate(map_blocks(self.split(rows).x, predict))

    def places(self, rows: Array | slice) -> Array:
        """Where some of its rows are in `x`."""
        return np.flatnonzero(self.is_known)[rows]

    def of_all_rows(self, cut: Cut) -> Cut:
        """One of its cuts, as masks of all the rows in `x`."""
        learned, held = np.zeros((2, len(self.is_known)), bool)
        learned[self.is_known], held[self.is_known] = cut
        return Cut(learned, held)


class Stock(NamedTuple):
    """The training rows, from which any targets' folds are cut."""

    examples: Examples
    x: Array | LazyRows  # their features, which all the folds share
    structure: RowStructure
    config: TableConfig

    def folds(self, numbers: list[int], count: int, among: Array | bool = True) -> Folds:
        """On the rows that have all of those targets, and that the mask `among` picks."""
        examples, schema = self.examples, self.examples.schema
        is_known = np.asarray(~np.isnan(examples.targets[:, numbers]).any(axis=1) & among)
        if not is_known.any():
            names = [schema.targets[number].name for number in numbers]
            raise DataError(f"no row has all of {names!r:.200}, which share networks: fill them")
        features = examples.features.take(is_known)
        actual = examples.learned_targets[is_known]
        y = schema.for_networks(numbers, actual, features)
        weights = None if examples.weights is None else examples.weights[is_known]
        # An outlier stays in its fold, to be scored, but has no say in training.
        if (is_outlier := np.isnan(actual[:, numbers]).any(axis=1)).any():
            y[is_outlier] = 0
            weights = np.where(is_outlier, 0.0, 1.0 if weights is None else weights)
        classes = schema.targets[numbers[0]].classes
        if classes and (by_class := self.config.row_weights(classes, y)) is not None:
            weights = by_class if weights is None else weights * by_class

        structure = self.structure.take(is_known)
        cuts = None
        if count > 1 and len(y) >= MIN_FOLD_ROWS * count:
            cuts = structure.folds(count, y if classes else None, self.config.seed)
        nothing = Cut.holding(np.zeros(len(y), bool))
        return Folds(self.x, is_known, y, weights, structure, cuts or [nothing] * count)
