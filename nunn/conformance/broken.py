"""Subtly broken backends. The kit proves that it can fail by catching every one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nunn.backend import DENSE_CHAIN, Array, ComputeBackend, Plan, Program, Reduction, Shape, Steps
from nunn.backend.default_program import DefaultProgram, Loaded
from nunn.formulas import Formula
from nunn.formulas.formula import Instruction

FAULTS = {
    "wrong last tile": "the last of a ragged number of columns repeats its neighbour",
    "ignored transpose": "a square factor is not transposed",
    "half precision": "the factors of a product are rounded to ten bits",
    "scale error": "products are 0.1% too large",
    "unwritten output": "the last element of a large product is left as it was",
    "modified input": "a sum clears an element of its input",
    "write past the end": "gather writes one element too many",
    "dropped short batch": "a last short batch makes no update",
    "stale step count": "every step of a call uses the first one's scalars",
    "aliasing read": "a later write shows in the result of an earlier read",
    "swallowed NaN": "maximum behaves like C's fmax",
    "float64 in float32": "formulas round their results to float32",
    "stale scalars": "a formula is cached with its first scalars",
    "scaled gradient": "only the program is wrong: its first layer's gradient is 0.1% too large",
    "ignored row weights": "training treats all rows alike",
    "repeated mask": "every step of a call drops the same units",
    "unclipped gradient": "the program says that it clips, and does not",
    "unscaled inputs": "the program says that it scales the inputs, and does not",
    "frozen gates": "an embedding's gates get no gradient",
    "nearest level": "a number below the first level is taken for that level",
}

# Where to look first, so that these do not wait for every earlier check to pass.
LIKELY_AREAS = {
    "scaled gradient": "gradients",
    **dict.fromkeys(["dropped short batch", "stale step count", "ignored row weights"], "training"),
    **dict.fromkeys(["repeated mask", "unclipped gradient", "unscaled inputs"], "stages"),
    **dict.fromkeys(["frozen gates", "nearest level"], "embedding"),
}


class Broken(ComputeBackend[Any]):
    """A working backend with one of `FAULTS` added."""

    compiles = DENSE_CHAIN | {"dropout", "input_scaling", "output_scaling", "clipping", "embedding"}

    def __init__(self, sound: ComputeBackend[Any], fault: str) -> None:
        super().__init__()
        self.sound = sound
        self.fault = fault
        self.dtypes = sound.dtypes
        self._views: dict[int, tuple[Any, Any, int]] = {}  # each view, its matrix and its end
        self._last_read: tuple[Any, Array] = (None, np.empty(0))
        self._formulas: dict[object, Formula] = {}

    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Any:
        return self.sound.allocate(shape, dtype)

    def view(self, matrix: Any, offset: int, shape: Shape) -> Any:
        view = self.sound.view(matrix, offset, shape)
        if self.fault == "write past the end":
            self._views[id(view)] = view, matrix, offset + shape[0] * shape[1]
        return view

    def write(self, matrix: Any, values: Array) -> None:
        self.sound.write(matrix, values)
        if self.fault == "aliasing read" and matrix is self._last_read[0]:
            self._last_read[1][...] = values

    def read(self, matrix: Any) -> Array:
        self._last_read = matrix, self.sound.read(matrix)
        return self._last_read[1]

    def matmul(
        self, a: Any, b: Any, out: Any, transpose_a: bool = False, transpose_b: bool = False
    ) -> None:
        sound = self.sound
        before = self.sound.read(out)
        if self.fault == "half precision":
            a, b = (sound.upload(_rounded(sound.read(factor))) for factor in (a, b))
        if self.fault == "ignored transpose" and len(set(sound.read(a).shape)) == 1:
            transpose_a = False
        sound.matmul(a, b, out, transpose_a, transpose_b)
        result = sound.read(out)
        if self.fault == "wrong last tile" and result.shape[1] > 64 and result.shape[1] % 16:
            result[:, -1] = result[:, -2]
        if self.fault == "scale error":
            result *= 1.001
        if self.fault == "unwritten output" and result.size > 1000:
            result[-1, -1] = before[-1, -1]
        sound.write(out, result)

    def map(self, formula: Formula, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if self.fault == "stale scalars":
            formula = self._formulas.setdefault(formula.structure, formula)
        if self.fault == "swallowed NaN":
            instructions = [
                Instruction("if_less", (*operands[::-1], *operands))
                if name == "maximum"
                else Instruction(name, operands)
                for name, operands in formula.instructions
            ]
            formula = formula._replace(instructions=tuple(instructions))
        self.sound.map(formula, inputs, outputs)
        for output in outputs if self.fault == "float64 in float32" else []:
            values = self.sound.read(output)
            with np.errstate(over="ignore"):
                self.sound.write(output, values.astype(np.float32).astype(values.dtype))

    def reduce(self, reduction: Reduction, matrix: Any, axis: int, out: Any) -> None:
        self.sound.reduce(reduction, matrix, axis, out)
        if self.fault == "modified input":
            self._clear(matrix, 0)

    def gather(self, matrix: Any, rows: Array, out: Any) -> None:
        self.sound.gather(matrix, rows, out)
        if id(out) in self._views:
            self._clear(*self._views[id(out)][1:])

    def compile(self, plan: Plan) -> Program:
        if self.fault == "unclipped gradient":
            plan = replace(plan, clipping=None)
        if self.fault == "unscaled inputs" and plan.input_scaling:
            plan = replace(plan, stages=plan.stages[1:])
        return _BrokenProgram(self, plan, self.fault)

    def _clear(self, matrix: Any, index: int) -> None:
        values = self.sound.read(matrix)
        values.flat[index : index + 1] = 0
        self.sound.write(matrix, values)


def _rounded(values: Array) -> Array:
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.round(fraction * 2048) / 2048, exponent))


class _BrokenProgram(DefaultProgram):
    backend: Broken
    first_step: int  # of the latest call

    def differentiate(self, data: Loaded, rows: Array, step: int | None) -> Any:
        if self.backend.fault == "repeated mask" and step is not None:
            step = self.first_step
        losses = super().differentiate(data, rows, step)
        if self.backend.fault == "scaled gradient":
            first = self.backend.view(
                self.gradient, 0, (1, self.plan.sizes[0] * self.plan.sizes[1])
            )
            self.backend.write(first, self.backend.read(first) * 1.001)
        if self.backend.fault == "frozen gates" and (embedding := self.plan.embedding):
            shape = 1, embedding.gate_count
            gates = self.backend.view(self.gradient, embedding.gates_offset, shape)
            self.backend.write(gates, np.zeros(shape, self.plan.dtype))
        return losses

    def predict(self, x: Array) -> Array:
        if self.backend.fault == "nearest level" and (embedding := self.plan.embedding):
            is_level = np.arange(x.shape[1]) >= x.shape[1] - len(embedding.levels)
            x = np.where(is_level, np.maximum(x, 0), x)
        return super().predict(x)

    def train(self, data: Any, order: Array, batch_size: int, steps: Steps) -> Array:
        fault = self.backend.fault
        self.first_step = steps.first
        if fault == "stale step count":
            steps = steps._replace(scalars=steps.scalars[[0] * len(steps.scalars)])
        if fault == "ignored row weights":
            data = data._replace(weights=None)
        if fault != "dropped short batch" or len(order) % batch_size == 0:
            return super().train(data, order, batch_size, steps)
        start = self.read()
        whole = len(order) // batch_size * batch_size
        losses = super().train(data, order, batch_size, steps)
        self.write(start)
        super().train(data, order[:whole], batch_size, steps)
        return losses
