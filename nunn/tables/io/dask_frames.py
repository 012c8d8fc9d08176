"""Dask data frames, which are read and predicted a partition at a time."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.tables.io.objects import EMPTY_TABLE, as_table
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
        raise DataError(EMPTY_TABLE)


def predict_by_partition(frame: Any, model: Any) -> Array:
    """A model's outputs. Each partition is predicted where it is computed, and is not sent back."""
    import dask

    shared = dask.delayed(model, traverse=False)  # so that each worker is sent it once
    predict = dask.delayed(_predict)
    outputs = dask.compute(*(predict(shared, partition) for partition in frame.to_delayed()))
    if not (filled := [each for each in outputs if each is not None]):
        raise DataError(EMPTY_TABLE)
    return np.concatenate(filled)


def _predict(model: Any, rows: Any) -> Array | None:
    return np.asarray(model.predict(rows)) if len(rows) else None
