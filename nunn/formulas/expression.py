"""Traced values. Arithmetic on them records an expression; on plain numbers it just computes."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from nunn.errors import FormulaError
from nunn.formulas.operations import HOST_OPERATIONS

_USE_WHERE = (
    "a formula cannot branch on a traced value with if, and, or, max() or min(): "
    "use where(condition, then, otherwise), maximum or minimum from nunn.formulas"
)


def _binary(operation: str, *, swapped: bool = False) -> Callable[[Expression, Value], Expression]:
    def record(self: Expression, other: Value) -> Expression:
        return Expression(operation, *((other, self) if swapped else (self, other)))

    return record


def _comparison(
    operation: str, *, swapped: bool = False
) -> Callable[[Expression, Value], Condition]:
    def record(self: Expression, other: Value) -> Condition:
        left, right = (other, self) if swapped else (self, other)
        return Condition(lambda yes, no: Expression(operation, left, right, yes, no))

    return record


class Expression:
    """An operation on other values or, with no operands, a named variable."""

    __array_ufunc__ = None  # so that NumPy scalars defer to the operators below
    __hash__ = object.__hash__

    def __init__(self, operation: str, *operands: Value) -> None:
        self.operation = operation
        self.operands = tuple(map(as_value, operands))

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swapped=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", swapped=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swapped=True)
    __lt__, __gt__ = _comparison("if_less"), _comparison("if_less", swapped=True)
    __le__, __ge__ = _comparison("if_less_equal"), _comparison("if_less_equal", swapped=True)

    def __eq__(self, other: Any) -> Condition:  # type: ignore[override]
        return _comparison("if_equal")(self, other)

    def __ne__(self, other: Any) -> Condition:  # type: ignore[override]
        return ~_comparison("if_equal")(self, other)

    def __neg__(self) -> Expression:
        return Expression("negative", self)

    def __abs__(self) -> Expression:
        return Expression("absolute", self)

    def __pow__(self, exponent: Value) -> Value:
        if isinstance(exponent, Expression) or exponent % 1:
            return Expression("power", self, exponent)
        # Whole powers are products, so that they hold for a negative base too.
        if exponent < 0:
            return 1 / self**-exponent
        if exponent < 2:
            return self if exponent else 1
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __rpow__(self, base: float) -> Expression:
        return Expression("power", base, self)

    def __bool__(self) -> NoReturn:
        raise FormulaError(_USE_WHERE)

    def __float__(self) -> NoReturn:
        raise FormulaError("a traced value is not a number yet: use nunn.formulas, not math")


Value: TypeAlias = Expression | float


class Condition:
    """A comparison of traced values, for `where`. Combine them with `&`, `|` and `~`."""

    def __init__(self, select: Callable[[Value, Value], Value]) -> None:
        self.select = select

    def __and__(self, other: Condition) -> Condition:
        return Condition(lambda yes, no: self.select(where(other, yes, no), no))

    def __or__(self, other: Condition) -> Condition:
        return Condition(lambda yes, no: self.select(yes, where(other, yes, no)))

    def __invert__(self) -> Condition:
        return Condition(lambda yes, no: self.select(no, yes))

    def __bool__(self) -> NoReturn:
        raise FormulaError(_USE_WHERE)


def as_value(value: object) -> Value:
    """Check that a formula produced a number or a traced value."""
    if isinstance(value, Expression | int):
        return value
    if isinstance(value, Real):
        return float(value)
    hint = ": use where(condition, 1, 0)" if isinstance(value, Condition) else ""
    raise FormulaError(f"a formula must compute numbers, not {type(value).__name__}{hint}")


def apply(operation: str, *operands: Value) -> Value:
    """Record an operation, or compute it if every operand is a plain number."""
    if any(isinstance(operand, Expression) for operand in operands):
        return Expression(operation, *operands)
    if operation in COMPOSITES:
        return COMPOSITES[operation](*operands)
    with np.errstate(all="ignore"):
        return float(HOST_OPERATIONS[operation](*operands))


def where(condition: Condition | bool, then: Value, otherwise: Value) -> Value:
    """Select a side. Both are computed, but the other one never affects value or gradient."""
    if isinstance(condition, Condition):
        return condition.select(then, otherwise)
    return then if condition else otherwise


def sign(x: Value) -> Value:
    """-1, 0 or 1."""
    return where(x > 0, 1, where(x < 0, -1, 0))


def _function(operation: str) -> Callable[..., Value]:
    return lambda *operands: apply(operation, *operands)


absolute = _function("absolute")
maximum, minimum = _function("maximum"), _function("minimum")
exp, expm1 = _function("exp"), _function("expm1")
log, log1p = _function("log"), _function("log1p")
sqrt, tanh = _function("sqrt"), _function("tanh")
sin, cos, erf = _function("sin"), _function("cos"), _function("erf")
sigmoid, softplus = _function("sigmoid"), _function("softplus")

# These stay whole until they are differentiated, since the chain rule through their parts would
# overflow or miss at zero. Backends see only the parts.
COMPOSITES: dict[str, Callable[..., Value]] = {
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "softplus": lambda x: maximum(x, 0) + log1p(exp(-absolute(x))),
    "power": lambda base, exponent: exp(exponent * log(base)),
}
