"""The operations that a backend must offer, defined by what NumPy does."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

ERF = np.frompyfunc(math.erf, 1, 1)  # NumPy has none. This one gives objects.


def _erf(x: Any) -> Any:
    return np.asarray(ERF(x), np.result_type(x, 1.0))


OPERATIONS: Mapping[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,  # NaN if either side is, unlike C's fmax
    "minimum": np.minimum,
    "negative": np.negative,
    "absolute": np.absolute,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "if_less": lambda a, b, then, otherwise: np.where(a < b, then, otherwise),
    "if_less_equal": lambda a, b, then, otherwise: np.where(a <= b, then, otherwise),
    "if_equal": lambda a, b, then, otherwise: np.where(a == b, then, otherwise),
    "sin": np.sin,
    "cos": np.cos,
    "erf": _erf,
}
OPTIONAL_OPERATIONS = frozenset({"sin", "cos", "erf"})
"""A backend conforms without these, and a program gets them only if it asks."""

# A table's encoding also takes remainders, which a backend meets only in a routine.
HOST_OPERATIONS: Mapping[str, Callable[..., Any]] = {**OPERATIONS, "remainder": np.fmod}


def arity(operation: str) -> int:
    """How many operands an operation takes."""
    return 4 if operation.startswith("if_") else int(getattr(HOST_OPERATIONS[operation], "nin", 1))
