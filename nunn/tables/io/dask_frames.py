"""Dask data frames, which are read and predicted a partition at a time."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.tables.io.objects import as_table
from nunn.tables.io.table import Table

BLOCK_CELLS = 500_000


def is_dask_frame(data: Any) -> bool:
    """It cannot be one if Dask is not in use."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def current_client() -> Any:
    """The client of the cluster that Dask computes on now, or None."""
    module = sys.modules.get("distributed")
    try:
        return module.default_client() if module else None
    except ValueError:
        return None


def dask_blocks(frame: Any) -> Iterator[Table]:
    """The rows in order, in small blocks. Each partition is computed once."""
    rows_before = 0
    size = max(1, BLOCK_CELLS // max(1, len(frame.columns)))
    for partition in frame.to_delayed():
        rows = partition.compute()
        for start in range(0, len(rows), size):
            table = as_table(rows.iloc[start : start + size])
            yield replace(table, lines=rows_before + table.lines)
            rows_before += len(table)
    if not rows_before:
        raise DataError("the table is empty: it needs at least one row and one column")


def by_partition(frame: Any, model: Any, method: str, empty: Array) -> Array:
    """A lazy Dask array of what a model's method gives. `empty` is its result for no rows."""
    import dask
    import dask.array

    shared = dask.delayed(model, traverse=False)  # so that each worker is sent it once
    call: Callable[..., Any] = dask.delayed(_call)
    results = (call(shared, method, partition, empty) for partition in frame.to_delayed())
    shape = np.nan, *empty.shape[1:]
    arrays = [dask.array.from_delayed(each, shape, meta=empty) for each in results]
    joined: Array = dask.array.concatenate(arrays)
    return joined


def _call(model: Any, method: str, rows: Any, empty: Array) -> Array:
    return np.asarray(getattr(model, method)(rows)) if len(rows) else empty
