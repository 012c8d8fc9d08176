"""The arrays and the formulas that a file of source code defines, and its template then uses."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formulas import Formula

ARITHMETIC = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
}
FUNCTIONS = ("sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos")  # in every language


class Dialect(NamedTuple):
    """How a language writes formulas in one type of number."""

    name: str  # of that type, or of a language that has only one
    operations: Mapping[str, str]  # with {0} for the first operand, and so on
    number: Callable[[float], str]


class Function(NamedTuple):
    """A formula as source code."""

    name: str
    dialect: str
    arguments: list[str]
    assignments: list[tuple[str, str]]  # a new variable, and its expression
    result: str
    unused: list[str]  # of the arguments


class Definitions:
    """Names each array and formula by its role. One that is used twice is defined once."""

    def __init__(self, prefix: str = "") -> None:
        self.arrays: dict[str, Array] = {}
        self.functions: list[Function] = []
        self.operations: set[str] = set()  # that the functions use
        self._prefix = prefix
        self._counts: Counter[str] = Counter()
        self._names: dict[Hashable, str] = {}

    @property
    def array_bytes(self) -> int:
        return sum(values.nbytes for values in self.arrays.values())

    def array(self, role: str, values: Array, dtype: str | None = None) -> str:
        """The name of the values. Unless told, whole numbers get the smallest type that fits."""
        if dtype is None and values.dtype.kind == "i":
            dtype = np.min_scalar_type(values.max()).name
        typed = as_type(values, dtype or values.dtype.name)
        key = typed.dtype, typed.shape, typed.tobytes()
        if key not in self._names:
            self._names[key] = self._new_name(role)
            self.arrays[self._names[key]] = typed
        return self._names[key]

    def formula(self, formula: Formula, dialect: Dialect) -> str:
        """The name of its function."""
        key = formula, dialect.name
        if key not in self._names:
            self._names[key] = self._new_name("formula")
            self.operations |= formula.operations
            self.functions.append(_function(self._names[key], formula, dialect))
        return self._names[key]

    def _new_name(self, role: str) -> str:
        self._counts[role] += 1
        return f"{self._prefix}{role}{self._counts[role]}"


def as_type(values: Array, dtype: str) -> Array:
    """Rounded to it, if it can hold them at all."""
    with np.errstate(over="ignore"):
        typed = values.astype(dtype)
    if np.isinf(typed).any():
        raise ConfigError(
            f"the model holds the number {np.nanmax(np.abs(values)):.3g}, which is too large for "
            f"{dtype}: export it with no precision, or train it on smaller units"
        )
    return typed


def _function(name: str, formula: Formula, dialect: Dialect) -> Function:
    arguments = [f"x{number}" for number in range(formula.inputs)]
    assignments: list[tuple[str, str]] = []

    def assign(operation: str, *operands: str) -> str:
        variable = f"v{len(assignments)}"
        assignments.append((variable, dialect.operations[operation].format(*operands)))
        return variable

    def operand(scalar: float) -> str:
        text = dialect.number(scalar)
        return f"({text})" if text.startswith("-") else text

    calls = {operation: partial(assign, operation) for operation, _ in formula.instructions}
    [result] = formula.evaluate(calls, [*arguments, *map(operand, formula.scalars)])
    used = {number for _, operands in formula.instructions for number in operands}
    unused = [name for k, name in enumerate(arguments) if k not in {*used, *formula.outputs}]
    return Function(name, dialect.name, arguments, assignments, result, unused)
