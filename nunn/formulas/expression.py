"""Traced values. Arithmetic on them records an expression; on plain numbers it just computes."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from nunn.errors import FormulaError
from nunn.formulas.operations import HOST_OPERATIONS

_USE_WHERE = (
    "a formula cannot branch on a traced value with if, and, or, max() or min(): "
    "use where(condition, then, otherwise), maximum or minimum from nunn.formulas"
)
_MATRIX_MEMBERS = {"T", "shape", "sum", "mean", "max", "min", "dot", "reshape"}


def _record(operation: str, *operands: Value) -> Expression:
    """The result is a matrix if an operand is one."""
    kinds = (type(each) for each in operands if isinstance(each, Expression))
    return next((kind for kind in kinds if kind is not Expression), Expression)(
        operation, *operands
    )


def _binary(operation: str, *, swapped: bool = False) -> Callable[[Expression, Value], Expression]:
    def record(self: Expression, other: Value) -> Expression:
        return _record(operation, *((other, self) if swapped else (self, other)))

    return record


def _comparison(
    operation: str, *, swapped: bool = False
) -> Callable[[Expression, Value], Condition]:
    def record(self: Expression, other: Value) -> Condition:
        left, right = (other, self) if swapped else (self, other)
        return Condition(lambda yes, no: _record(operation, left, right, yes, no))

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
        return _record("negative", self)

    def __abs__(self) -> Expression:
        return _record("absolute", self)

    def __pow__(self, exponent: Value) -> Value:
        if isinstance(exponent, Expression) or exponent % 1:
            return _record("power", self, exponent)
        # Whole powers are products, so that they hold for a negative base too.
        if exponent < 0:
            return 1 / self**-exponent
        if exponent < 2:
            return self if exponent else 1
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __rpow__(self, base: float) -> Expression:
        return _record("power", base, self)

    def __bool__(self) -> NoReturn:
        raise FormulaError(_USE_WHERE)

    def __float__(self) -> NoReturn:
        raise FormulaError("a traced value is not a number yet: use nunn.formulas, not math")

    def __array_function__(self, function: Callable[..., Any], *_: Any) -> NoReturn:
        self.refuse(f"np.{function.__name__}")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self.refuse("a NumPy array")

    def __matmul__(self, other: Any) -> Any:
        self.refuse("@")

    def __getitem__(self, index: Any) -> Any:
        self.refuse("an index")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in _MATRIX_MEMBERS:
                self.refuse(f".{name}")
            raise AttributeError(f"a traced value has no attribute '{name}'")

    def refuse(self, what: str) -> NoReturn:
        """Raise the error for something that only an array can do."""
        raise FormulaError(
            f"an elementwise formula sees one number at a time, so it cannot use {what}. For a "
            "whole row or matrix, write a nunn.RowLoss, a nunn.Stage or an optimizer's "
            "update_matrix"
        )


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
        return _record(operation, *operands)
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
