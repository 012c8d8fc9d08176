"""Finds the columns that tell a panel's series apart, such as a store and an item."""

from itertools import combinations

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.features import Features
from nunn.tables.columns.identifiers import MANY_LEVELS, recurs_through_time
from nunn.tables.evaluation.duplicates import row_hashes

MIN_SERIES_ROWS = 3
MIN_UNIQUE_SHARE = 0.98  # of the rows, since a few may have been entered twice
MAX_PAIRED_COLUMNS = 8


def series_columns(inputs: Array, times: Array) -> list[int] | None:
    """The numbers of the fewest columns, two at most, for whose values no time comes twice.

    That is none for a single series. If no columns will do, it returns None.
    """
    levels = np.array([len(np.unique(values)) for values in inputs.T])
    most = len(times) / MIN_SERIES_ROWS
    keys = [k for k in np.argsort(-levels).tolist() if 1 < levels[k] <= most]
    pairs = map(list, combinations(keys[:MAX_PAIRED_COLUMNS], 2))
    for chosen in [[], *([k] for k in reversed(keys)), *pairs]:
        key = inputs[:, chosen]
        is_unique = _count_distinct(key, times[:, None]) > MIN_UNIQUE_SHARE * len(times)
        if is_unique and _count_distinct(key) <= most:
            return chosen
    return None


def _count_distinct(*matrices: Array) -> int:
    return len(np.unique(row_hashes(*matrices)))


def numbered_series(features: Features, times: Array) -> list[str]:
    """The names of such columns that hold many whole numbers, which are codes and no quantities."""
    names = []
    compared = features.encoder.compared
    for number in compared[series_columns(features.values[:, compared], times) or []]:
        column, values = features.encoder.owners[number], features.values[:, number]
        are_codes = column.type.is_plain_number and not (values % 1).any()
        are_many = len(np.unique(values)) > MANY_LEVELS  # each of fewer has a quantile to itself
        if are_codes and are_many and recurs_through_time(values, times):
            names.append(column.name)
    return names
