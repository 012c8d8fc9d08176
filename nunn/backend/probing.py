"""Finds the operations that a backend lacks, so that it refuses only the networks that use them."""

from collections.abc import Collection
from typing import Any

import numpy as np

from nunn.backend.interface import ComputeBackend
from nunn.formulas import Formula
from nunn.formulas.formula import Instruction
from nunn.formulas.operations import arity


def lacking_operations(
    backend: ComputeBackend[Any], names: Collection[str], dtype: np.dtype[Any]
) -> dict[str, Exception]:
    """Each of them that `map` fails on, with its error. Usually one call shows that none does."""
    matrix = backend.allocate((1, 1), dtype)

    def failure(*tried: str) -> Exception | None:
        chained = (Instruction(name, (k,) * arity(name)) for k, name in enumerate(tried))
        try:
            backend.write(matrix, np.ones((1, 1), dtype))
            backend.map(Formula(1, (), tuple(chained), (len(tried),)), [matrix], [matrix])
            backend.read(matrix)
        except Exception as error:  # a missing key, a compiler's complaint or whatever it may be
            return error
        return None

    if not failure(*sorted(names)):
        return {}
    if broken := failure("add"):
        raise broken
    return {name: error for name in sorted(names) if (error := failure(name))}
