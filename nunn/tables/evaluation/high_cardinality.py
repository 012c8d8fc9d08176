"""Finds high-cardinality columns: many levels with few rows each, as a serial number has.

The networks may memorize those levels, and nunn cannot know whether new rows will repeat them. So
such a table is scored both for new levels and for known ones.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.column import Column
from nunn.tables.columns.identifiers import FEW_ROWS, MANY_LEVELS
from nunn.tables.columns.target_scaling import MIN_ROWS_PER_SLOPE
from nunn.tables.columns.targets import Target
from nunn.tables.data import TableData
from nunn.tables.evaluation.groups import level_numbers, merged_groups
from nunn.tables.evaluation.neighbours import MIN_PAIRS, Differences, consecutive
from nunn.tables.io.table import Table

MIN_SHARE = 0.5  # of the rows, that must be in small levels
MIN_EFFECT = 0.05  # the share of a target that the levels must explain
STANDARD_ERRORS = 3.5  # strict, since every column is tried


class HighCardinality(NamedTuple):
    """A column's name, and groups of rows that keep each of its levels together."""

    column: str
    groups: Array


def find_high_cardinality(table: Table, data: TableData) -> dict[int, HighCardinality]:
    """For each target number, the high-cardinality column that explains most of that target."""
    options, structure = data.options, data.structure
    # Groups and times already say which rows are new, and a surrogate's grid only looks like codes.
    is_settled = structure.has_given_groups or structure.times is not None
    if is_settled or options.is_warm_start or options.is_partial_fit or options.is_refined:
        return {}
    found: dict[int, HighCardinality] = {}
    unexplained = cache(partial(_unexplained, data))
    best_effects = np.full(len(data.schema.targets), MIN_EFFECT)
    for column, values in data.features.by_value():
        is_declared = column.name in options.kinds or table[column.name].origin == "category"
        if is_declared or not column.type.may_be_identifier:
            continue
        if column.type.unseen_share:  # then its values may lack the rarer levels
            values = level_numbers(table[column.name], table.gaps)[data.rows]
        if (levels := _small_levels(column, values)) is None:
            continue
        for number, best_effect in enumerate(best_effects):
            target = data.schema.targets[number]
            effect = _effect(column, levels, structure.groups, target, unexplained(number))
            is_best = effect > best_effect
            if is_best and (groups := merged_groups(structure.groups, levels)) is not None:
                found[number], best_effects[number] = HighCardinality(column.name, groups), effect
    return found


def _small_levels(column: Column, levels: Array) -> Array | None:
    """Each row's level or NaN, if many codes or whole numbers have few rows each."""
    if (levels % 1 > 0).any():
        return None
    _, places, counts = np.unique(levels, return_inverse=True, return_counts=True, equal_nan=False)
    is_small = (counts > 1) & (counts <= FEW_ROWS)
    if is_small.sum() <= MANY_LEVELS or counts[is_small].sum() <= MIN_SHARE * len(levels):
        return None
    # Among numbers, one that fills many rows is a heap, such as 0 for "none", and not a code.
    return levels if column.type.is_categorical else np.where(is_small[places], levels, np.nan)


def _unexplained(data: TableData, number: int) -> Array:
    """A value less its linear trend, since growth over time could hide how its subjects differ."""
    actual = data.targets[:, number]
    is_known = ~np.isnan(actual)
    columns = len(data.schema.encoder.compared)
    if data.schema.targets[number].classes or is_known.sum() < MIN_ROWS_PER_SLOPE * columns:
        return actual
    terms = np.column_stack([np.ones(len(actual)), data.features.trend_terms()])
    slopes = np.linalg.lstsq(terms[is_known], actual[is_known])[0]
    return np.asarray(actual - terms @ slopes)


def _effect(column: Column, levels: Array, groups: Array, target: Target, actual: Array) -> float:
    """How much more alike a target is within a level than between two, as a share of its spread.

    Numbers are compared with the next larger ones, so that a smooth effect does not count.
    """
    is_used = ~(np.isnan(levels) | np.isnan(actual))
    if is_used.sum() <= MIN_PAIRS:
        return 0
    levels, groups = levels[is_used], groups[is_used]
    differences = Differences(target, actual[is_used])
    random = np.random.default_rng(0)
    first, second, is_same = consecutive(np.lexsort([random.random(len(levels)), levels]), levels)
    # Rows of one group say nothing here, since every split keeps those together already.
    is_within = is_same & (groups[first] != groups[second])
    within = differences.between(first[is_within], second[is_within])
    if column.type.is_categorical:
        between = differences.between(first, random.permutation(second))
    else:
        between = differences.between(first[~is_same], second[~is_same])
    if min(len(within), len(between)) < MIN_PAIRS or not (by_chance := differences.by_chance()):
        return 0
    gain = between.mean() - within.mean()
    standard_error = within.std() * (1 / len(between) + 1 / len(within)) ** 0.5
    return float(gain / by_chance) if gain > STANDARD_ERRORS * standard_error else 0
