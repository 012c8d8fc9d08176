"""Checked examples, handed to a program whole or a block at a time."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from nunn.backend import Array, Plan, Rows
from nunn.errors import DataError
from nunn.examples.arrays import (
    Adopt,
    LazyRows,
    as_array,
    as_inputs,
    as_matrix,
    as_numbers,
    block_rows,
    convert,
    is_ready,
    refuse_not_finite,
)
from nunn.examples.labels import Label, OneHot, class_numbers, is_text, learn_classes

WHOLE_BYTES = 16 << 20  # a matrix up to this size is converted once, not in every epoch
CALL_FLOPS = 4e9  # one call into a backend stays this short, so that Ctrl-C gets through


class Dataset:
    """Inputs, targets and row weights. The user's arrays are never changed."""

    def __init__(
        self,
        examples: tuple[object, object, object],
        plan: Plan,
        adopt: Adopt,
        *,
        classes: tuple[Label, ...] | None,
        classifier: bool,
    ) -> None:
        x, y, weights = examples
        self.plan, self.classes = plan, classes
        self.x = as_inputs(x, plan.sizes[0], adopt)
        self.size = len(self.x)
        self.y = self._targets(as_array(y, "y", adopt), classifier)
        if len(self.y) != self.size:
            raise DataError(
                f"x has {self.size} rows but y has {len(self.y)}: give one target a row"
            )
        self.weights = None
        if weights is not None:
            self.weights = convert(
                row_weights(as_array(weights, "sample_weight", adopt), self.size), plan.dtype
            )

    def _targets(self, y: Array, classifier: bool) -> Array | LazyRows:
        outputs = self.plan.sizes[-1]
        if classifier and y.size == self.size and y.shape[1:] in [(), (1,)]:
            labels = y.reshape(-1)
            if self.classes is None and is_text(labels):
                self.classes = learn_classes(labels, outputs)
            if self.classes is not None or outputs > 1:
                numeric = labels if self.classes else as_numbers(labels, "y")
                return OneHot(class_numbers(numeric, self.classes, outputs), outputs)
        if y.ndim == 1 and len(y) == self.size > 1 and outputs > 1:
            raise DataError(
                f"y has one number a row, but the network has {outputs} outputs: give it the shape "
                f"(rows, {outputs}), or end with softmax or sigmoid to train on class labels"
            )
        return as_matrix(as_numbers(y, "y"), "y", outputs, "outputs")

    def rows(self, which: slice | Array | None = None) -> Rows:
        """Some rows or all, ready for a program."""
        dtype, weights, x, y = self.plan.dtype, self.weights, self.x, self.y
        if which is None:
            if type(x) is np.ndarray and type(y) is np.ndarray:
                return Rows(convert(x, dtype), convert(y, dtype), weights)
            which = slice(None)
        picked = None if weights is None else weights[which]
        return Rows(convert(x[which], dtype), convert(y[which], dtype), picked)

    def is_cheap_whole(self) -> bool:
        """Whether `rows()` needs no large copy, and holds for every epoch."""
        dtype = self.plan.dtype
        return not getattr(self.x, "varies", False) and all(
            is_ready(matrix, dtype) or self.size * matrix.shape[1] * dtype.itemsize <= WHOLE_BYTES
            for matrix in (self.x, self.y)
        )

    def warn_of_unreachable_targets(self) -> None:
        """For an output from 0 to 1, which is what a bare size gives."""
        if isinstance(self.y, LazyRows):
            return
        low, high = float(self.y[:1000].min()), float(self.y[:1000].max())
        if -np.inf < low < 0 or 1 < high < np.inf:
            warnings.warn(
                f"y runs from {low:g} to {high:g}, but the last layer only gives 0 to 1: "
                'to predict such values, end with Layer(size, "linear")',
                stacklevel=3,
            )

    def refuse_not_finite(self, prefix: str = "") -> None:
        """Raise an error that points at the first NaN or infinity, if there is one."""
        refuse_not_finite(self.x, f"{prefix}x", self.plan.dtype)
        refuse_not_finite(self.y, f"{prefix}y", self.plan.dtype)


def row_weights(weights: Array, rows: int) -> Array:
    """Checked, and scaled to a mean of 1: a mean over rows is then the weighted mean."""
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has shape {weights.shape}: it needs ({rows},)")
    weights = as_numbers(weights, "sample_weight").astype(np.float64)
    refuse_not_finite(weights[:, None], "sample_weight", weights.dtype)
    if weights.min() < 0 or weights.max() == 0:
        raise DataError("sample_weight must have no negative weight, and cannot be all zero")
    weights /= weights.max()
    weights /= weights.mean()
    return weights


def blocks(plan: Plan, x: Any) -> Iterator[slice]:
    """Ranges of rows that are quick to run forward and, if `x` needs converting, small."""
    rows = max(1, int(CALL_FLOPS / plan.parameter_count))
    if not is_ready(x, plan.dtype):
        rows = min(rows, block_rows(plan.sizes[0], plan.dtype))
    rows = min(rows, 16 * block_rows(plan.sizes[0] + plan.sizes[-1], plan.dtype))
    return (slice(start, start + rows) for start in range(0, len(x), rows))
