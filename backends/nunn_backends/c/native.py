"""The extension, and the memory and formulas that are handed to it."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any

import numpy as np

from nunn.backend import Array, Declined
from nunn.formulas import Formula
from nunn_backends.c.compiled_formulas import OPERATION_NUMBERS

_extension = import_module("nunn_backends.c._native")
ffi: Any = _extension.ffi
lib: Any = _extension.lib

_COMPILED = {
    structure: number
    for number, structure in enumerate(ffi.string(lib.nunn_structures).decode().splitlines())
}

Overwrites = Callable[[int], Iterable[int]]
"""For an output's number, the inputs whose memory it may share."""


def aligned(count: int, dtype: Any) -> Array:
    """Zeros that start on a cache line."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -int(memory.ctypes.data) % 64
    return np.frombuffer(memory, dtype, count, start)


def _assemble(formula: Formula, overwrites: Overwrites) -> tuple[list[Any], list[int], int]:
    """The interpreter's instructions, where the results end up, and the number of registers."""
    inputs, outputs = formula.inputs, list(formula.outputs)
    first = inputs + len(formula.scalars)
    steps = list(formula.instructions)
    for k, number in enumerate(outputs):
        if number < inputs:  # copy it, in case another output overwrites that input
            outputs[k] = first + len(steps)
            steps.append(("maximum", (number, number)))  # type: ignore[arg-type]
    last_use = {number: time for time, (_, operands) in enumerate(steps) for number in operands}
    last_use |= dict.fromkeys(outputs, len(steps))
    first_register = first + len(outputs)
    homes = [*range(inputs), *range(inputs + len(outputs), first_register)]
    code = []
    free = list(reversed(range(first_register, first_register + lib.MAX_REGISTERS)))
    for time, (operation, operands) in enumerate(steps):
        free += {homes[n] for n in operands if n >= first and last_use[n] == time}
        place = outputs.index(first + time) if first + time in outputs else None
        if place is not None and all(last_use.get(n, 0) <= time for n in overwrites(place)):
            homes.append(inputs + place)
        elif free:
            homes.append(free.pop())
        else:
            raise Declined(f"a formula holds more than {lib.MAX_REGISTERS} values at once")
        code.append((OPERATION_NUMBERS[operation], homes[-1], [homes[n] for n in operands]))
    registers = max([first_register - 1, *homes]) + 1 - first_register
    return code, [homes[number] for number in outputs], registers


class Formulas:
    """An array of C formulas, with the memory that they point to."""

    def __init__(
        self, formulas: list[Formula], dtype: np.dtype[Any], overwrites: Overwrites | None = None
    ) -> None:
        """Without `overwrites`, any output may be any input."""
        self._overwrites = overwrites
        self._kept: list[Any] = []
        described = [self._describe(formula, dtype) for formula in formulas]
        self.interpreted = sum(fields[0] < 0 for fields in described)
        self.pointer = ffi.new("Formula[]", described)

    def _describe(self, formula: Formula, dtype: np.dtype[Any]) -> tuple[Any, ...]:
        inputs = formula.inputs
        scalars = len(formula.scalars)
        outputs = len(formula.outputs)
        if max(inputs, outputs) > lib.MAX_ARRAYS or scalars > lib.MAX_SCALARS:
            raise Declined(
                f"a formula has over {lib.MAX_ARRAYS} inputs or {lib.MAX_SCALARS} scalars"
            )
        code, results, registers = _assemble(formula, self._overwrites or (lambda _: range(inputs)))
        with np.errstate(over="ignore"):
            values = np.array(formula.scalars, dtype)
        memory = ffi.new("Instruction[]", code), ffi.new("int[]", results), ffi.from_buffer(values)
        self._kept.append(memory)
        builtin = _COMPILED.get(repr(formula.structure), -1)
        return builtin, inputs, scalars, len(code), outputs, registers, *memory
