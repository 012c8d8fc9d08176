"""The C backend: NumPy's arrays, with products, formulas and whole epochs in native code."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nunn.backend import DENSE_CHAIN, Array, Declined, Plan, Routine, Settings, available_threads
from nunn.errors import BackendError, DataError
from nunn.formulas import OPTIONAL_OPERATIONS, Formula
from nunn_backends.c.native import Formulas, aligned, ffi, lib
from nunn_backends.c.program import NativeProgram
from nunn_backends.c.replay import NativeReplay
from nunn_backends.c.routine import NativePredictor
from nunn_backends.numpy.backend import NumpyBackend


def instruction_sets() -> list[str]:
    """Those that this build and this processor have, fastest first."""
    names = ["avx512", "avx2", "neon", "baseline"]
    return [name for name in names if lib.nunn_kernels(name.encode(), False) != ffi.NULL]


class COptions(Settings):
    """`threads` is the most to use; `isa` overrides the choice of instruction set."""

    threads: int | None = Field(default=None, ge=1, le=lib.MAX_THREADS)
    isa: Literal["avx512", "avx2", "neon", "baseline"] | None = None


class CBackend(NumpyBackend):
    """Storage, reductions and gathers stay NumPy's."""

    Options = COptions
    Replay = NativeReplay
    compiles = DENSE_CHAIN | {"dropout", "input_scaling", "output_scaling", "clipping", "embedding"}
    compiles |= {"embedding_bag", "routine", "feature_offsets", "hash_lookups"}
    compiles |= OPTIONAL_OPERATIONS

    def __init__(self, options: COptions | None = None) -> None:
        super().__init__(options)
        present = instruction_sets()
        self.isa: str = self.options.isa or present[0]
        if self.isa not in present:
            raise BackendError(f"this processor has no {self.isa}: use {' or '.join(present)}")
        self.threads: int = self.options.threads or min(available_threads(), lib.MAX_THREADS)
        self.device = f"CPU, {self.isa}, up to {self.threads} thread{'s' * (self.threads > 1)}"

    def compile(self, plan: Plan) -> NativeProgram:
        if plan.bags and not (plan.embedding and plan.embedding.plain >= sum(plan.bags.sizes)):
            raise Declined("its bags' values are not plain inputs of an embedding")
        threads = self.threads_for(plan.one_thread)
        return NativeProgram(plan, self.kernels(plan.dtype), self.isa, threads)

    def compile_routine(self, routine: Routine) -> NativePredictor:
        programs = []
        for plan, parameters in routine.networks:
            state = np.zeros(plan.state_shape, plan.dtype)
            state[0] = parameters
            programs.append(self.compile(plan))
            programs[-1].write(state)
        kernels = self.kernels(np.dtype(np.float64))
        return NativePredictor(routine, programs, kernels, self.threads)

    def matmul(
        self, a: Array, b: Array, out: Array, transpose_a: bool = False, transpose_b: bool = False
    ) -> None:
        kernels = self.kernels(out.dtype)
        rows, depth = a.shape[::-1] if transpose_a else a.shape
        inner, columns = b.shape[::-1] if transpose_b else b.shape
        if inner != depth or out.shape != (rows, columns) or not 0 < depth * out.size < 2**62:
            raise DataError(f"cannot multiply {a.shape} by {b.shape} into {out.shape}")
        if max(rows, depth, columns) > 2**30:
            raise DataError("a matrix has at most 2**30 rows or columns")

        def padded(shape: tuple[int, ...]) -> Array:
            stride = lib.nunn_stride(kernels, shape[1])
            return aligned(shape[0] * stride, out.dtype).reshape(-1, stride)

        right = padded(b.shape)
        product = padded(out.shape)
        right[:, : b.shape[1]] = b
        arrays = np.ascontiguousarray(a, out.dtype), right, product, aligned(lib.PACK_BYTES, "u1")
        a_at, b_at, c_at, pack = map(ffi.from_buffer, arrays)
        lib.nunn_multiply(
            kernels, rows, depth, columns, a_at, transpose_a, b_at, transpose_b, c_at, pack
        )
        out[...] = product[:, :columns]

    def map(self, formula: Formula, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        shape, size, dtype = outputs[0].shape, outputs[0].size, outputs[0].dtype
        if (len(inputs), len(outputs)) != (formula.inputs, len(formula.outputs)):
            raise DataError(f"the formula maps {formula.inputs} matrices to {len(formula.outputs)}")
        try:
            kernels = self.kernels(dtype)
            native = Formulas([formula], dtype)
        except Declined:
            return super().map(formula, inputs, outputs)
        count = -(-size // 16) * 16  # whole vectors on every instruction set
        rows = aligned(count * (len(inputs) + len(outputs)), dtype).reshape(-1, count)
        for row, matrix in zip(rows, inputs, strict=False):
            row[:size].reshape(shape)[...] = matrix
        pointers = [ffi.from_buffer(row) for row in rows]
        lib.nunn_map(
            kernels, native.pointer, count, pointers[: len(inputs)], pointers[len(inputs) :]
        )
        for row, matrix in zip(rows[len(inputs) :], outputs, strict=True):
            matrix[...] = row[:size].reshape(shape)

    def threads_for(self, one_thread: bool) -> int:
        """The most for a plan. The user's own number outranks its hint."""
        return 1 if one_thread and not self.options.threads else self.threads

    def kernels(self, dtype: np.dtype[Any]) -> Any:
        """C's table of functions for a dtype."""
        if dtype not in (np.float32, np.float64):
            raise DataError(f"matrices are float32 or float64, not {dtype}")
        return lib.nunn_kernels(self.isa.encode(), dtype == np.float64)
