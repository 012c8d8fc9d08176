"""Turning whatever a user passes into matrices of numbers, and explaining what cannot be."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from typing import Any

import numpy as np

from nunn.backend import Array, SparseMatrix
from nunn.errors import DataError, NunnError
from nunn.network.chain import Chain

DLPACK_HOST = 1
BLOCK_BYTES = 4 << 20  # of data that has to be converted, this much is held at a time

Adopt = Callable[[object], Any]


class LazyRows:  # not an ABC, whose isinstance would slow every one-row call
    """A matrix of numbers whose rows are computed when they are needed."""

    shape: tuple[int, int]
    varies = False  # from one epoch to the next

    def __getitem__(self, rows: slice | Array) -> Array:
        raise NotImplementedError

    def begin_epoch(self, seed: int, epoch: int) -> None:
        """Called before each epoch, for rows that vary."""

    def ready(self) -> "Array | LazyRows":
        """All the rows at once, if that is affordable and holds for every epoch."""
        return self

    def __len__(self) -> int:
        return self.shape[0]


class SparseRows(LazyRows):
    """A sparse matrix, for all the code that needs its zeros written out."""

    def __init__(self, matrix: SparseMatrix) -> None:
        self.matrix = matrix
        self.shape = matrix.shape

    def __getitem__(self, rows: slice | Array) -> Array:
        return self.matrix[rows].dense()


def is_sparse(values: object) -> bool:
    """Whether it is one of SciPy's sparse matrices, which it cannot be if SciPy is not in use."""
    if type(values) is np.ndarray:  # the usual case, which one-row calls need to be quick
        return False
    scipy = sys.modules.get("scipy.sparse")
    return scipy is not None and scipy.issparse(values)


def as_sparse(values: Any, name: str, columns: int, role: str) -> SparseRows:
    """From any of SciPy's formats, which is never changed. A vector is one row."""
    compressed = (values.reshape((1, -1)) if values.ndim == 1 else values).tocsr()
    _require_shape(compressed.shape, values.shape, name, columns, role)
    if not compressed.has_canonical_format:
        compressed = compressed.copy()
        compressed.sum_duplicates()  # which sorts each row too
    starts = np.ascontiguousarray(compressed.indptr, np.int64)
    places = np.ascontiguousarray(compressed.indices[: starts[-1]], np.int32)
    numbers = np.ascontiguousarray(as_numbers(compressed.data[: starts[-1]], name))
    return SparseRows(SparseMatrix(starts, places, numbers, columns))


def no_device(values: object) -> None:
    """Adopts nothing, so that every array is taken on the host."""


def as_array(values: object, name: str, adopt: Adopt = no_device) -> Array:
    """An array over `values`, on the device if it is there already, with no copy if possible."""
    if type(values) is np.ndarray:
        return values
    if np.ma.is_masked(values):
        raise DataError(f"{name} has masked values: fill them or drop their rows")
    if getattr(values, "requires_grad", None) is True:  # a tensor, of which only numbers are read
        values = values.detach()  # type: ignore[attr-defined]
    try:
        adopted: Array | None = adopt(values)
        return np.asarray(values) if adopted is None else adopted
    except NunnError:
        raise
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        if _is_on_a_device(values):
            raise DataError(
                f"{name} is on a device whose arrays the model's backend does not take ({error}): "
                "copy it to the host, or for an NVIDIA GPU make the model with backend='cupy'"
            ) from None
        raise DataError(f"{name} is not a rectangular array on the host: {error}") from None


def _is_on_a_device(values: object) -> bool:
    with suppress(AttributeError, TypeError, ValueError, RuntimeError, BufferError):
        return bool(values.__dlpack_device__()[0] != DLPACK_HOST)  # type: ignore[attr-defined]
    return False


def to_host(array: Any) -> Array:
    """A NumPy array, from one that a backend may have adopted."""
    return np.asarray(array if isinstance(array, np.ndarray) else array.get())


def as_numbers(array: Array, name: str) -> Array:
    """Check that an array holds real numbers."""
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "O":
        try:
            return array.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            pass
    raise DataError(f"{name} must hold real numbers, not {array.dtype}: convert or encode it first")


def as_matrix(array: Array, name: str, columns: int, role: str) -> Array:
    """[rows, columns]. A vector is one row or, where there is one column, that column."""
    matrix = array
    if array.ndim < 2:
        matrix = array.reshape((-1, 1) if columns == 1 else (1, array.size))
    _require_shape(matrix.shape, array.shape, name, columns, role)
    return matrix


