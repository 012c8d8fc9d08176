"""Finds leakage: a column that alone reveals a target, as one filled in afterwards does."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from nunn.backend import Array
from nunn.remedies import column_setting
from nunn.reports.findings import Finding
from nunn.runs.splits import label_encode
from nunn.tables.columns.column import Column
from nunn.tables.columns.features import Features
from nunn.tables.columns.identifiers import is_counter
from nunn.tables.columns.targets import Target
from nunn.tables.evaluation.duplicates import row_hashes
from nunn.tables.evaluation.neighbours import MIN_PAIRS, Differences, consecutive
from nunn.tables.evaluation.series import series_columns
from nunn.tables.parsing.levels import UNSEEN

MAX_ROWS = 3000
RARE_VALUE = 0.02  # as a share of the rows
# The share of a target that a leak leaves unexplained. For classes, that is 2% of wrong labels.
MAX_UNEXPLAINED_CLASSES, MAX_UNEXPLAINED_VARIANCE = 0.085, 0.03
# A lagged input is hardly better than the naive forecast, which is the series' last value.
MAX_SHARE_OF_NAIVE_ERROR = 0.25


def leaks(
    target: Target, features: Features, actual: Array, times: Array | None
) -> Iterator[Finding]:
    """A finding for each such column. `actual` has NaN where a row has no target."""
    columns = features.encoder.columns
    is_known = ~np.isnan(actual)
    if len(columns) < 2 or is_known.sum() <= MIN_PAIRS:  # a single column has to explain it all
        return
    differences = Differences(target, actual[is_known])
    sample = np.random.default_rng(0).permutation(is_known.sum())[:MAX_ROWS]
    max_unexplained = MAX_UNEXPLAINED_CLASSES if target.classes else MAX_UNEXPLAINED_VARIANCE

    @cache
    def naive_error() -> float:
        inputs = features.values[np.ix_(is_known, features.encoder.compared)]
        return np.inf if times is None else _step_in_time(differences, inputs, times[is_known])

    def share_explained(column: Column, values: Array) -> float | None:
        """The share of the target that a column explains, or None if that is no leak."""
        for rows in _all_and_filled(sample, values):
            first, second = (rows[each] for each in _neighbours(column, values[rows]))
            if len(first) < MIN_PAIRS or not (by_chance := differences.by_chance(rows)):
                continue
            left = differences.between(first, second).mean()
            if (
                left < max_unexplained * by_chance
                and left <= MAX_SHARE_OF_NAIVE_ERROR * naive_error()
            ):
                return float(1 - left / by_chance)
        return None

    found = {}
    for column, all_values in features.by_value():
        share = share_explained(column, all_values[is_known])
        # A value that follows a counter is a curve. Classes that do may come from a sorted file.
        if share and (target.classes or not is_counter(column, all_values)):
            found[column.name] = _finding(column, target, share)
    yield from found.values()


def _finding(column: Column, target: Target, share: float) -> Finding:
    evidence = f"{column.name} alone explains {share:.1%} of how {target.name} differs between rows"
    advice = (
        "If it is not known until the target is, the scores mean nothing: train with "
        f"{column_setting(column.name, 'ignore')}"
    )
    return Finding("possible target leakage", evidence, advice)


def _all_and_filled(rows: Array, values: Array) -> Iterator[Array]:
    """All the rows, and then those where the column is filled. A leak may show in either."""
    yield rows
    filled = rows[~np.isnan(values[rows])]
    if MIN_PAIRS < len(filled) < len(rows):
        yield filled


def _neighbours(column: Column, values: Array) -> tuple[Array, Array]:
    """Pairs of rows that have the same level, or that are next to each other in value."""
    if column.type.is_timestamp:  # a smooth series is no leak, but a date that is only set later is
        values = np.isnan(values)
    _, firsts, levels, counts = np.unique(
        values, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(levels, kind="stable")
    if column.type.is_categorical:
        first, second, is_same = consecutive(order[values[order] != UNSEEN], levels)
        return first[is_same], second[is_same]
    # A rare value may be one customer's, whose rows would agree whatever the column means.
    counts_fully = counts[levels] > RARE_VALUE * len(values)
    counts_fully[firsts] = True
    order = order[counts_fully[order]]
    return order[:-1], order[1:]


def _step_in_time(differences: Differences, inputs: Array, times: Array) -> float:
    """The mean difference between one time and the next in the same series."""
    if key := series_columns(inputs, times):
        series = label_encode(row_hashes(inputs[:, key]))
    elif key is None:  # no column tells the series apart, but each may lie together in the file
        series = np.cumsum(np.diff(times, prepend=times[0]) <= 0)
    else:
        series = np.zeros(len(times), int)
    first, second, is_same = consecutive(np.lexsort([times, series]), series)
    steps = differences.between(first[is_same], second[is_same])
    return float(steps.mean()) if len(steps) >= MIN_PAIRS else np.inf
