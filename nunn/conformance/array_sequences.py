"""Level 1 in any order, on matrices that live on. NumPy makes the same calls beside it.

The numbers are small and whole, so every result is exact. Nothing is read until a `read` comes up,
since that could put right what a backend has cached or queued wrongly.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from nunn.backend import Array, ComputeBackend, Reduction, Shape
from nunn.conformance.bounds import exact
from nunn.conformance.check import SEEDS, Check
from nunn.conformance.mismatch import expect
from nunn.formulas import OPERATIONS, maximum, minimum, trace

LARGEST = 500.0  # so that a float32 holds any product of two matrices exactly
EACH_SHAPE = 3


class Case(NamedTuple):
    """So many calls, on matrices whose sides are 1 or one of two sizes."""

    calls: int
    sides: tuple[int, int]
    seed: int


class Twin(NamedTuple):
    """A backend's matrix, and what it should hold."""

    matrix: Any
    values: Array


class Pool:
    """Of each shape, one matrix of its own, and views of one long one."""

    def __init__(self, backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> None:
        self.backend = backend
        self.dtype = dtype
        self.random = np.random.default_rng(case.seed)
        self.sides = sorted({1, *case.sides})
        self.log: list[str] = []
        self.results: list[tuple[int, Array, Array]] = []  # the calls before, got and expected
        # Refilled for each use.
        self._rows = {side: np.zeros(side, np.int64) for side in self.sides}
        shapes = [(a, b) for a in self.sides for b in self.sides]
        self.whole = self._new((1, (EACH_SHAPE - 1) * sum(a * b for a, b in shapes)))
        self.twins = {shape: [self._new(shape)] for shape in shapes}
        offset = 0
        for shape in shapes * (EACH_SHAPE - 1):
            values = self.whole.values[0, offset : offset + shape[0] * shape[1]].reshape(shape)
            self.twins[shape].append(Twin(backend.view(self.whole.matrix, offset, shape), values))
            offset += values.size

    def call(self) -> None:
        """Any one."""
        calls: list[Callable[[Twin], None]] = [self.matmul, self.map, self.map, self.reduce]
        calls += [self.gather, self.write, self.read, self.write_whole]
        call = calls[self.random.integers(len(calls))]
        out = self._any((self._side(), self._side()))
        self.log.append(f"{call.__name__} {out.values.shape}")
        call(out)

    def write(self, out: Twin) -> None:
        given = self.random.integers(-9, 10, out.values.shape).astype(self.dtype)
        out.values[...] = given
        self.backend.write(out.matrix, given)
        given[...] = np.nan

    def write_whole(self, _: Twin) -> None:
        self.write(self.whole)

    def read(self, twin: Twin) -> None:
        self.results.append((len(self.log), self.backend.read(twin.matrix), twin.values.copy()))

    def matmul(self, out: Twin) -> None:
        (rows, columns), depth = out.values.shape, self._side()
        transpose_a, transpose_b = self.random.integers(2, size=2).astype(bool).tolist()
        a = self._any((depth, rows) if transpose_a else (rows, depth), but=out)
        b = self._any((columns, depth) if transpose_b else (depth, columns), but=out)
        self.backend.matmul(a.matrix, b.matrix, out.matrix, transpose_a, transpose_b)
        left = a.values.T if transpose_a else a.values
        out.values[...] = left @ (b.values.T if transpose_b else b.values)
        self._keep_small(out)

    def map(self, out: Twin) -> None:
        """One of two structures, with new scalars. Either input may be repeated, or be `out`."""
        rows, columns = out.values.shape
        a = self._any((rows, columns))
        b = self._any((int(self.random.choice([1, rows])), int(self.random.choice([1, columns]))))
        inputs = [a, b] if self.random.random() < 0.5 else [b, a]
        first, second = self.random.integers(-3, 4, 2).astype(float).tolist()
        combine = maximum if self.random.random() < 0.5 else minimum
        self._map(lambda x, y: combine(x * first, y) + second, inputs, out)
        self._keep_small(out)

    def reduce(self, out: Twin) -> None:
        rows, columns = out.values.shape
        if rows > 1 and columns > 1:
            return
        axis = int(rows > 1)
        source = self._any((rows, self._side()) if axis else (self._side(), columns), but=out)
        reduction: Reduction = "sum" if self.random.random() < 0.5 else "max"
        self.backend.reduce(reduction, source.matrix, axis, out.matrix)
        out.values[...] = getattr(source.values, reduction)(axis, keepdims=True)
        self._keep_small(out)

    def gather(self, out: Twin) -> None:
        source = self._any((self._side(), out.values.shape[1]), but=out)
        rows = self._rows[len(out.values)]
        rows[...] = self.random.integers(len(source.values), size=len(rows))
        out.values[...] = source.values[rows]
        self.backend.gather(source.matrix, rows, out.matrix)

    def _map(self, function: Callable[..., Any], inputs: list[Twin], out: Twin) -> None:
        formula = trace(function, len(inputs))
        self.backend.map(formula, [each.matrix for each in inputs], [out.matrix])
        arguments = [*(each.values for each in inputs), *formula.scalars]
        [out.values[...]] = formula.evaluate(OPERATIONS, arguments)

    def _keep_small(self, twin: Twin) -> None:
        if np.abs(twin.values).max() > LARGEST:
            self._map(lambda x: minimum(maximum(x, -LARGEST), LARGEST), [twin], twin)

    def _side(self) -> int:
        return int(self.random.choice(self.sides))

    def _any(self, shape: Shape, but: Twin | None = None) -> Twin:
        others = [twin for twin in self.twins[shape] if twin is not but]
        return others[self.random.integers(len(others))]

    def _new(self, shape: Shape) -> Twin:
        twin = Twin(self.backend.allocate(shape, self.dtype), np.empty(shape))
        self.write(twin)
        return twin


def array_sequence(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> None:
    """Every read is right when it is made, and still is at the end."""
    pool = Pool(backend, dtype, case)
    for _ in range(case.calls):
        pool.call()
    for twin in [pool.whole, *(each for own in pool.twins.values() for each in own)]:
        pool.read(twin)
    for count, got, expected in pool.results:
        latest = ", ".join(pool.log[:count][-8:])
        expect(f"a read after {count} calls (ending with {latest})", got, exact(expected), _hint)


def _hint(_: object) -> str:
    return (
        "In these calls a formula comes again with other scalars, gather's array is refilled in "
        "place, both factors may be one matrix, and views share their memory"
    )


SIDES = st.tuples(st.integers(2, 5), st.integers(6, 40))
FIXED = [Case(400, (2, 3), 0), Case(300, (5, 33), 1)]
CHECKS = [
    Check(
        "array sequences",
        array_sequence,
        st.builds(Case, st.integers(1, 60), SIDES, SEEDS),
        6,
        FIXED,
    )
]
