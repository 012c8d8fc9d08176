"""Ties each row of a large table to the rows of its sample that it must not be split from.

Only the sample's rows are ever held out. A network that is scored on one of them must not learn
from that row itself, nor from its group, its duplicates or its stretch of time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.detection import decide_time
from nunn.tables.columns.reader import CellReader
from nunn.tables.columns.stored_rows import NO_RELATIVE
from nunn.tables.data import DUPLICATE_ROWS, TableData
from nunn.tables.evaluation.duplicates import row_hashes
from nunn.tables.evaluation.groups import identifier_columns, refuse_missing
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import LevelReader, count_levels

FindRelatives = Callable[[Table, Array], Array]
"""From a block and its parsed values to a position in the sample for each row, or NO_RELATIVE."""


def relative_finders(sample: Table, data: TableData) -> list[FindRelatives]:
    """One for each way in which rows belong together. `data` is the sample's training rows."""
    options = data.options
    finders = [_by_key(sample.lines, np.arange(len(sample)), lambda block, _: block.lines)]
    for name in [options.group] if options.group else identifier_columns(sample, data.schema):
        if len(sample[name].distinct().values) < len(sample):
            finders.append(_by_group(sample, name))
    if options.time:
        finders.append(_by_time(sample, options.time, options.kinds.get(options.time)))
    if DUPLICATE_ROWS in data.group_reasons:
        hashes, positions = row_hashes(data.features.values), sample.lines.searchsorted(data.lines)
        finders.append(_by_key(hashes, positions, lambda _, values: row_hashes(values)))
    return finders


def _by_key(keys: Array, positions: Array, keys_of: FindRelatives) -> FindRelatives:
    """A row's relative is a row of the sample with the same key. NaN equals none."""
    order = np.argsort(keys)
    keys, positions = keys[order], positions[order]

    def find(block: Table, values: Array) -> Array:
        own = keys_of(block, values)
        places = keys.searchsorted(own).clip(max=len(keys) - 1)
        return np.where(keys[places] == own, positions[places], NO_RELATIVE)

    return find


def _by_group(sample: Table, name: str) -> FindRelatives:
    counts, spellings = count_levels(sample[name], sample.gaps)
    read = partial(LevelReader(list(counts), spellings).read, markers=sample.gaps)

    def level_numbers(block: Table, _: object = None) -> Array:
        cells = block[name].distinct()
        return np.asarray(read(cells)[cells.places])

    return _by_key(level_numbers(sample), np.arange(len(sample)), level_numbers)


def _by_time(sample: Table, name: str, declared: object) -> FindRelatives:
    """A row's relative is the latest row of the sample that is not later, or else the first."""
    reader = CellReader([decide_time(sample, name, declared)])
    sample_times = reader.read(sample)[:, 0]
    order = np.argsort(sample_times)
    sample_times = sample_times[order]

    def find(block: Table, _: Array) -> Array:
        times = reader.read(block)[:, 0]
        refuse_missing(block, name, times, "time")
        return np.asarray(order[(sample_times.searchsorted(times, "right") - 1).clip(0)])

    return find
