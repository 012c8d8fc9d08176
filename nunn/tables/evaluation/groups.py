"""Finds how a table's rows are related: as the user says, and as its columns show."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.runs.splits import RowStructure, connected_groups, label_encode
from nunn.tables.columns.category import RARELY_REPEATS
from nunn.tables.columns.detection import decide_time
from nunn.tables.columns.identifiers import GROUP, PERSON, ROW_NUMBER, counter_columns
from nunn.tables.columns.reader import CellReader
from nunn.tables.columns.schema import Schema
from nunn.tables.data import DUPLICATE_ROWS, RawData, TableData
from nunn.tables.evaluation.duplicates import duplicate_groups
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.levels import LevelReader, count_levels

MIN_TIMES = 3
PLACEHOLDER_SHARE = 0.2  # an identifier or a row that fills more stands for "unknown"
LARGEST_GROUP = 0.25  # as a share of the rows, of those that nunn forms unasked
SAME_VALUE = "rows with the same {}"  # a reason to group rows


def read_groups(table: Table, name: str) -> Array:
    """A number for each row, the same where a column's cells are."""
    groups = level_numbers(table[name], table.gaps)
    refuse_missing(table, name, groups, "group")
    return groups


def read_time_column(table: Table, name: str, declared: Any) -> Array:
    """A number for each row, which grows with time. `declared` is its entry in `columns`."""
    times = CellReader([decide_time(table, name, declared)]).read(table)[:, 0]
    refuse_missing(table, name, times, "time")
    if (count := len(np.unique(times))) < MIN_TIMES:
        raise DataError(
            f"the time column '{name}' needs at least {MIN_TIMES} different values, for training, "
            f"early stopping and testing, and has {count}: choose a finer column"
        )
    return times


def level_numbers(cells: Cells, markers: Collection[str]) -> Array:
    """A number for each row, the same where the cells are, and NaN for a missing value."""
    cells = cells.distinct()
    counts, spellings = count_levels(cells, markers, join=cells.origin != "category")
    return np.asarray(LevelReader(list(counts), spellings).read(cells, markers)[cells.places])


def refuse_missing(table: Table, name: str, values: Array, role: str) -> None:
    """Raise an error if a row has no group or no time."""
    if (is_missing := np.isnan(values)).any():
        raise DataError(
            f"{table.cell(name, int(is_missing.argmax()))}, but each row needs a {role}, and "
            f"{is_missing.sum():,} of {len(table):,} have none: fill them, or drop those rows"
        )


def identifier_columns(table: Table, schema: Schema) -> list[str]:
    """The names of the columns that were left out because they identify something."""
    reasons = GROUP, PERSON, RARELY_REPEATS, ROW_NUMBER
    return [
        name for name, why in schema.left_out.items() if why in reasons and name in table.columns
    ]


def grouping_columns(table: Table, data: TableData) -> list[str]:
    """The names of the identifier columns by which `find_structure` has grouped the rows."""
    names = identifier_columns(table, data.schema)
    return [name for name in names if SAME_VALUE.format(name) in data.group_reasons]


def find_structure(raw: RawData, data: TableData) -> tuple[RowStructure, list[str]]:
    """The rows' groups and times and, in words, why any were grouped that the user did not."""
    times = None if raw.times is None else raw.times[data.rows]
    if raw.groups is not None:
        return RowStructure(label_encode(raw.groups[data.rows]), times, has_given_groups=True), []
    groups = np.arange(len(data.rows))
    reasons = []
    for reason, own in _grouping_keys(raw.table, data):
        if (merged := merged_groups(groups, own)) is not None:
            groups = merged
            reasons.append(reason)
    return RowStructure(groups, times), reasons


def merged_groups(groups: Array, keys: Array) -> Array | None:
    """The groups, joined where rows share a key. None if that joins nothing, or far too much."""
    merged = connected_groups(groups, _without_placeholders(keys))
    sizes = np.bincount(merged)
    is_useful = len(sizes) <= groups.max() and sizes.max() <= LARGEST_GROUP * len(groups)
    return merged if is_useful else None


def _grouping_keys(table: Table, data: TableData) -> Iterator[tuple[str, Array]]:
    """Each way in which rows belong together: its name, and a number for each row."""
    for name in identifier_columns(table, data.schema):
        cells = table[name].distinct()
        if len(cells.values) < len(cells):
            numbers = level_numbers(cells, table.gaps)[data.rows]
            yield SAME_VALUE.format(name), numbers
    inputs = data.features.values
    if counters := counter_columns(data.features):  # duplicates may each have their own number
        inputs = np.delete(inputs, counters, axis=1)
    if inputs.size and (groups := duplicate_groups(inputs, data.targets)) is not None:
        yield DUPLICATE_ROWS, groups


def are_placeholders(keys: Array) -> Array:
    """A mask of the rows with a missing key, or with a common one, such as 0 for "unknown"."""
    groups = label_encode(keys)
    return np.isnan(keys) | (np.bincount(groups)[groups] > PLACEHOLDER_SHARE * len(groups))


def _without_placeholders(keys: Array) -> Array:
    """A group number for each row. A row with a placeholder is tied to no other."""
    alone = -1 - np.arange(len(keys))
    return label_encode(np.where(are_placeholders(keys), alone, label_encode(keys)))
