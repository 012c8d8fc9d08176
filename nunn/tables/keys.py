"""Finds a key: an input with many levels and few rows each, such as a device's serial number.

The networks may learn its levels by heart, and nunn cannot know whether new rows will repeat them.
So such a table is scored both ways.
"""

from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.runs.splits import Relations
from nunn.tables.columns import Column
from nunn.tables.identifiers import FEW_ROWS, MANY_LEVELS
from nunn.tables.inference import Examples, Told
from nunn.tables.neighbours import MIN_PAIRS, Differences, consecutive
from nunn.tables.relating import merged_groups
from nunn.tables.table import Table
from nunn.tables.writing.levels import UNSEEN

MIN_SHARE = 0.5  # of the rows, that must be in small levels
# The share of a target that the levels must explain. Numbers need more, since equal measurements
# often come from related rows, as equal plots do from one street.
MIN_EFFECTS = {"category": 0.05, "number": 0.2}
STANDARD_ERRORS = 3.5  # strict, since every column is tried


class Key(NamedTuple):
    """A column's name, and groups of rows that keep each of its levels together."""

    column: str
    groups: Array


def find_key(table: Table, examples: Examples, relations: Relations, told: Told) -> Key | None:
    """The one whose levels say most of a target. A declared kind settles the question."""
    best, best_effect = None, 0.0
    for column, values in zip(examples.schema.columns, examples.features.values.T, strict=True):
        is_declared = column.name in told.kinds or table[column.name].origin == "category"
        if is_declared or (levels := _levels(column, values)) is None:
            continue
        effect = max(
            _effect(column, levels, relations.groups, examples, number)
            for number in range(len(examples.schema.targets))
        )
        is_best = effect > max(best_effect, MIN_EFFECTS[column.kind])
        if is_best and (groups := merged_groups(relations.groups, levels)) is not None:
            best, best_effect = Key(column.name, groups), effect
    return best


def _levels(column: Column, values: Array) -> Array | None:
    """Its values, with NaN for no level, if many codes or whole numbers have few rows each."""
    if column.kind not in MIN_EFFECTS:
        return None
    levels = np.where(values == UNSEEN, np.nan, values) if column.kind == "category" else values
    if (levels % 1 > 0).any():
        return None
    _, places, counts = np.unique(levels, return_inverse=True, return_counts=True, equal_nan=False)
    is_small = (counts > 1) & (counts <= FEW_ROWS)
    if is_small.sum() <= MANY_LEVELS or counts[is_small].sum() <= MIN_SHARE * len(values):
        return None
    # Among numbers, one that fills many rows is a heap, such as 0 for "none", and not a code.
    return np.where(is_small[places], levels, np.nan) if column.kind == "number" else levels


def _effect(column: Column, levels: Array, groups: Array, examples: Examples, number: int) -> float:
    """How much more alike a target is within a level than between two, as a share of its spread.

    Numbers are compared with the next larger ones, so that a smooth effect does not count.
    """
    actual = examples.targets[:, number]
    is_used = ~(np.isnan(levels) | np.isnan(actual))
    if is_used.sum() <= MIN_PAIRS:
        return 0
    levels, groups = levels[is_used], groups[is_used]
    differences = Differences(examples.schema.targets[number], actual[is_used])
    random = np.random.default_rng(0)
    first, second, is_same = consecutive(np.lexsort([random.random(len(levels)), levels]), levels)
    # Rows of one group say nothing here, since every split keeps those together already.
    is_within = is_same & (groups[first] != groups[second])
    within = differences.between(first[is_within], second[is_within])
    if column.kind == "category":
        between = differences.between(first, random.permutation(second))
    else:
        between = differences.between(first[~is_same], second[~is_same])
    if min(len(within), len(between)) < MIN_PAIRS or not (by_chance := differences.by_chance()):
        return 0
    gain = between.mean() - within.mean()
    standard_error = (between.var() / len(between) + within.var() / len(within)) ** 0.5
    return float(gain / by_chance) if gain > STANDARD_ERRORS * standard_error else 0
