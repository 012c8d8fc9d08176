"""Finds the rows of a large table that a random sample misses, but that must have their say."""

from collections.abc import Iterator

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.outliers import MAX_TYPOS, OUTLIER_JUMP
from nunn.tables.columns.reader import CellReader
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.columns.targets import Target
from nunn.tables.config import TableConfig
from nunn.tables.data import TableData
from nunn.tables.evaluation.duplicates import row_hashes
from nunn.tables.io.spilled import SpilledTable
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import UNSEEN, level_text

MAX_NEW_CLASSES = 2000  # which is more than a target may have
FEW_VALUES = 2  # as one value and a missing one are
ROWS_PER_COLUMN = 10


def lines_of_rare_values(table: SpilledTable) -> Iterator[int]:
    """For each column that may seem constant or empty, a few rows with some other value."""
    for name in table.sample.columns:
        cells = table.sample[name].distinct()
        if len(cells.values) > FEW_VALUES:
            continue
        known = set(map(level_text, cells.objects()))
        lines: list[int] = []
        for block in table.blocks([name]):
            own = block[name].distinct()
            is_new = np.array([level_text(each) not in known for each in own.objects()])
            lines += block.lines[is_new[own.places]][:ROWS_PER_COLUMN].tolist()
        yield from lines[:ROWS_PER_COLUMN]


def lines_of_duplicates(
    table: SpilledTable, validation: Table, data: TableData, config: TableConfig
) -> Iterator[int]:
    """A row for each validation row with the same inputs, so that the usual check finds them."""
    reader = SchemaReader(data.schema, labelled=False)
    wanted = row_hashes(reader.read(validation.with_options(config))[0].values)
    for block in table.blocks():
        hashes = row_hashes(reader.read(block.with_options(config))[0].values)
        found, rows, _ = np.intersect1d(hashes, wanted, return_indices=True)
        wanted = np.setdiff1d(wanted, found)
        yield from block.lines[rows].tolist()


def lines_of_rare_targets(
    table: SpilledTable, data: TableData, config: TableConfig
) -> Iterator[int]:
    """The lines of a few rows whose targets would have changed the schema, had it known them."""
    for target, known in zip(data.schema.targets, data.targets.T, strict=True):
        blocks = (block.with_options(config) for block in table.blocks([target.name]))
        reader = CellReader([target], data.schema.gaps)
        parsed = ((block, reader.read(block)[:, 0]) for block in blocks)
        if target.classes:
            yield from _lines_of_new_classes(target, parsed)
        else:
            yield from _lines_of_extremes(known[~np.isnan(known)], parsed)


def _lines_of_new_classes(target: Target, parsed: Iterator[tuple[Table, Array]]) -> list[int]:
    """One for each class that the sample lacks. Past some count, the target is refused anyway."""
    lines: dict[str, int] = {}
    for block, values in parsed:
        for row in np.flatnonzero(values == UNSEEN).tolist():
            if len(lines) < MAX_NEW_CLASSES:
                lines.setdefault(level_text(block[target.name][row]), block.lines[row])
    return list(lines.values())


def _lines_of_extremes(known: Array, parsed: Iterator[tuple[Table, Array]]) -> list[int]:
    """The furthest few if they may be outliers, and the lowest if a floor would exclude it."""
    median, least_sign = np.median(known), np.sign(known.min())
    far = OUTLIER_JUMP * np.abs(known - median).max()
    furthest: list[tuple[float, int]] = []
    lowest: list[tuple[float, int]] = []
    for block, values in parsed:
        is_far, is_low = np.abs(values - median) > far, np.sign(values) < least_sign
        furthest += zip(np.abs(values[is_far] - median), block.lines[is_far], strict=True)
        lowest += zip(values[is_low], block.lines[is_low], strict=True)
        furthest, lowest = sorted(furthest)[-MAX_TYPOS:], sorted(lowest)[:1]
    return [line for _, line in [*furthest, *lowest]]
