"""The operations that a backend must offer, defined by what NumPy does."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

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
}

# A table's encoding also uses these. It runs on the host and in exports, never on a backend,
# and these are never differentiated.
HOST_OPERATIONS: Mapping[str, Callable[..., Any]] = {
    **OPERATIONS,
    "sin": np.sin,
    "cos": np.cos,
    "remainder": np.fmod,
}


def arity(operation: str) -> int:
    """How many operands an operation takes."""
    function = OPERATIONS[operation]
    return function.nin if isinstance(function, np.ufunc) else 4
