"""Finds a column that alone gives a target away, as one that was filled in afterwards does."""

from collections.abc import Iterator

import numpy as np

from nunn.backend import Array
from nunn.reports.findings import Finding
from nunn.tables.columns import Column
from nunn.tables.features import Features
from nunn.tables.remedies import column_setting
from nunn.tables.targets import Target
from nunn.tables.writing.levels import UNSEEN

MOST_ROWS, LEAST_PAIRS = 5000, 30
RARE_VALUE = 0.02  # as a share of the rows
# The share of a target that the column may leave open. For classes, that is 2% of wrong labels.
MOST_LEFT_OF_CLASSES, MOST_LEFT_OF_A_VALUE = 0.085, 0.03


def giveaways(target: Target, features: Features, actual: Array) -> Iterator[Finding]:
    """`actual` has the target's values or class numbers, with NaN where a row has none."""
    columns = features.encoder.columns
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(actual)))[:MOST_ROWS]
    if len(columns) < 2 or len(rows) <= LEAST_PAIRS:  # a lone column has to explain it all
        return
    y = actual[rows]
    if not target.classes:  # as ranks, so that a long tail does not decide
        y = np.searchsorted(np.sort(y), y)
    by_chance = _mean_difference(target, y, np.roll(y, 1))
    most_left = MOST_LEFT_OF_CLASSES if target.classes else MOST_LEFT_OF_A_VALUE
    for column, values in zip(columns, features.values[rows].T, strict=True):
        first, second = _neighbours(column, values)
        if len(first) < LEAST_PAIRS or not by_chance:
            continue
        left = _mean_difference(target, y[first], y[second]) / by_chance
        if left < most_left:
            evidence = (
                f"{column.name} alone explains {1 - left:.1%} of how {target.name} differs "
                "between rows"
            )
            advice = (
                "If it is not known until the target is, the scores mean nothing: train with "
                f"{column_setting(column.name, 'ignore')}"
            )
            yield Finding("a column gives the target away", evidence, advice)


def _mean_difference(target: Target, first: Array, second: Array) -> float:
    return float(np.mean(first != second if target.classes else (first - second) ** 2))


def _neighbours(column: Column, values: Array) -> tuple[Array, Array]:
    """Pairs of rows that have the same level, or that are next to each other in value."""
    if column.kind == "date":  # a smooth series is no leak, but a date that is only set later is
        values = np.isnan(values)
    _, firsts, levels, counts = np.unique(
        values, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(levels, kind="stable")
    if column.kind == "category":
        order = order[values[order] != UNSEEN]
        is_same = np.diff(levels[order]) == 0
        return order[:-1][is_same], order[1:][is_same]
    # A rare value may be one customer's, whose rows would agree whatever the column means.
    counts_fully = counts[levels] > RARE_VALUE * len(values)
    counts_fully[firsts] = True
    order = order[counts_fully[order]]
    return order[:-1], order[1:]
