"""Numbers as a reader wants them, and the round ones that mark an axis."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from nunn.network.algebra import Array

MAX_STEPS = 5
PLAIN_SIZES = 1e-4, 1e9  # beyond these, an axis counts in a power of ten
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def in_digits(value: float, digits: int = 4) -> str:
    """With so many significant digits, but 1234567 whole and not as 1.235e+06."""
    text = f"{value:.{digits}g}"
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e15 else text


def showing_difference(first: float, second: float) -> tuple[str, str]:
    """`in_digits`, with enough of them to show two of the difference."""
    size = max(abs(first), abs(second))
    shared = int(math.log10(size / abs(first - second))) if first != second else 0
    digits = int(np.clip(shared + 2, 4, 17))
    return in_digits(first, digits), in_digits(second, digits)


def alike(values: Collection[float], digits: int = 3) -> list[str]:
    """All with the decimals that give the largest so many significant digits."""
    largest = max(map(abs, values), default=0) or 1
    decimals = max(0, digits - 1 - math.floor(math.log10(largest)))
    return [f"{value:z.{decimals}f}" if decimals < 10 else f"{value:.2g}" for value in values]


def _power_of_ten(exponent: int) -> str:
    return f"10{str(exponent).translate(_RAISED)}"


class Axis(NamedTuple):
    """It runs from its first tick to its last."""

    ticks: list[float]
    labels: list[str]
    unit: str = ""  # what the labels count in, if that is not 1
    is_logarithmic: bool = False

    def shares(self, values: Array) -> Array:
        """How far along it they lie, from 0 to 1."""
        ends = np.array([self.ticks[0], self.ticks[-1]])
        values = np.clip(np.nan_to_num(values), *ends)
        if self.is_logarithmic:
            values, ends = np.log10(values), np.log10(ends)
        return np.asarray((values - ends[0]) / np.ptp(ends))


def linear_axis(low: float, high: float, *, steps: int = MAX_STEPS, whole: bool = False) -> Axis:
    """In steps of 1, 2 or 5 times a power of ten, with the decimals that tell them apart."""
    if high - low <= 1e-12 * abs(high):
        margin = abs(high) / 10 or 1
        low, high = low - margin, high + margin
    least_step = max((high - low) / steps, whole)
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= least_step)
    ticks = [k * step for k in range(math.floor(low / step), math.ceil(high / step) + 1)]

    size = max(abs(low), abs(high))
    exponent = 0 if PLAIN_SIZES[0] <= size < PLAIN_SIZES[1] else math.floor(math.log10(size))
    decimals = max(0, exponent - math.floor(math.log10(step) + 1e-9))
    labels = [f"{tick / 10.0**exponent:z,.{decimals}f}" for tick in ticks]
    return Axis(ticks, labels, f"× {_power_of_ten(exponent)}" if exponent else "")


def logarithmic_axis(low: float, high: float) -> Axis:
    """In powers of ten."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    step = math.ceil((last - first) / MAX_STEPS)
    exponents = range(first, last + step, step)
    labels = [f"{10.0**k:,g}" if -3 <= k <= 5 else _power_of_ten(k) for k in exponents]
    return Axis([10.0**k for k in exponents], labels, is_logarithmic=True)
