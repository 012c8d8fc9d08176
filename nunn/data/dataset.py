"""Checked examples, handed to a program whole or a block at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from nunn.backend import Array, Plan, Rows
from nunn.data.arrays import (
    Adopt,
    LazyRows,
    SparseRows,
    as_array,
    as_matrix,
    as_numbers,
    as_sparse,
    block_rows,
    convert,
    is_ready,
    is_sparse,
    refuse_not_finite,
    stored_width,
)
from nunn.data.labels import (
    SIGNS,
    Label,
    OneHot,
    are_multilabel,
    are_signs,
    class_numbers,
    is_text,
    learn_classes,
)
from nunn.errors import DataError
from nunn.formulas import Loss
from nunn.notices import warn

WHOLE_BYTES = 16 << 20  # a matrix up to this size is converted once, not in every epoch
DEVICE_BYTES = 2 << 30  # and up to this size, for a device
CALL_FLOPS = 4e9  # one call into a backend stays this short, so that Ctrl-C gets through
ROWS_TO_WARN_FROM = 1000


class Outputs(NamedTuple):
    """What a network's targets must fit."""

    width: int
    classes: tuple[Label, ...] | None
    takes_labels: bool
    may_be_multilabel: bool  # if nothing has said yet whether it is
    signed: bool  # whether its one output has learned the labels −1 and +1
    noun: str = "outputs"  # what the width counts, for messages


class ScaledWeights(NamedTuple):
    """Row weights that count as they are, since their rows are only a part of a stream."""

    values: Array


