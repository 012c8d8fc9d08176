"""pandas, polars and Arrow, through narwhals, which is imported only when one of them turns up."""

import sys
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.tables.io.values import cells_of_values
from nunn.tables.parsing.cells import Cells, Origin

FEW_ROWS = 16  # are read sooner cell by cell than column by column
LARGEST_WHOLE = 2.0**53  # that a float64 holds exactly


def is_frame(data: Any) -> bool:
    """Whether it is a data frame of a library that narwhals knows."""
    import narwhals as nw

    return bool(nw.dependencies.is_into_dataframe(data))


def names_of(frame: Any) -> list[str]:
    """The names of a data frame's columns."""
    import narwhals as nw

    labels = (
        frame.columns.tolist() if _is_pandas(frame, "DataFrame") else nw.from_native(frame).columns
    )
    return list(map(str, labels))


def columns_of(data: Any) -> list[tuple[Any, Cells]] | None:
    """Each column of a data frame, with its name. None for anything else."""
    import narwhals as nw

    if _is_pandas(data, "DataFrame"):
        return [(name, _cells_of_pandas(column)) for name, column in data.items()]
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise DataError("two columns have the same name: give each its own") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        if not (nw.dependencies.get_pyarrow() and hasattr(data, "__arrow_c_stream__")):
            return None
        frame = nw.from_arrow(data, backend="pyarrow")
    return [(series.name, cells_of_series(series)) for series in frame.iter_columns()]


def as_matrix(data: Any) -> tuple[list[str], Array] | None:
    """The names and cells of a pandas row, of a few rows, or of a frame of numbers alone.

    None for anything else. narwhals would take a hundred times as long, a column at a time.
    """
    if _is_pandas(data, "Series"):
        labels, matrix = data.index, data.to_numpy()
    elif _is_pandas(data, "DataFrame"):
        labels, matrix = data.columns, _cells_of_frame(data)
    else:
        return None
    names = list(map(str, labels.tolist()))
    return (names, matrix) if matrix is not None and len(set(names)) == len(names) else None


def _cells_of_frame(frame: Any) -> Array | None:
    kinds = {dtype.kind for dtype in set(frame.dtypes.tolist())}
    if kinds <= set("fiu"):
        numbers: Array = frame.to_numpy()
        if numbers.dtype != object and (
            {"f"} == kinds or not (abs(numbers) >= LARGEST_WHOLE).any()
        ):
            return numbers
    return frame.to_numpy(object) if len(frame) <= FEW_ROWS else None


def as_series(values: Any) -> Any:
    """A narwhals Series over a library's column, or None."""
    import narwhals as nw

    pandas = nw.dependencies.get_pandas()
    if pandas and isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
        values = pandas.Series(values)
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    series = nw.from_native(values, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def row_of(data: Any, names: Collection[str]) -> dict[Any, Any] | list[Any] | None:
    """A Series as one row: by name if it has labels, and else in order. None for anything else."""
    import narwhals as nw

    if (series := as_series(data)) is None:
        return None
    values = list(series.to_list())
    index = nw.maybe_get_index(series)
    labels = [] if index is None else list(index)
    is_numbered = labels == list(range(len(labels))) and not set(names) & set(map(str, labels))
    return values if is_numbered else dict(zip(labels, values, strict=True))


def cells_of_series(series: Any, *, is_category: bool = False) -> Cells:
    """The cells of a narwhals Series."""
    import narwhals as nw

    dtype = series.dtype
    is_category = is_category or dtype in (nw.Categorical, nw.Enum)
    origin: Origin = "category" if is_category else "typed"
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        in_utc = series.to_numpy()  # which, unlike a conversion, needs no database of zones
        return Cells.of_array(in_utc.astype("datetime64[us]"), origin, dtype.time_zone)
    # NumPy has a null for floats and times only.
    is_exact = (dtype.is_integer() or dtype == nw.Boolean) and not series.null_count()
    fits_numpy = is_exact or dtype.is_float() or dtype in (nw.Datetime, nw.Duration)
    # Each list then stays one array, where Python's floats would take several times the memory.
    fits_numpy = fits_numpy or (isinstance(dtype, nw.List | nw.Array) and _holds_floats(series))
    try:
        values = series.to_numpy() if fits_numpy else series.to_list()
    except (OverflowError, ValueError) as error:
        raise DataError(
            f"column '{series.name}' has a value that Python cannot hold ({error}): make it null"
        ) from None
    return cells_of_values(str(series.name), values, origin)


def _holds_floats(lists: Any) -> bool:
    return bool(lists.dtype.inner.is_float() and not lists.null_count())


def _is_pandas(data: Any, kind: str) -> bool:
    """Whether it is one of pandas' objects, which this tells without importing pandas."""
    return type(data) is getattr(sys.modules.get("pandas"), kind, None)


def _cells_of_pandas(column: Any) -> Cells:
    """The commonest kinds of column are read directly, which is several times as fast."""
    name, dtype = str(column.name), column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return cells_of_values(name, column.to_numpy())
    if not isinstance(dtype, sys.modules["pandas"].StringDtype):
        return cells_of_series(as_series(column))
    places, distinct = column.array.factorize(use_na_sentinel=False)
    cells = cells_of_values(name, distinct.tolist())
    return replace(cells, places=cells.places[places])
