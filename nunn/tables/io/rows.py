"""Tells the rows of data from the others in a text file or a sheet."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.notices import Notice
from nunn.tables.io.layout import MAX_TITLE_ROWS, Layout
from nunn.tables.io.sample import SAMPLE_ROWS, Sample
from nunn.tables.io.table import Table
from nunn.tables.io.totals import total_rows

EMPTY, NOTE, TOTAL = "empty", "text about the table", "a summary of other rows"


class Block(NamedTuple):
    """Some rows. Those with too few or too many cells were padded or cut to the table's width."""

    table: Table
    ragged: Mapping[int, list[str]] = {}  # their own cells, by line


def data_rows(blocks: Iterable[Block], layout: Layout) -> Iterator[Table]:
    """The blocks without empty rows, repeated headers, notes and totals.

    The last has notices of what was skipped. Any other row with the wrong width is refused.
    """
    skipped = {EMPTY: [], NOTE: [record.line for record in layout.notes], TOTAL: []}
    for number, (block, is_last) in enumerate(_with_last_marked(blocks)):
        table = block.table
        is_ragged = np.isin(table.lines, list(block.ragged))
        is_empty = _empty_rows(table) & ~is_ragged
        is_data = ~is_empty & ~_heading_rows(table, layout)
        if is_last:
            end = _end_of_table(block, is_data, is_empty, layout.sample)
            skipped[NOTE] += table.lines[end:][is_data[end:]].tolist()
            is_data[end:] = is_empty[end:] = False
        skipped[EMPTY] += table.lines[is_empty].tolist()
        if (is_data & is_ragged).any():
            line = int(table.lines[is_data & is_ragged][0])
            raise _wrong_width(line, len(block.ragged[line]), layout)

        table = table if is_data.all() else table.take(is_data)
        is_total = total_rows(table, layout.sample, is_first=number == 0, is_last=is_last)
        skipped[TOTAL] += table.lines[is_total].tolist()
        table = table.take(~is_total) if is_total.any() else table
        if is_last:
            table = replace(table, notices=(*table.notices, *_notices(skipped, table.place)))
        if len(table):
            yield table


def _with_last_marked(blocks: Iterable[Block]) -> Iterator[tuple[Block, bool]]:
    """A short block joins the one before, so that the last has all the notes below the table."""
    held = None
    for block in blocks:
        if held and len(block.table) < SAMPLE_ROWS:
            block = Block(Table.joined([held.table, block.table]), {**held.ragged, **block.ragged})
        elif held:
            yield held, False
        held = block
    if held:
        yield held, True


def _empty_rows(table: Table) -> Array:
    """A mask of the empty rows. In a table of one column, those are missing values instead."""
    width = len(table.columns)
    return _rows_equal_to(table, [""] * width) & (width > 1)


def _heading_rows(table: Table, layout: Layout) -> Array:
    """The header and the text around it, which joined files repeat."""
    is_heading = np.isin(table.lines, [record.line for record in layout.notes])
    is_heading |= _rows_equal_to(table, layout.header)
    width = len(layout.names)
    for _, cells in [*layout.titles[-MAX_TITLE_ROWS:], *layout.notes]:
        is_heading |= _rows_equal_to(table, (cells + [""] * width)[:width])
    return is_heading


def _rows_equal_to(table: Table, texts: list[str]) -> Array:
    equal = np.full(len(table), len(texts) == len(table.columns))
    for cells, text in zip(table.columns.values(), texts, strict=False):
        if not equal.any():
            break
        equal &= cells.equals(text)
    return equal


def _end_of_table(block: Block, is_filled: Array, is_empty: Array, sample: Sample) -> int:
    """The place after the last row of data, from which on there are only notes."""
    table = block.table
    filled = np.flatnonzero(is_filled)
    # Where empty rows stand between most rows, they set nothing apart.
    is_spaced = np.count_nonzero(np.diff(filled) > 1) > max(2, len(filled) / 2)

    def texts_of(row: int) -> list[str]:
        texts = [str(cells.values[cells.places[row]]) for cells in table.columns.values()]
        return block.ragged.get(table.lines[row], texts)

    count = len(filled)  # of the rows of data
    if count > 1 and sample.is_note(texts_of(filled[-1]), is_set_apart=True):
        # In a sorted table, the last rows can be unlike the first. So they are judged by their own.
        last_rows = list(map(texts_of, filled[-SAMPLE_ROWS:]))
        sample = Sample(last_rows, sample.width, sample.known)
        for k, texts in zip(range(count - 1, 0, -1), reversed(last_rows), strict=False):
            if not sample.is_note(texts, is_set_apart=True):
                break
            is_set_apart = is_empty[filled[k] - 1] and not is_spaced
            if is_set_apart or (count == k + 1 and sample.is_note(texts)):
                count = k
    return int(filled[count - 1]) + 1 if count else 0


def _wrong_width(line: int, cells: int, layout: Layout) -> DataError:
    wanted = f"the header, line {layout.lines_above}, has" if layout.header else "others have"
    return DataError(
        f"line {line} has {cells} cells, but {wanted} {len(layout.names)}: correct or remove it"
    )


def _notices(skipped: Mapping[str, list[int]], place: str) -> Iterator[Notice]:
    """A notice for each reason to skip rows. An empty row is no cause for a warning."""
    for reason, lines in skipped.items():
        if lines:
            first = place.format(lines[0])
            rows = first if len(lines) == 1 else f"{len(lines):,} rows, the first at {first}"
            yield Notice(f"Skipped {rows}: {reason}", is_warning=reason != EMPTY)
