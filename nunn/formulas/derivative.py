"""Symbolic differentiation of traced values."""

import math
from typing import Any

from nunn.formulas.expression import (
    Expression,
    Value,
    apply,
    cos,
    exp,
    log,
    sigmoid,
    sign,
    sin,
    where,
)


def is_exactly(value: Value, whole: int) -> bool:
    """Floats are settings, and must not change a formula's structure by being 0.0 or 1.0."""
    return isinstance(value, int) and value == whole


def times(a: Value, b: Value) -> Value:
    """A product, without the factors of exactly 0 and 1 that the chain rule leaves."""
    if is_exactly(a, 0) or is_exactly(b, 0):
        return 0
    return b if is_exactly(a, 1) else a if is_exactly(b, 1) else a * b


def plus(a: Value, b: Value) -> Value:
    """A sum, without terms of exactly 0."""
    return b if is_exactly(a, 0) else a if is_exactly(b, 0) else a + b


def _minus(a: Value, b: Value) -> Value:
    return a if is_exactly(b, 0) else -b if is_exactly(a, 0) else a - b


def chain_rule(y: Expression, slopes: list[Value]) -> Any:
    """The slope of `y`, from the slopes of its operands."""
    rule: tuple[Any, ...] = (y.operation, *y.operands, *slopes)
    match rule:
        case "add", _, _, da, db:
            return plus(da, db)
        case "subtract", _, _, da, db:
            return _minus(da, db)
        case "multiply", a, b, da, db:
            return plus(times(da, b), times(a, db))
        case "divide", _, b, da, db:
            return _minus(da, times(y, db)) / b
        case "power", a, b, da, db:
            return plus(times(da, b * a ** (b - 1)), times(db, y * log(a)))
        case "maximum", a, b, da, db:
            return where(a > b, da, db)
        case "minimum", a, b, da, db:
            return where(a < b, da, db)
        case "negative", _, da:
            return -da
        case "absolute", a, da:
            return times(da, sign(a))
        case "sqrt", _, da:
            return da / (2 * y)
        case "exp", _, da:
            return times(da, y)
        case "expm1", a, da:
            return times(da, exp(a))
        case "log", a, da:
            return da / a
        case "log1p", a, da:
            return da / (1 + a)
        case "tanh", _, da:
            return times(da, 1 - y * y)
        case "sin", a, da:
            return times(da, cos(a))
        case "cos", a, da:
            return times(da, -sin(a))
        case "erf", a, da:
            return times(da, 2 / math.sqrt(math.pi) * exp(-(a * a)))
        case "sigmoid", _, da:
            return times(da, y * (1 - y))
        case "softplus", a, da:
            return times(da, sigmoid(a))
        case _:  # a selection: the side that is not taken may be NaN, so select again
            return apply(y.operation, *y.operands[:2], *slopes[2:])


def derivative(value: Value, variable: Value) -> Value:
    """The derivative of `value` by `variable`, which may be any traced part of it."""
    known: dict[int, Value] = {id(variable): 1}

    def slope(part: Value) -> Value:
        if not isinstance(part, Expression):
            return 0
        if id(part) not in known:
            slopes = [slope(operand) for operand in part.operands]
            constant = all(is_exactly(each, 0) for each in slopes)
            known[id(part)] = 0 if constant else chain_rule(part, slopes)
        return known[id(part)]

    return slope(value)
