"""The array methods and the program of any device that has a driver."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nunn.backend import DENSE_CHAIN, Array, ComputeBackend, Plan, Reduction, Shape
from nunn.errors import BackendError, OutOfMemoryError
from nunn.formulas import OPTIONAL_OPERATIONS, Formula
from nunn_backends.device import launches
from nunn_backends.device.driver import Driver
from nunn_backends.device.kernels import Kernels
from nunn_backends.device.launches import Matrix
from nunn_backends.device.program import DeviceProgram
from nunn_backends.device.replay import DeviceReplay


class DeviceBackend(ComputeBackend[Matrix]):
    """A subclass starts its driver and names its paths."""

    Replay = DeviceReplay
    recorded_path: str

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
        return DeviceProgram(plan, self.kernels(plan.dtype), self._path)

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
        kernels = self.kernels(out.dtype)
        self.driver.launch(launches.product(kernels, [a, b], out, transpose_a, transpose_b))

    def map(self, formula: Formula, inputs: Sequence[Matrix], outputs: Sequence[Matrix]) -> None:
        kernels = self.kernels(outputs[0].dtype)
        self.driver.launch(launches.elementwise(kernels, formula, inputs, outputs))

    def reduce(self, reduction: Reduction, matrix: Matrix, axis: int, out: Matrix) -> None:
        kernels = self.kernels(out.dtype)
        self.driver.launch(launches.reduction(kernels, reduction, matrix, axis, out))

    def gather(self, matrix: Matrix, rows: Array, out: Matrix) -> None:
        order = self.driver.upload(np.ascontiguousarray(rows, np.int64))
        self.driver.launch(launches.gather(self.kernels(out.dtype), matrix.span, order, out))

    def kernels(self, dtype: np.dtype[Any]) -> Kernels:
        """Those of one dtype."""
        if dtype not in self._by_dtype:
            raise BackendError(f"{self.device} has no {dtype}: use {' or '.join(self.dtypes)}")
        return self._by_dtype[dtype]
