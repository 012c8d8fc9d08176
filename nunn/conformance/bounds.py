"""Reference values that carry how far a correct backend may be from them.

Nothing here is tuned to a backend: each bound follows from the rounding of the operations.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.formulas import OPERATIONS, Formula

# Allowed rounding of one operation, in units of eps, with the reference's own included.
# The last two are what OpenCL promises for division and for its functions.
ARITHMETIC_ULPS, DIVISION_ULPS, FUNCTION_ULPS = 1, 3, 5
_ULPS = {
    **dict.fromkeys(["maximum", "minimum", "negative", "absolute"], 0),
    **dict.fromkeys(["add", "subtract", "multiply"], ARITHMETIC_ULPS),
    **dict.fromkeys(["divide", "sqrt"], DIVISION_ULPS),
    "erf": 16,  # OpenCL's promise again
}
LOST_IN_SQUARES = 1e-140  # the square of a smaller error would underflow in the reference itself


class Bounded(NamedTuple):
    """Values in float64. An infinite error marks a result that rounding could make anything."""

    value: Array
    error: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def transposed(self) -> "Bounded":
        return Bounded(self.value.T, self.error.T)


def exact(values: Any) -> Bounded:
    """Values with no error."""
    value = np.asarray(values, np.float64)
    return Bounded(value, np.zeros_like(value))


def distance(a: Array, b: Array) -> Array:
    """|a − b|, where NaN equals NaN and is infinitely far from all else."""
    apart = np.abs(a - b)
    if not (is_nan := np.isnan(apart)).any():
        return np.asarray(apart)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.where(is_nan, np.inf, apart))


def _ends(operand: Bounded) -> list[Array]:
    """Of its range. An exact one has only one."""
    value, error = operand
    return [value - error, value + error] if error.any() else [value]


class Arithmetic:
    """Operations on bounded values, for a backend that computes in `dtype`."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        info = np.finfo(dtype)
        self.dtype = dtype
        self.eps = float(info.eps)
        self.largest = float(info.max)
        self.flushed = 4 * float(info.smallest_normal)  # results this small may become zero

    def _overflowed(self, value: Array) -> Array:
        is_too_large = np.abs(value) > self.largest
        return np.where(is_too_large, value * np.inf, value) if is_too_large.any() else value

    @np.errstate(all="ignore")
    def operate(self, name: str, *operands: Bounded) -> Bounded:
        """One operation. Its error is the worst over the corners of its operands' ranges."""
        function = OPERATIONS[name]
        if name.startswith("if_"):
            a, b, then, otherwise = operands
            value = function(*(operand.value for operand in operands))
            error = function(a.value, b.value, then.error, otherwise.error)
            doubt = a.error + b.error
            unsure = (doubt > 0) & (distance(a.value, b.value) <= doubt)
            either = distance(then.value, otherwise.value) + then.error + otherwise.error
            return Bounded(value, np.where(unsure, either, error))
        ulps = _ULPS.get(name, FUNCTION_ULPS) * self.eps
        value = self._overflowed(function(*(operand.value for operand in operands)))
        error = np.zeros_like(value)
        for corner in product(*map(_ends, operands)):
            error = np.maximum(error, distance(self._overflowed(function(*corner)), value))
        if name in ("sin", "cos"):  # their worst may lie between the corners
            error = np.minimum(operands[0].error, 2)
        size = np.where(np.isfinite(value), np.abs(value) + error, 0)
        error += np.where(np.isfinite(value), ulps * size + self.flushed, 0) if ulps else 0
        unknown = size * (1 + ulps) > self.largest
        for operand in operands:
            unknown = unknown | np.isinf(operand.error)
        if name == "divide":
            unknown = unknown | (np.abs(operands[1].value) <= operands[1].error)
        return Bounded(value, np.where(unknown, np.inf, error))

    def map(self, formula: Formula, inputs: Sequence[Bounded]) -> list[Bounded]:
        """A formula, with its scalars rounded as a backend receives them."""
        scalars = [exact(self.dtype.type(scalar)) for scalar in formula.scalars]
        fusing = _Fusing(self)
        operations = {name: partial(fusing.operate, name) for name in OPERATIONS}
        shape = np.broadcast_shapes(*(each.value.shape for each in inputs))
        results = formula.evaluate(operations, [*inputs, *scalars])
        return [Bounded(*(np.broadcast_to(part, shape) for part in result)) for result in results]

    def worst_product(self, a: Array, b: Array) -> Bounded:
        """A product of exact factors: any order of k sums is within k·eps·(|A| |B|)."""
        a, b = a.astype(np.float64), b.astype(np.float64)
        size = np.abs(a) @ np.abs(b)
        return Bounded(a @ b, len(b) * (self.eps * size + self.flushed))

    def product(self, a: Bounded, b: Bounded) -> Bounded:
        """A product inside a network. Errors add as squares, since worst cases would compound,
        layer on layer, until any answer passed."""
        value, worst = self.worst_product(a.value, b.value)
        carried = a.error**2 @ (np.abs(b.value) + b.error) ** 2 + a.value**2 @ b.error**2
        return Bounded(value, np.sqrt(carried) + LOST_IN_SQUARES + worst / len(b.value) ** 0.5)

    def sums(self, add_up: Callable[[Array], Array], terms: Bounded) -> Bounded:
        """Sums of some terms each, bounded as a product's are. A sum of none is exactly zero."""
        counts = add_up(np.ones(terms.shape))
        rounding = counts**0.5 * (self.eps * add_up(np.abs(terms.value)) + self.flushed)
        # A term may come several times, with the same error in each.
        return Bounded(add_up(terms.value), add_up(terms.error) + rounding)


class _Fusing:
    """A compiler may fuse a product with the sum that it enters, and then it does not overflow.
    A function such as exp may end in a product too."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._overflows: dict[int, Array] = {}  # of each result, by its id

    def operate(self, name: str, *operands: Bounded) -> Bounded:
        result = self._arithmetic.operate(name, *operands)
        masks = [self._overflows[id(each)] for each in operands if id(each) in self._overflows]
        if name in ("multiply", "divide"):
            a, b = (np.isfinite(operand.value) for operand in operands)
            self._overflows[id(result)] = a & b & np.isinf(result.value)
        elif name in ("exp", "expm1"):
            self._overflows[id(result)] = np.isinf(result.value)
        elif name == "negative" and masks:
            self._overflows[id(result)] = masks[0]
        elif name in ("add", "subtract"):
            for overflowed in masks:
                result = Bounded(result.value, np.where(overflowed, np.inf, result.error))
        return result