def _require_shape(
    shape: tuple[int, ...], given: tuple[int, ...], name: str, columns: int, role: str
) -> None:
    if 0 in shape:
        raise DataError(f"{name} is empty: it needs at least one row")
    if len(shape) != 2 or shape[1] != columns:
        raise DataError(
            f"{name} has shape {given}, but the network has {columns} {role}: "
            f"give it the shape (rows, {columns})"
        )


def as_inputs(x: object, columns: int, adopt: Adopt = no_device) -> tuple[Array | LazyRows, bool]:
    """The inputs of a network with `columns` inputs, and whether they were given as one row."""
    if isinstance(x, LazyRows) and x.shape[1] == columns:
        return x, False
    if is_sparse(x):
        return as_sparse(x, "x", columns, "inputs"), np.ndim(x) == 1  # type: ignore[arg-type]
    given = as_numbers(as_array(x, "x", adopt), "x")
    matrix = as_matrix(given, "x", columns, "inputs")
    return matrix, given.ndim < 2 and len(matrix) == 1


def is_ready(matrix: Array | LazyRows, dtype: np.dtype[Any]) -> bool:
    """Whether a program can use a matrix as it is."""
    if isinstance(matrix, LazyRows) or matrix.dtype != dtype:
        return False
    return isinstance(matrix, SparseMatrix) or matrix.flags.c_contiguous


def left_sparse(rows: SparseRows, dtype: np.dtype[Any]) -> Any:
    """What stands in for an array of these rows, for a program that `takes_sparse`."""
    return rows.matrix.with_values(convert(rows.matrix.values, dtype))


def stored_width(matrix: Array | LazyRows) -> int:
    """How many numbers a row holds, on average."""
    if isinstance(matrix, SparseMatrix):
        return 1 + len(matrix.values) // len(matrix)
    return int(matrix.shape[1])


def convert(block: Array, dtype: np.dtype[Any]) -> Array:
    """C-contiguous and in `dtype`. A number too large for it becomes infinity."""
    if block.dtype == dtype and (isinstance(block, SparseMatrix) or block.flags.c_contiguous):
        return block
    with np.errstate(over="ignore"):
        return block.astype(dtype, order="C")


def block_rows(columns: int, dtype: np.dtype[Any]) -> int:
    """How many rows make a block."""
    return max(1, BLOCK_BYTES // (columns * dtype.itemsize))


def block_slices(rows: int, columns: int, dtype: np.dtype[Any]) -> Iterator[slice]:
    """So many rows, a block at a time."""
    size = block_rows(columns, dtype)
    return (slice(start, start + size) for start in range(0, rows, size))


def refuse_not_finite(matrix: Array | LazyRows, name: str, dtype: np.dtype[Any]) -> None:
    """Raise an error that points at the first NaN or infinity, if there is one."""
    if isinstance(matrix, SparseMatrix):
        matrix = SparseRows(matrix)
    rows = block_rows(matrix.shape[1], dtype)
    starts: Iterable[int] = range(0, len(matrix), rows)
    if isinstance(matrix, SparseRows):  # only rows with such an entry are worth making dense
        starts = matrix.matrix.entry_rows()[~np.isfinite(convert(matrix.matrix.values, dtype))]
    for start in starts:
        block = matrix[start : start + rows]
        finite = np.isfinite(convert(block, dtype))
        if not finite.all():
            row, column = divmod(int(finite.argmin()), block.shape[1])
            value = float(block[row, column])
            found = f"{value:g}, too large for {dtype}," if np.isfinite(value) else str(value)
            raise DataError(
                f"{name} has {found.replace('nan', 'NaN')} at row {start + row}, column {column} "
                "(counted from 0): replace the value or drop the row"
            ) from None


def fill_weights(chain: Chain, row: Array, given: Iterable[Any]) -> None:
    """Copy a user's (W, b) pairs into a row of parameters, checking each."""
    layers = [places for places in chain.places if places]
    pairs = list(given) if isinstance(given, Iterable) else []
    lengths = [len(pair) if isinstance(pair, Sized) else None for pair in pairs]
    if lengths != [len(places) for places in layers]:
        stages = len(layers) - (len(chain.sizes) - 1)
        more = (
            ", and a tuple for each stage that has parameters, as get_weights does"
            if stages
            else ""
        )
        raise DataError(f"give one (W, b) pair for each of the {len(layers) - stages} layers{more}")
    for number, (places, pair) in enumerate(zip(layers, pairs, strict=True), 1):
        for place, values in zip(places, pair, strict=True):
            name = f"{place.parameter.name} of layer {number}"
            array = as_numbers(as_array(values, name), name)
            if array.shape != place.parameter.shape:
                raise DataError(f"{name} has shape {array.shape}: it needs {place.parameter.shape}")
            refuse_not_finite(np.atleast_2d(array), name, row.dtype)
            place.view(row)[...] = array
