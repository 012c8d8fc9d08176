"""Relates each row of a large table to the rows of its sample that it must not be split from.

Only the sample's rows are ever held out. A network that is scored on one of them must not learn
from that row itself, nor from its group, its duplicates or its stretch of time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.detection import decide_time
from nunn.tables.columns.identifiers import counter_columns
from nunn.tables.columns.reader import CellReader
from nunn.tables.columns.stored_rows import UNRELATED
from nunn.tables.data import DUPLICATE_ROWS, TableData
from nunn.tables.evaluation.duplicates import row_hashes
from nunn.tables.evaluation.groups import are_placeholders, grouping_columns, refuse_missing
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import LevelReader, count_levels

ByRow = Callable[[Table, Array], Array]
"""From a block of rows and their parsed values to a number for each row."""


def related_row_finders(sample: Table, values: Array, data: TableData) -> list[ByRow]:
    """One for each way in which rows belong together. It gives positions in `sample`, or UNRELATED.

    `sample` has the training rows, which are `data`, and any validation rows. `values` are theirs.
    """
    options = data.options
    by_key = partial(_by_key, sample, values)
    finders = [by_key(lambda block, _: block.lines)]
    if options.group:
        finders.append(by_key(_level_numbers(sample, options.group)))
    for name in grouping_columns(sample, data):
        finders.append(by_key(_level_numbers(sample, name), may_have_placeholders=True))
    if options.time:
        finders.append(_by_time(sample, options.time, options.kinds.get(options.time)))
    if DUPLICATE_ROWS in data.group_reasons:
        finders.append(by_key(_hashes(counter_columns(data.features)), may_have_placeholders=True))
    return finders


def _by_key(
    sample: Table, values: Array, keys_of: ByRow, *, may_have_placeholders: bool = False
) -> ByRow:
    """A row is related to a row of the sample with the same key. NaN equals none."""
    keys = keys_of(sample, values)
    positions = np.arange(len(sample))
    if may_have_placeholders:
        positions[are_placeholders(keys)] = UNRELATED
    order = np.argsort(keys)
    keys, positions = keys[order], positions[order]

    def find(block: Table, values: Array) -> Array:
        own = keys_of(block, values)
        places = keys.searchsorted(own).clip(max=len(keys) - 1)
        return np.where(keys[places] == own, positions[places], UNRELATED)

    return find


def _level_numbers(sample: Table, name: str) -> ByRow:
    counts, spellings = count_levels(sample[name], sample.gaps)
    reader = LevelReader(list(counts), spellings)

    def read(block: Table, _: Array) -> Array:
        cells = block[name].distinct()
        return np.asarray(reader.read(cells, sample.gaps)[cells.places])

    return read


def _hashes(counters: list[int]) -> ByRow:
    """Duplicates may each have their own number, so the `counters` among the values are skipped."""
    return lambda _, values: row_hashes(np.delete(values, counters, axis=1))


def _by_time(sample: Table, name: str, declared: object) -> ByRow:
    """A row is related to the latest row of the sample that is not later, or else to the first."""
    reader = CellReader([decide_time(sample, name, declared)])
    sample_times = reader.read(sample)[:, 0]
    order = np.argsort(sample_times)
    sample_times = sample_times[order]

    def find(block: Table, _: Array) -> Array:
        times = reader.read(block)[:, 0]
        refuse_missing(block, name, times, "time")
        return np.asarray(order[(sample_times.searchsorted(times, "right") - 1).clip(0)])

    return find
