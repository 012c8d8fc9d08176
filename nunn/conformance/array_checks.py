"""Checks of level 1: exact operations, products and sums, and memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from nunn.backend import Array, ComputeBackend, Reduction
from nunn.backend.simplifying import MAX_FUSED_MATRICES
from nunn.conformance.bounds import Arithmetic, Bounded, exact
from nunn.conformance.check import SEEDS, SIZES, Check
from nunn.conformance.mismatch import Where, expect, in_elements, require, shown
from nunn.conformance.shrinking import smaller
from nunn.formulas import trace

GUARD, GUARD_VALUE = 67, -12345.0  # an odd size, so that views do not start aligned
MAX_GRAM_WORK = 2**20
TALL = 2**24 + 100
FAR_ROWS = [2**15 + 1, 2**16 + 1, 2**20 + 3, 2**24 + 1, 2**24 + 3, TALL - 1]
Backend = ComputeBackend[Any]


class Case(NamedTuple):
    """A [rows, depth] matrix and a [depth, columns] one, drawn from `seed`."""

    rows: int
    depth: int
    columns: int
    transpose_a: bool
    transpose_b: bool
    seed: int

    def simpler(self) -> Iterator["Case"]:
        """Variants to try if it fails."""
        for name in ("transpose_a", "transpose_b"):
            if getattr(self, name):
                yield self._replace(**{name: False})
        for name in ("rows", "depth", "columns"):
            changes: Iterator[Any] = ({name: size} for size in smaller(getattr(self, name)))
            yield from (self._replace(**change) for change in changes)


CASES = st.builds(Case, SIZES, SIZES, SIZES, st.booleans(), st.booleans(), SEEDS)
RAGGED = [Case(67, 259, 131, a, b, 0) for a in (False, True) for b in (False, True)]
RAGGED += [
    Case(70_001, 3, 2, False, False, 0),
    Case(2, 70_001, 3, True, False, 0),
    Case(3, 2, 70_001, False, True, 0),
    Case(5, 5, 5, True, True, 0),
    Case(1, 600, 300, False, True, 0),
    Case(270, 33, 1, False, True, 0),
]


class Device:
    """Puts matrices on a backend, optionally between guard regions, and remembers them."""

    def __init__(self, backend: Backend, dtype: np.dtype[Any], *, guarded: bool = False) -> None:
        self.backend, self.dtype, self.guarded = backend, dtype, guarded
        self._inputs: list[tuple[Any, Array]] = []
        self._wholes: list[Any] = []

    def _place(self, values: Array) -> Any:
        if not self.guarded:
            matrix = self.backend.allocate((values.shape[0], values.shape[1]), self.dtype)
        else:
            whole = self.backend.allocate((1, values.size + 2 * GUARD), self.dtype)
            self.backend.write(
                whole, np.full((1, values.size + 2 * GUARD), GUARD_VALUE, self.dtype)
            )
            self._wholes.append(whole)
            matrix = self.backend.view(whole, GUARD, (values.shape[0], values.shape[1]))
        self.backend.write(matrix, np.array(values, self.dtype, order="C"))
        return matrix

    def input(self, values: Array) -> Any:
        self._inputs.append((self._place(values), values))
        return self._inputs[-1][0]

    def output(self, *shape: int) -> Any:
        """Filled with NaN, so that an element that is never written shows."""
        return self._place(np.full(shape, np.nan))

    def verify(self) -> None:
        """No input changed, and nothing was written outside an output."""
        for matrix, values in self._inputs:
            expect("an input, afterwards,", self.backend.read(matrix), exact(values))
        for whole in self._wholes:
            around = np.delete(self.backend.read(whole), np.s_[GUARD:-GUARD])
            expect("the memory around a matrix", around, exact(np.full(2 * GUARD, GUARD_VALUE)))

    def multiply(self, a: Array, b: Array, case: Case) -> Array:
        out = self.output(case.rows, case.columns)
        left = self.input(a.T if case.transpose_a else a)
        right = self.input(b.T if case.transpose_b else b)
        self.backend.matmul(left, right, out, case.transpose_a, case.transpose_b)
        return self.backend.read(out)

    def reduce(self, reduction: Reduction, a: Array, axis: int) -> Array:
        out = self.output(*((len(a), 1) if axis else (1, a.shape[1])))
        self.backend.reduce(reduction, self.input(a), axis, out)
        return self.backend.read(out)


def _factors(case: Case, dtype: np.dtype[Any], *, whole: bool) -> list[Array]:
    random = np.random.default_rng(case.seed)
    shapes = [(case.rows, case.depth), (case.depth, case.columns)]
    if whole:
        return [random.integers(-9, 10, shape).astype(dtype) for shape in shapes]
    # With one sign nothing cancels, so a small relative error cannot hide.
    low = -1 if case.seed % 2 else 0.25
    return [
        (random.uniform(low, 1, shape) * 10.0 ** random.integers(-3, 4)).astype(dtype)
        for shape in shapes
    ]


def _in_product(a: Array, b: Array) -> Where:
    return lambda at: f"a's row = {shown(a[at[0]])}\nb's column = {shown(b[:, at[1]])}"


def _in_line(a: Array, axis: int) -> Where:
    return lambda at: f"It reduces {shown(a[at[0]] if axis else a[:, at[1]])}"


def transfers(backend: Backend, dtype: np.dtype[Any], case: Case) -> None:
    """Every bit survives a round trip, and neither side shares memory with the other."""
    values, _ = _factors(case, dtype, whole=False)
    info = np.finfo(dtype)
    values.flat[1::2][:6] = [np.nan, -np.inf, -0.0, info.max, info.smallest_subnormal, info.eps][
        : values.size // 2
    ]
    matrix = backend.allocate((case.rows, case.depth), dtype)
    sent = values.copy()
    backend.write(matrix, sent)
    sent[...] = 7
    first = backend.read(matrix)
    expect("read after write", first, exact(values))
    require(first.dtype == dtype and first.tobytes() == values.tobytes(), "a transfer changed bits")
    backend.write(matrix, np.zeros_like(values))
    expect("an earlier read, after a write,", first, exact(values))
    expect("read after upload", backend.read(backend.upload(values.copy())), exact(values))

    adopted = backend.adopt(values.copy())
    if adopted is not None:
        expect("an adopted array", adopted.get(), exact(values))

    offset = case.seed % values.size
    length = (values.size - offset + 1) // 2
    inner = backend.view(backend.view(matrix, offset, (1, values.size - offset)), 0, (length, 1))
    backend.write(inner, np.ones((length, 1), dtype))
    expected = np.zeros(values.shape)
    expected.flat[offset : offset + length] = 1
    expect("a matrix after a write to its view", backend.read(matrix), exact(expected))


def _whole_numbers(device: Device, case: Case) -> None:
    backend = device.backend
    a, b = _factors(case, device.dtype, whole=True)
    expect(
        "matmul",
        device.multiply(a, b, case),
        exact(a.astype(float) @ b),
        _in_product(a, b),
    )
    for axis in (0, 1):
        expect(
            f"sum over axis {axis}",
            device.reduce("sum", a, axis),
            exact(a.sum(axis, keepdims=True)),
            _in_line(a, axis),
        )
        expect(
            f"max over axis {axis}",
            device.reduce("max", a - 20, axis),
            exact(a.max(axis, keepdims=True) - 20),
            _in_line(a - 20, axis),
        )

    if case.depth * case.rows**2 <= MAX_GRAM_WORK:
        factor, gram = device.input(a), device.output(case.rows, case.rows)
        backend.matmul(factor, factor, gram, False, True)
        expect("matmul of a matrix with itself", backend.read(gram), exact(a @ a.T.astype(float)))

    rows = np.random.default_rng(case.seed).integers(0, case.rows, case.columns)
    out = device.output(len(rows), case.depth)
    backend.gather(device.input(a), rows.copy(), out)
    expect("gather", backend.read(out), exact(a[rows]), lambda at: f"rows[{at[0]}] = {rows[at[0]]}")

    # Broadcasting, and outputs that overwrite the inputs that later outputs need.
    first, second, third = (device.output(*a.shape) for _ in range(3))
    backend.write(first, a)
    row, column, one = a[:1], a[:, :1], a[:1, :1]
    formula = trace(lambda x, r, c, o: (x * r + c - o, x, 3), 4)
    backend.map(formula, [first, *map(device.input, (row, column, one))], [first, second, third])
    what = f"the map (x·row + column − one, x, 3) of {a.shape}, whose other inputs are repeated,"
    for matrix, expected in [(first, a * row + column - one), (second, a), (third, 0 * a + 3)]:
        expect(what, backend.read(matrix), exact(expected), in_elements(x=a))


def many_matrices(backend: Backend, dtype: np.dtype[Any]) -> None:
    """The most that a fused formula has, with one matrix given twice."""
    device = Device(backend, dtype)
    values = np.random.default_rng(0).integers(-9, 10, (MAX_FUSED_MATRICES - 2, 5, 19))
    inputs = [device.input(each.astype(dtype)) for each in values]
    total = device.output(5, 19)
    weighted = trace(lambda *x: sum((k + 2.0) * each for k, each in enumerate(x)), len(values) + 1)
    backend.map(weighted, [*inputs, inputs[0]], [total])
    expected = np.tensordot(2 + np.arange(len(values) + 1), [*values, values[0]], 1)
    expect(f"a map of {weighted.inputs} inputs", backend.read(total), exact(expected))
    outputs = [device.output(5, 19) for _ in values]
    backend.map(trace(lambda x: tuple(x + k for k in range(len(values))), 1), inputs[:1], outputs)
    for k, output in enumerate(outputs):
        expect(f"output {k} of a map's {len(outputs)}", backend.read(output), exact(values[0] + k))


def whole_numbers(backend: Backend, dtype: np.dtype[Any], case: Case) -> None:
    """Sums and products of small integers have no rounding to hide behind."""
    _whole_numbers(Device(backend, dtype), case)


def memory(backend: Backend, dtype: np.dtype[Any], case: Case) -> None:
    """The same operations on views between guard regions."""
    device = Device(backend, dtype, guarded=True)
    _whole_numbers(device, case)
    device.verify()


def products(backend: Backend, dtype: np.dtype[Any], case: Case) -> None:
    """Products and sums are within their rounding error, element by element, and keep a NaN."""
    device = Device(backend, dtype)
    arithmetic = Arithmetic(dtype)
    a, b = _factors(case, dtype, whole=False)
    expect("matmul", device.multiply(a, b, case), arithmetic.worst_product(a, b), _in_product(a, b))
    a.flat[case.seed % a.size] = np.nan
    sums = [
        arithmetic.worst_product(np.ones((1, case.rows)), a),
        arithmetic.worst_product(a, np.ones((case.depth, 1))),
    ]
    for axis, (value, error) in enumerate(sums):
        expected = Bounded(value, np.nan_to_num(error))
        expect(f"sum over axis {axis}", device.reduce("sum", a, axis), expected, _in_line(a, axis))
        expect(
            f"max over axis {axis}",
            device.reduce("max", a, axis),
            exact(a.max(axis, keepdims=True)),
            _in_line(a, axis),
        )


def far_values(backend: Backend, dtype: np.dtype[Any]) -> None:
    """Numbers near both ends of the dtype's range, and rows of nothing but −∞."""
    device = Device(backend, dtype)
    root = float(np.finfo(dtype).max) ** 0.45
    case = Case(9, 17, 5, False, True, 0)
    a, b = _factors(case, dtype, whole=True)
    for scales in [(root, root), (1 / root, 1 / root), (root**2, root**-2)]:
        left, right = a * scales[0], b * scales[1]
        expected = Arithmetic(dtype).worst_product(left, right)
        expect("matmul", device.multiply(left, right, case), expected, _in_product(left, right))
    low = (a - 20) * root**2
    low[0], low[:, 0] = -np.inf, -np.inf
    for axis in (0, 1):
        largest = exact(low.max(axis, keepdims=True))
        expect(
            f"max over axis {axis}", device.reduce("max", low, axis), largest, _in_line(low, axis)
        )


