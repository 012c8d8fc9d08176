"""The array methods and the program of any device that has a driver."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import DENSE_CHAIN, Array, ComputeBackend, Plan, Reduction, Shape
from nunn.errors import BackendError, OutOfMemoryError
from nunn.formulas import OPTIONAL_OPERATIONS, Formula
from nunn_backends.device.driver import Driver, Span
from nunn_backends.device.kernels import Kernels, formula_macros
from nunn_backends.device.program import DeviceProgram
from nunn_backends.device.tiling import CHUNK


class Matrix(NamedTuple):
    """A contiguous matrix on the device."""

    span: Span
    rows: int
    columns: int
    dtype: np.dtype[Any]


class DeviceBackend(ComputeBackend[Matrix]):
    """A subclass starts its driver and names its path."""

    compiles = DENSE_CHAIN | {"dropout", "input_scaling", "output_scaling", "clipping", "embedding"}
    compiles |= OPTIONAL_OPERATIONS

    def __init__(self, options: Any, driver: Driver, path: str) -> None:
        super().__init__(options)
        self.driver = driver
        self.device = driver.device
        self._path = path
        self.dtypes = ("float32", "float64") if driver.has_float64 else ("float32",)
        self._by_dtype = {np.dtype(name): Kernels(driver, np.dtype(name)) for name in self.dtypes}

    def compile(self, plan: Plan) -> DeviceProgram:
        return DeviceProgram(plan, self._kernels(plan.dtype), self._path)

    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Matrix:
        if shape[0] * shape[1] >= 2**31:
            raise OutOfMemoryError(f"a matrix on a device has under 2**31 elements, not {shape}")
        return Matrix(self.driver.allocate(shape[0] * shape[1], dtype), *shape, np.dtype(dtype))

    def view(self, matrix: Matrix, offset: int, shape: Shape) -> Matrix:
        return Matrix(matrix.span.plus(offset), *shape, matrix.dtype)

    def write(self, matrix: Matrix, values: Array) -> None:
        self.driver.write(matrix.span, np.ascontiguousarray(values, matrix.dtype))

    def read(self, matrix: Matrix) -> Array:
        values = self.driver.read(matrix.span, matrix.rows * matrix.columns, matrix.dtype)
        return values.reshape(matrix.rows, matrix.columns)

    def matmul(
        self,
        a: Matrix,
        b: Matrix,
        out: Matrix,
        transpose_a: bool = False,
        transpose_b: bool = False,
    ) -> None:
        kernel = self._kernels(out.dtype).get("matmul", [(out.rows, out.columns)])
        sizes = out.rows, a.rows if transpose_a else a.columns, out.columns
        a_steps = (1, a.columns) if transpose_a else (a.columns, 1)
        b_steps = (1, b.columns) if transpose_b else (b.columns, 1)
        groups = kernel.tiling.groups(out.rows, out.columns)
        self.driver.launch(
            kernel.over(groups, a.span, b.span, out.span, *sizes, *a_steps, *b_steps)
        )

    def map(self, formula: Formula, inputs: Sequence[Matrix], outputs: Sequence[Matrix]) -> None:
        ins = [f"in{k}" for k in range(len(inputs))]
        outs = [f"out{k}" for k in range(len(outputs))]
        declared = "".join(
            f", ARRAY(real, {name}), int {name}_row, int {name}_step" for name in ins
        )
        declared += "".join(f", ARRAY(real, {name})" for name in outs)
        reads = [f"{name}[{name}_at + i * {name}_row + j * {name}_step]" for name in ins]
        macros = formula_macros(formula, reads, [f"{name}[{name}_at + at]" for name in outs])
        _, rows, columns, dtype = outputs[0]
        arguments: list[Span | int] = [rows * columns, columns]
        for matrix in inputs:
            arguments += [matrix.span, matrix.columns * (matrix.rows > 1), matrix.columns > 1]
        arguments += [matrix.span for matrix in outputs]
        kernel = self._kernels(dtype).get("map", (), MATRICES=declared, **macros)
        self.driver.launch(
            kernel.over(-(-rows * columns // CHUNK), *arguments, scalars=formula.scalars)
        )

    def reduce(self, reduction: Reduction, matrix: Matrix, axis: int, out: Matrix) -> None:
        span, rows, columns, dtype = matrix
        groups, *walk = (rows, columns, columns, 1) if axis else (columns, rows, 1, columns)
        kernel = self._kernels(dtype).get("reduce")
        self.driver.launch(kernel.over(groups, span, out.span, *walk, reduction == "max"))

    def gather(self, matrix: Matrix, rows: Array, out: Matrix) -> None:
        order = self.driver.upload(np.ascontiguousarray(rows, np.int64))
        flag = self.driver.allocate(1, np.int32)
        spans = matrix.span, order, out.span, flag, matrix.span  # the last stands for a scaling
        kernel = self._kernels(out.dtype).get("gather")
        self.driver.launch(kernel.over(len(rows), *spans, out.columns, out.columns, True))

    def _kernels(self, dtype: np.dtype[Any]) -> Kernels:
        if dtype not in self._by_dtype:
            raise BackendError(f"{self.device} has no {dtype}: use {' or '.join(self.dtypes)}")
        return self._by_dtype[dtype]
