"""The formulas that turn a column's value into features. Each is written here and nowhere else:
prediction, slopes and every export evaluate or render them."""

from collections.abc import Callable
from inspect import signature
from math import pi
from typing import NamedTuple

from nunn.formulas import Formula, Value, cos, maximum, minimum, sin, sqrt, trace, where
from nunn.formulas.derivative import derivative
from nunn.formulas.expression import apply
from nunn.network.lookups import ramp
from nunn.tables.parsing.levels import UNSEEN

MAX_SCALED = 1e100  # so that no product with it overflows


class Encoding(NamedTuple):
    """A function of a cell's numbers and then of its settings, and that function traced."""

    function: Callable[..., Value]
    formula: Formula
    reads_scaled: bool  # and not the value itself, which is NaN for a missing value

    def slope(self) -> Formula:
        """The formula of its derivative by the first number."""
        return trace(lambda x, *rest: derivative(self.function(x, *rest), x), self.formula.inputs)


def _traced(function: Callable[..., Value], *, reads_scaled: bool) -> Encoding:
    inputs = len(signature(function).parameters)
    return Encoding(function, trace(function, inputs), reads_scaled)


def derived_encoding(derive: Callable[..., Value], parts: int) -> Encoding:
    """A feature that is derived from a cell's numbers, and then scaled and clipped as they are.

    Its settings are the centre, the scale and the limit. It is 0 where it is not defined.
    """

    def feature(*inputs: Value) -> Value:
        center, scale, limit = inputs[parts:]
        value = derive(*inputs[:parts])
        is_finite = value - value == 0
        scaled = _scaled(where(is_finite, value, center), center, scale)
        return _zero_if_missing(inputs[0], _smooth_clip(scaled, limit))

    return Encoding(feature, trace(feature, parts + 3), reads_scaled=False)


def _zero_if_missing(value: Value, feature: Value) -> Value:
    return where(value == value, feature, 0)


def _scaled(value: Value, center: Value, scale: Value) -> Value:
    """Centred and scaled, with a missing value at the centre."""
    scaled = minimum(maximum((value - center) / scale, -MAX_SCALED), MAX_SCALED)
    return _zero_if_missing(value, scaled)


def _smooth_clip(scaled: Value, limit: Value) -> Value:
    """RealMLP's smooth clip to ±limit. The first line only keeps the square from overflowing."""
    x = minimum(maximum(scaled, -1e15), 1e15)
    return x / sqrt(1 + (x / limit) ** 2)


def _quantile_step(scaled: Value, low: Value, width: Value) -> Value:
    """The sum of these steps is the value's quantile, which is k at knot number k."""
    return ramp(scaled, low, width) + 0.5


def _angle(value: Value, period: Value) -> Value:
    return apply("remainder", value, period) * (2 * pi / period)


def _sine(value: Value, period: Value) -> Value:
    return _zero_if_missing(value, sin(_angle(value, period)))


def _cosine(value: Value, period: Value) -> Value:
    return _zero_if_missing(value, cos(_angle(value, period)))


def _one_hot(value: Value, number: Value) -> Value:
    return where(value == number, 1, 0)


def _level_number(value: Value) -> Value:
    """The level's number. A missing value is treated as an unseen level."""
    return where(value == value, value, UNSEEN)


def _bag_id(value: Value, scale: Value) -> Value:
    """The bag rounds it, and so takes the whole part of the product. A missing value is no id."""
    return _level_number(value) * scale - 0.5


def _missing_indicator(value: Value) -> Value:
    return where(value == value, 0, 1)


SCALED = _traced(_scaled, reads_scaled=False)
SMOOTH_CLIP = _traced(_smooth_clip, reads_scaled=True)
RAMP = _traced(ramp, reads_scaled=True)
QUANTILE = _traced(_quantile_step, reads_scaled=True)
SINE = _traced(_sine, reads_scaled=False)
COSINE = _traced(_cosine, reads_scaled=False)
ONE_HOT = _traced(_one_hot, reads_scaled=False)
LEVEL_NUMBER = _traced(_level_number, reads_scaled=False)
BAG_ID = _traced(_bag_id, reads_scaled=False)
MISSING_INDICATOR = _traced(_missing_indicator, reads_scaled=False)