def tall_matrix(backend: Backend, dtype: np.dtype[Any]) -> None:
    """More rows than a float32 can count, or one dimension of a GPU's grid."""
    device = Device(backend, dtype)
    rows = np.array(FAR_ROWS)
    values = np.zeros((TALL, 1), dtype)
    values[rows, 0] = 1 + np.arange(len(rows))
    matrix, out = backend.allocate((TALL, 1), dtype), device.output(len(rows), 1)
    backend.write(matrix, values)
    for shaped in (matrix, backend.view(matrix, 0, (1, TALL))):
        backend.map(trace(lambda x: 2 * x, 1), [shaped], [shaped])
    backend.gather(matrix, rows, out)
    expected = 4 * values[rows]
    expect(
        "gather, after a map of one column and one of one row,",
        backend.read(out),
        exact(expected),
        lambda at: f"It is row {rows[at[0]]:,}",
    )
    last = backend.view(matrix, TALL - 1, (1, 1))
    expect("a view of the last element", backend.read(last), exact(expected[-1:]))
    total = device.output(1, 1)
    backend.reduce("sum", matrix, 0, total)
    expect(f"a sum of {TALL:,} rows", backend.read(total), exact([[expected.sum()]]))


CHECKS = [
    Check("transfers", transfers, CASES, 25),
    Check("exact", whole_numbers, CASES, 25, RAGGED),
    Check("products", products, CASES, 40, RAGGED),
    Check("memory", memory, CASES, 25, RAGGED),
]
