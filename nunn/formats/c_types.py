"""How C writes numbers, formulas and constant arrays."""

from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.formats.definitions import ARITHMETIC, FUNCTIONS, Dialect

NUMBERS_PER_LINE = 8

_FUNCTIONS = {**{name: name for name in FUNCTIONS}, "erf": "erf", "absolute": "fabs"}
LACKING_ON_AVR = ("log1p", "expm1", "erf")
# Unlike fmax and fmin, these give NaN if either side is.
_CHOICES = {
    "maximum": "{0} < {1} || isnan({1}) ? {1} : {0}",
    "minimum": "{0} > {1} || isnan({1}) ? {1} : {0}",
    "if_less": "{0} < {1} ? {2} : {3}",
    "if_less_equal": "{0} <= {1} ? {2} : {3}",
    "if_equal": "{0} <= {1} && {0} >= {1} ? {2} : {3}",
}


def _digits(value: Any) -> str:
    """The fewest digits that give the number back, whatever NumPy's print options are."""
    if value == 0 or 1e-4 <= abs(value) < 1e16:
        return np.format_float_positional(value, trim="0")
    return np.format_float_scientific(value, trim="-")


class Real(NamedTuple):
    """One of C's floating types."""

    name: str
    dtype: str
    suffix: str  # of its literals, and of its functions in math.h
    prefix: str = ""  # of the header's macros

    def __str__(self) -> str:
        return self.name

    def number(self, value: float) -> str:
        """A bound beyond its range becomes its largest number."""
        if np.isnan(value):
            return f"({self})NAN"
        largest = float(np.finfo(self.dtype).max)
        return _digits(np.dtype(self.dtype).type(min(max(value, -largest), largest))) + self.suffix

    @property
    def dialect(self) -> Dialect:
        calls = {name: f"{own}{self.suffix}({{0}})" for name, own in _FUNCTIONS.items()}
        for name in LACKING_ON_AVR:
            calls[name] = f"{self.prefix}_MATH({name}{self.suffix})({{0}})"
        calls["remainder"] = f"fmod{self.suffix}({{0}}, {{1}})"
        return Dialect(self.name, ARITHMETIC | _CHOICES | calls, self.number)


REALS = {"float32": Real("float", "float32", "f"), "float64": Real("double", "float64", "")}


def type_of(values: Array) -> str:
    """The C type of an array's elements."""
    return str(REALS.get(values.dtype.name, f"{values.dtype.name}_t"))


def lines_of(values: Array) -> str:
    """The initializer of an array."""
    real = REALS.get(values.dtype.name)
    texts = [f"{_digits(v)}{real.suffix}," if real else f"{v}," for v in values.flat]
    starts = range(0, len(texts), NUMBERS_PER_LINE)
    return "\n".join("".join(texts[start : start + NUMBERS_PER_LINE]) for start in starts)


def read_constant(name: str, kind: object, element: str) -> str:
    """An expression for an element of a constant array, which may lie in flash memory."""
    return f"{name.upper()}_READ({kind}, {element})"
