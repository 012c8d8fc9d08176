"""A column from a list or a NumPy array."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from nunn.errors import DataError
from nunn.tables.parsing.cells import Cells, Origin, as_objects, factorize


def is_single(value: Any) -> bool:
    """Whether it is one value, and not a collection of them."""
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)


def is_list(value: Any) -> bool:
    """Whether a cell holds a list, in any of the forms that libraries give one."""
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def cells_of_values(name: str, values: Any, origin: Origin = "typed") -> Cells:
    """The cells of a list or a vector. Each value keeps its type. A matrix's cells are its rows."""
    if not isinstance(values, np.ndarray):
        return _of_objects(list(values), origin)
    if values.ndim == 2 and values.dtype.kind in "fiub" and not np.ma.is_masked(values):
        return Cells.of_array(as_objects(list(values)), origin)
    if values.ndim != 1 or values.dtype.kind == "c":
        raise DataError(f"column '{name}' must be one list of real numbers, texts or vectors")
    if np.ma.is_masked(values):
        pairs = zip(np.ma.getdata(values), np.ma.getmaskarray(values), strict=True)
        return _of_objects([None if masked else value for value, masked in pairs], origin)
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return Cells.of_array(array.astype("datetime64[us]"), origin)
    if array.dtype.kind == "m" and np.datetime_data(array.dtype)[0] in ("Y", "M", "generic"):
        raise DataError(f"column '{name}' is in a unit of no fixed length: convert it to days")
    if array.dtype.kind in "fiubm":
        return Cells.of_array(array, origin)
    return _of_objects(array.tolist(), origin)


def _of_objects(values: list[Any], origin: Origin) -> Cells:
    if set(map(type, values)) in ({float}, {np.float64}):
        return Cells.of_array(np.array(values), origin)
    distinct, places = factorize(values)
    return Cells(as_objects(list(map(_plain, distinct))), places, origin)


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's, and every library's null as None."""
    if type(value) in (str, int):  # most are, and the checks below take ten times as long
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")  # a finer unit would give an integer
    if isinstance(value, np.longdouble):  # whose `item` is itself
        value = float(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal) and value.is_nan():
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    # NaN and NaT differ from themselves, and pandas' NA gives no plain answer.
    is_null = is_single(value) and (value == value) is not True
    return None if is_null else value