class Dataset:
    """Inputs, targets and row weights. The user's arrays are never changed."""

    def __init__(
        self,
        x: Array | LazyRows,
        y: object,
        weights: object,
        outputs: Outputs,
        dtype: np.dtype[Any],
        adopt: Adopt,
    ) -> None:
        """`x` is a matrix already. `classes` are learned from text labels, if there are none."""
        self.x = x
        self.size = len(x)
        self.dtype = dtype
        self.classes = outputs.classes
        self.y: Array | LazyRows
        if isinstance(y, LazyRows):
            self.y = y
        elif is_sparse(y):
            self.y = as_sparse(y, "y", outputs.width, outputs.noun)
        else:
            self.y = self._targets(as_array(y, "y", adopt), outputs)
        if len(self.y) != self.size:
            raise DataError(
                f"x has {self.size} rows but y has {len(self.y)}: give one target a row"
            )
        self.shows_multilabel = outputs.may_be_multilabel and are_multilabel(self.y)
        self.signed = outputs.signed
        if outputs.width == 1 and not (outputs.takes_labels or isinstance(self.y, LazyRows)):
            self.signed = are_signs(self.y, or_all_positive=outputs.signed)
        self.weights: Any = None
        if isinstance(weights, LazyRows):  # which count as they are, and come with a lazy x
            self.weights = weights
        elif isinstance(weights, ScaledWeights):
            self.weights = convert(weights.values, dtype)
        elif weights is not None:
            given = as_array(weights, "sample_weight", adopt)
            self.weights = convert(row_weights(given, self.size), dtype)

    def _targets(self, y: Array, outputs: Outputs) -> Array | LazyRows:
        count = outputs.width
        if outputs.takes_labels and y.size == self.size and y.shape[1:] in [(), (1,)]:
            labels = y.reshape(-1)
            if self.classes is None and is_text(labels):
                self.classes = learn_classes(labels, count)
            elif self.classes is None and count == 1 and are_signs(labels):
                self.classes = SIGNS
            if self.classes is not None or count > 1:
                numeric = labels if self.classes else as_numbers(labels, "y")
                return OneHot(class_numbers(numeric, self.classes, count), count)
        if y.ndim == 1 and len(y) == self.size > 1 and count > 1:
            raise DataError(
                f"y has one number a row, but the network has {count} {outputs.noun}: give it "
                f"the shape (rows, {count}), or end with softmax or sigmoid to train on class "
                "labels"
            )
        return as_matrix(as_numbers(y, "y"), "y", count, outputs.noun)

    def rows(self, which: slice | Array | None = None) -> Rows:
        """Some rows or all, ready for a program."""
        x, y, dtype = self.x, self.y, self.dtype
        if which is None:
            if type(x) is np.ndarray and type(y) is np.ndarray:
                return Rows(convert(x, dtype), convert(y, dtype), self.weights)
            which = slice(None)
        weights = None if self.weights is None else convert(self.weights[which], dtype)
        return Rows(convert(x[which], dtype), convert(y[which], dtype), weights)

    def is_cheap_whole(self, *, for_a_device: bool = False) -> bool:
        """Whether `rows()` needs no large copy, and holds for every epoch. A device keeps a copy of
        its own, so the host's converted one is soon freed."""
        if isinstance(self.x, LazyRows) and self.x.varies:
            return False
        goes_whole = for_a_device and not (
            isinstance(self.x, LazyRows) or isinstance(self.y, SparseRows)
        )
        most_bytes = DEVICE_BYTES if goes_whole else WHOLE_BYTES
        most_columns = most_bytes / (self.size * self.dtype.itemsize)
        return all(
            is_ready(matrix, self.dtype) or matrix.shape[1] <= most_columns
            for matrix in (self.x, self.y)
        )

    def converted_once(self) -> Self:
        """For many passes: with its rows ready for a program, if that is cheap."""
        if self.is_cheap_whole():
            self.x, self.y, _ = self.rows()
        return self

    def warn_of_unreachable_targets(self) -> None:
        """For an output from 0 to 1, which is what a bare size gives."""
        if isinstance(self.y, LazyRows):
            return
        some = self.y[:ROWS_TO_WARN_FROM]
        low, high = float(some.min()), float(some.max())
        if -np.inf < low < 0 or 1 < high < np.inf:
            warn(
                f"y runs from {low:g} to {high:g}, but the last layer only gives 0 to 1: "
                'to predict such values, end with Layer(size, "linear")'
            )

    def refuse_targets_outside(self, loss: Loss) -> None:
        """For a loss that has a least target."""
        y = self.y.matrix.values if isinstance(self.y, SparseRows) else self.y
        if loss.least_target == -np.inf or isinstance(y, LazyRows) or not y.size:
            return
        if (least := float(y.min())) < loss.least_target:
            raise DataError(
                f"a target is {least:g}, but the loss {loss.name} takes none below "
                f"{loss.least_target:g}: correct it, or choose another loss"
            )

    def refuse_not_finite(self) -> None:
        """Raise an error that points at the first NaN or infinity, if there is one."""
        refuse_not_finite(self.x, "x", self.dtype)
        refuse_not_finite(self.y, "y", self.dtype)


def checked_weights(weights: Array, rows: int) -> Array:
    """A copy in float64, with a finite number of 0 or more for each row."""
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has shape {weights.shape}: it needs ({rows},)")
    weights = as_numbers(weights, "sample_weight").astype(np.float64)
    refuse_not_finite(weights[:, None], "sample_weight", weights.dtype)
    if weights.min() < 0:
        raise DataError("sample_weight must have no negative weight")
    return weights


def row_weights(weights: Array, rows: int) -> Array:
    """Checked, and scaled to a mean of 1: a mean over rows is then the weighted mean."""
    weights = checked_weights(weights, rows)
    if weights.max() == 0:
        raise DataError("sample_weight cannot be all zero")
    weights /= weights.max()
    weights /= weights.mean()
    return weights


def blocks(plan: Plan, x: Any, kept_width: int = 0) -> Iterator[slice]:
    """Ranges of rows that are quick to run forward and, if `x` needs converting, small.

    The work may keep `kept_width` more numbers for each row.
    """
    width = stored_width(x)
    skipped_weights = max(0, plan.inputs - width) * plan.sizes[1]
    rows = max(1, int(CALL_FLOPS / (plan.weights_read - skipped_weights)))
    if not is_ready(x, plan.dtype):
        rows = min(rows, block_rows(width, plan.dtype))
    rows = min(rows, 16 * block_rows(width + kept_width + plan.sizes[-1], plan.dtype))
    return (slice(start, start + rows) for start in range(0, len(x), rows))
