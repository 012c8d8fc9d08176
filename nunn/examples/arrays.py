"""Turning whatever a user passes into matrices of numbers, and explaining what cannot be."""

from collections.abc import Callable, Iterable, Sized
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError, NunnError
from nunn.network.chain import Chain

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


def no_device(values: object) -> None:
    """Adopts nothing, so that every array is taken on the host."""


def as_array(values: object, name: str, adopt: Adopt = no_device) -> Array:
    """An array over `values`, on the device if it is there already, with no copy if possible."""
    if type(values) is np.ndarray:
        return values
    if np.ma.is_masked(values):
        raise DataError(f"{name} has masked values: fill them or drop their rows")
    try:
        adopted: Array | None = adopt(values)
        return np.asarray(values) if adopted is None else adopted
    except NunnError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"{name} is not a rectangular array on the host: {error}") from None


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
    if array.size == 0:
        raise DataError(f"{name} is empty: it needs at least one row")
    if matrix.ndim != 2 or matrix.shape[1] != columns:
        raise DataError(
            f"{name} has shape {array.shape}, but the network has {columns} {role}: "
            f"give it the shape (rows, {columns})"
        )
    return matrix


def as_inputs(x: object, columns: int, adopt: Adopt = no_device) -> tuple[Array | LazyRows, bool]:
    """The inputs of a network with `columns` inputs, and whether they were given as one row."""
    if isinstance(x, LazyRows) and x.shape[1] == columns:
        return x, False
    given = as_numbers(as_array(x, "x", adopt), "x")
    matrix = as_matrix(given, "x", columns, "inputs")
    return matrix, given.ndim < 2 and len(matrix) == 1


def is_ready(matrix: Array | LazyRows, dtype: np.dtype[Any]) -> bool:
    """Whether a program can use a matrix as it is."""
    return not isinstance(matrix, LazyRows) and matrix.dtype == dtype and matrix.flags.c_contiguous


def convert(block: Array, dtype: np.dtype[Any]) -> Array:
    """C-contiguous and in `dtype`. A number too large for it becomes infinity."""
    if block.dtype == dtype and block.flags.c_contiguous:
        return block
    with np.errstate(over="ignore"):
        return block.astype(dtype, order="C")


def block_rows(columns: int, dtype: np.dtype[Any]) -> int:
    """How many rows make a block."""
    return max(1, BLOCK_BYTES // (columns * dtype.itemsize))


def refuse_not_finite(matrix: Array | LazyRows, name: str, dtype: np.dtype[Any]) -> None:
    """Raise an error that points at the first NaN or infinity, if there is one."""
    rows = block_rows(matrix.shape[1], dtype)
    for start in range(0, len(matrix), rows):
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
        raise DataError(f"give one (W, b) pair for each of the {len(layers)} layers")
    for number, (places, pair) in enumerate(zip(layers, pairs, strict=True), 1):
        for place, values in zip(places, pair, strict=True):
            name = f"{place.parameter.name} of layer {number}"
            array = as_numbers(as_array(values, name), name)
            if array.shape != place.parameter.shape:
                raise DataError(f"{name} has shape {array.shape}: it needs {place.parameter.shape}")
            refuse_not_finite(np.atleast_2d(array), name, row.dtype)
            place.view(row)[...] = array
