"""The folds of a cross-validation."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.errors import DataError
from nunn.runs.job import SharedData, Split
from nunn.runs.splits import RowStructure, SplitMasks
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.features import ChosenRows, Features
from nunn.tables.config import TableConfig
from nunn.tables.data import TableData
from nunn.tables.generation.generated import GeneratedFeatures
from nunn.tables.generation.generator import LabelledRows

MIN_FOLD_ROWS = 4
MIN_SCREENING_ROWS = 500  # on fewer, noise would decide which candidates go on
# Of a fold's held-out rows, only so many are used to compare networks.
MAX_COMPARED_ROWS, MAX_COMPARED_PROBABILITIES = 5000, 200_000


@dataclass(frozen=True, eq=False)
class Folds(SharedData):
    """The rows that have some targets, cut into folds. Masks and row numbers refer to those."""

    targets: list[int]  # their numbers in the schema
    classes: int  # their count, or 0 for values
    features: Features  # of all the table's rows
    x: Array | LazyRows  # the same, computed once if they fit in memory
    is_known: Array  # a mask of the rows of `x` that have the targets
    y: Array  # what the networks are to output: class numbers, or [rows, targets]
    weights: Array | None
    structure: RowStructure
    splits: list[SplitMasks]  # of each fold

    @property
    def holds_rows_out(self) -> bool:
        """Whether any rows are held out. None are with one fold, or in a very small table."""
        return bool(self.splits[0].test.any())

    @property
    def scored(self) -> Array:
        """A mask of the rows that some fold holds out or, if none does, of all."""
        is_held = np.any([masks.test for masks in self.splits], axis=0)
        return np.asarray(is_held | (not self.holds_rows_out))

    @property
    def numbers(self) -> range:
        """The numbers of all the folds."""
        return range(len(self.splits))

    @property
    def screening(self) -> range:
        """The first folds, on which networks are compared before the others are trained."""
        if not self.holds_rows_out:
            return self.numbers
        return self.numbers[: math.ceil(MIN_SCREENING_ROWS / self.splits[0].test.sum())]

    @property
    def encoder(self) -> Encoder:
        """That of the features that the networks read."""
        return self.features.encoder

    @cached_property
    def labelled(self) -> LabelledRows:
        """The rows as generated features learn from them."""
        values = self.features_of(slice(None)).values
        return LabelledRows.of(values, self.y, self.classes, self.weights, self.structure)

    def generated(self, held_out: int | None) -> GeneratedFeatures | None:
        """Any generated features for new rows. They know no target of the fold `held_out`."""
        return None

    @property
    def rows(self) -> int:
        """The number of rows that the networks of all the folds learn from."""
        return len(self.y)

    @property
    def epochs_per_pass(self) -> int:
        """How many of a network's epochs go over its training rows once."""
        return 1

    def training_rows(self, fold: int) -> int:
        """The number of rows that a fold's networks learn from."""
        return int(self.splits[fold].train.sum())

    def training(self, fold: int) -> Split:
        """The rows that a fold's networks learn from."""
        return self._split(fold, np.flatnonzero(self.splits[fold].train))

    def validation(self, fold: int) -> Split:
        """The rows that a fold holds out."""
        return self._split(fold, np.flatnonzero(self.splits[fold].test))

    def compared(self, fold: int, outputs: int) -> Array:
        """The numbers of enough of a fold's held-out rows to compare networks on, evenly spread."""
        rows = np.flatnonzero(self.splits[fold].test)
        most = min(MAX_COMPARED_ROWS, math.ceil(MAX_COMPARED_PROBABILITIES / outputs))
        return rows[:: math.ceil(len(rows) / most)]

    def _split(self, fold: int, rows: Array) -> Split:
        weights = None if self.weights is None else self.weights[rows]
        return Split(self.inputs(fold, rows), self.y[rows], weights)

    def inputs(self, fold: int, rows: Array) -> ChosenRows:
        """What a fold's networks read for some row numbers."""
        return ChosenRows(self.x, self.places(rows))

    def features_of(self, rows: Array | slice) -> Features:
        """The table's own features of some rows."""
        return self.features.take(self.places(rows))

    def places(self, rows: Array | slice) -> Array:
        """The positions of some rows in `x`."""
        return np.flatnonzero(self.is_known)[rows]

    def of_all_rows(self, masks: SplitMasks) -> SplitMasks:
        """One of its splits, as masks of all the rows in `x`."""
        learned, held = np.zeros((2, len(self.is_known)), bool)
        learned[self.is_known], held[self.is_known] = masks
        return SplitMasks(learned, held)


def make_folds(
    data: TableData,
    config: TableConfig,
    targets: list[int],
    count: int,
    *,
    among: Array | bool = True,
    x: Array | LazyRows | None = None,
) -> Folds:
    """`count` folds of the rows that have all the targets, and that are in the mask `among`.

    `x` replaces `data.x`, for a caller that does not need the features to be computed.
    """
    schema = data.schema
    is_known = np.asarray(~np.isnan(data.targets[:, targets]).any(axis=1) & among)
    if not is_known.any():
        names = [schema.targets[number].name for number in targets]
        raise DataError(f"no row has all of {names!r:.200}, which share networks: fill them")
    actual = data.learned_targets[is_known]
    y = schema.transform(targets, actual, data.features.take(is_known))
    weights = None if data.weights is None else data.weights[is_known]
    # An outlier stays in its fold, to be scored, but has no say in training.
    if (is_outlier := np.isnan(actual[:, targets]).any(axis=1)).any():
        y[is_outlier] = 0
        weights = np.where(is_outlier, 0.0, 1.0 if weights is None else weights)
    classes = schema.targets[targets[0]].classes
    if classes and (by_class := config.row_weights(classes, y)) is not None:
        weights = by_class if weights is None else weights * by_class

    structure = data.structure.take(is_known)
    splits = None
    if count > 1 and len(y) >= MIN_FOLD_ROWS * count:
        splits = structure.folds(count, y if classes else None, config.seed)
    splits = splits or [SplitMasks.holding(np.zeros(len(y), bool))] * count
    x = data.x if x is None else x
    return Folds(
        targets, len(classes or ()), data.features, x, is_known, y, weights, structure, splits
    )
