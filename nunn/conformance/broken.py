"""Subtly broken backends. The kit proves that it can fail by catching every one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import (
    DENSE_CHAIN,
    Array,
    ComputeBackend,
    Declined,
    Plan,
    Predictor,
    Program,
    Reduction,
    Routine,
    Shape,
)
from nunn.conformance.broken_program import REPLAY_FAULTS, BrokenProgram, SharedPredictor
from nunn.formulas import Formula
from nunn.formulas.formula import Instruction
from nunn.network.softmax import SHIFT_AND_EXP

REPLAY_NEEDS = {"stage rms_norm", "stage layer_norm", "stage every_call", "update of a matrix"}


class Fault(NamedTuple):
    """`area` is where to look first, so that it need not wait for every earlier check to pass."""

    area: str
    description: str


FAULTS = {
    "wrong last tile": Fault("exact", "the last of a ragged number of columns is its neighbour"),
    "ignored transpose": Fault("exact", "a square factor is not transposed"),
    "half precision": Fault("products", "the factors of a product are rounded to ten bits"),
    "scale error": Fault("exact", "products are 0.1% too large"),
    "unwritten output": Fault("exact", "the last element of a large product is left as it was"),
    "modified input": Fault("memory", "a sum clears an element of its input"),
    "write past the end": Fault("memory", "gather writes one element too many"),
    "aliasing read": Fault("transfers", "a later write shows in the result of an earlier read"),
    "swallowed NaN": Fault("formulas", "maximum behaves like C's fmax"),
    "float64 in float32": Fault("formulas", "formulas round their results to float32"),
    "stale scalars": Fault("array sequences", "a formula is cached with its first scalars"),
    "stale row numbers": Fault("array sequences", "gather knows its row numbers by their address"),
    "float row numbers": Fault("tall data", "gather holds its row numbers in float32"),
    "dropped short batch": Fault("training", "a last short batch makes no update"),
    "stale step count": Fault("training", "every step of a call uses the first one's scalars"),
    "scaled gradient": Fault("gradients", "the first layer's gradient is 0.1% too large"),
    "ignored row weights": Fault("training", "training treats all rows alike"),
    "repeated mask": Fault("stages", "every step of a call drops the same units"),
    "unclipped gradient": Fault("stages", "the program says that it clips, and does not"),
    "unscaled inputs": Fault("stages", "the program says that it scales the inputs, and does not"),
    "frozen gates": Fault("embedding", "an embedding's gates get no gradient"),
    "nearest level": Fault("embedding", "a number below the first level is taken for that level"),
    "eager tables": Fault("embedding bag", "momentum moves the rows that a batch does not use"),
    "short bags": Fault("embedding bag", "a bag's ids after the first 32 are not read"),
    "stale weights": Fault("program sequences", "predict_row does not see what training changed"),
    "latest data": Fault("program sequences", "it trains on whichever data was loaded last"),
    "shared settings": Fault("program sequences", "programs of one structure share a loss"),
    "reused result": Fault("program sequences", "predict overwrites its last result"),
    "unshifted softmax": Fault("large values", "softmax does not subtract the largest logit"),
    "16-bit row numbers": Fault("tall data", "train cuts its row numbers to 16 bits"),
    "short table of steps": Fault("long calls", "a call's scalars repeat after 256 steps"),
    "8-bit levels": Fault("embedding", "a level's number is held in 8 bits"),
    "cut sparse rows": Fault("sparse rows", "only the first 1,024 entries of a row are read"),
    "shared scratch": Fault("threads", "all threads compute their products in the same memory"),
    "shared predictor": Fault("routines", "a predictor has one list of numbers for all threads"),
    "two-pass sum": Fault("thresholds", "a row of 2,049 to 4,096 numbers loses its last"),
    "whole tiles": Fault("thresholds", "a large product of whole tiles is off in its last element"),
    "frozen scalars": Fault("recorded steps", "a replay keeps the scalars of its first step"),
    "short take": Fault("recorded steps", "a replay's take gets its last column wrong"),
}


class Broken(ComputeBackend[Any]):
    """A working backend with one of `FAULTS` added."""

    compiles = DENSE_CHAIN | {"dropout", "input_scaling", "output_scaling", "clipping", "embedding"}
    compiles |= {"embedding_bag", "routine"}

    def __init__(self, sound: ComputeBackend[Any], fault: str) -> None:
        super().__init__()
        self.sound = sound
        self.fault = fault
        self.dtypes = sound.dtypes
        self._views: dict[int, tuple[Any, Any, int]] = {}  # each view, its matrix and its end
        self._last_read: tuple[Any, Array] = (None, np.empty(0))
        self._formulas: dict[object, Formula] = {}
        self._last_rows = np.empty(0), np.empty(0)  # as given, and a copy
        self._scratch: dict[object, Any] = {}
        if fault in REPLAY_FAULTS:
            self.compiles = self.compiles | REPLAY_NEEDS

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
        product = out
        if self.fault == "shared scratch":
            product = self._scratch.setdefault((before.shape, before.dtype), sound.upload(before))
        sound.matmul(a, b, product, transpose_a, transpose_b)
        result = sound.read(product)
        if self.fault == "whole tiles" and min(result.shape) >= 512 and not result.size % 4096:
            result[-1, -1] -= 1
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
        if self.fault == "unshifted softmax" and formula is SHIFT_AND_EXP:
            self.sound.write(inputs[1], 0 * self.sound.read(inputs[1]))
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
        if self.fault == "two-pass sum" and (reduction, axis) == ("sum", 1):
            values = self.sound.read(matrix)
            if 2048 < values.shape[1] <= 4096:
                self.sound.write(out, self.sound.read(out) - values[:, -1:])
        if self.fault == "modified input":
            self._clear(matrix, 0)

    def gather(self, matrix: Any, rows: Array, out: Any) -> None:
        if self.fault == "float row numbers":
            rows = np.minimum(rows.astype(np.float32).astype(np.int64), rows.max())
        if self.fault == "stale row numbers" and rows is self._last_rows[0]:
            rows = np.minimum(self._last_rows[1], rows.max())
        else:
            self._last_rows = rows, rows.copy()
        self.sound.gather(matrix, rows, out)
        if id(out) in self._views:
            self._clear(*self._views[id(out)][1:])

    def compile(self, plan: Plan) -> Program:
        if self.fault == "shared settings":
            plan = replace(plan, loss=self._formulas.setdefault(plan.loss.structure, plan.loss))
        if self.fault == "unclipped gradient":
            plan = replace(plan, clipping=None)
        if self.fault == "unscaled inputs" and plan.input_scaling:
            plan = replace(plan, stages=plan.stages[1:])
        return BrokenProgram(self, plan, self.fault)

    def compile_routine(self, routine: Routine) -> Predictor:
        if self.fault != "shared predictor":
            raise Declined("it has no fault to show there")
        return SharedPredictor(routine)

    def _clear(self, matrix: Any, index: int) -> None:
        values = self.sound.read(matrix)
        values.flat[index : index + 1] = 0
        self.sound.write(matrix, values)


def _rounded(values: Array) -> Array:
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.round(fraction * 2048) / 2048, exponent))
