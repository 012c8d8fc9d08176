"""Finds the table in a text file or a sheet: its header, and the rows that are examples."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.tables.cells import Cells
from nunn.tables.remedies import setting
from nunn.tables.table import Table, name_key, numbered_names
from nunn.tables.writing.gaps import is_number_gap

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 10

_FIGURE = re.compile(r"[-+(]?[$€£¥]?[.,]?\d([\d.,:/ +%)-]|e[-+]?\d|T\d)*Z?", re.IGNORECASE)
_TOTALS = ("total", "totals", "grand total", "sum")


def is_figure(text: str) -> bool:
    """Whether a cell looks like a number, a date or a time."""
    return bool(_FIGURE.fullmatch(text))


class Record(NamedTuple):
    """A row's stripped cells, and the line on which it ends."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Expected(NamedTuple):
    """What a model knows of the files that it predicts from."""

    names: Collection[str] = ()
    has_names: bool = True

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row holds all of the model's names."""
        return bool(self.names) and set(map(name_key, self.names)) <= set(map(name_key, cells))


class Layout(NamedTuple):
    """The columns' names, and where the rows start."""

    names: list[str]
    header: list[str]  # as it is written: a cell for each name, or none
    lines_above: int

    @property
    def has_names(self) -> bool:
        return bool(self.header)


def find_layout(sample: list[Record], header: bool | None, expected: Expected) -> Layout:
    """From the first rows that are not empty. `header` is what the user said."""
    named = [record for record in sample[:MOST_TITLE_ROWS] if expected.is_header(record.cells)]
    if header is False or (header is None and not named and not expected.has_names):
        return _without_header(sample)
    first = named[0] if named else _below_titles(sample)
    below = [record.cells for record in sample if record.line > first.line]
    cells = _aligned(first.cells, below)
    if header is None and not named and _is_like_the_rows(cells, below):
        raise DataError(
            f"line {first.line} looks like a row of data, not like names: add a header row, or "
            f"set {setting('header', False)}. If those are names, set {setting('header', True)}"
        )
    names = [name or f"Unnamed: {k}" for k, name in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"its header, line {first.line}, repeats '{repeated[0]:.60}': give each column its "
            f"own name. If that line is data, set {setting('header', False)}"
        )
    return Layout(names, cells, first.line)


def usual_width(rows: Iterable[list[str]]) -> int:
    """The commonest number of cells, or the greater of two that are as common."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def _without_header(sample: list[Record]) -> Layout:
    width = usual_width(record.cells for record in sample)
    first = next(each for each in sample if len(each.cells) == width or each.filled > width / 2)
    lines_within = sum(cell.count("\n") for cell in first.cells)
    return Layout(numbered_names(width), [], first.line - lines_within - 1)


def _below_titles(sample: list[Record]) -> Record:
    """The row of names. A title above it fills fewer cells."""
    most = max(record.filled for record in sample)
    first = sample[0]
    # A header over an index leaves its first cell empty, or leaves it out.
    is_over_index = not first.cells[0] or len(first.cells) < usual_width(r.cells for r in sample)
    full = [record for record in sample if record.filled == most]
    has_figure = [any(map(is_figure, record.cells)) for record in full]
    names_over_figures = any(has_figure) and not has_figure[0]
    if first.filled == most - 1 > 0 and is_over_index and not names_over_figures:
        return first
    if names_over_figures and sample.index(full[0]) < MOST_TITLE_ROWS:
        return full[0]
    return next(record for record in sample if record.filled > most / 2)


def _aligned(header: list[str], rows: list[list[str]]) -> list[str]:
    """A header with a cell above each column, where NumPy or R wrote it otherwise."""
    width = usual_width(rows) if rows else len(header)
    if header[0] == "#" and len(header) == width + 1:
        return header[1:]
    is_one_short = len(header) == width - 1 and any(row[-1] for row in rows if len(row) == width)
    if is_one_short and len({row[0] for row in rows}) == len(rows):
        return ["", *header]
    return [header[0].removeprefix("# "), *header[1:]]


def _is_like_the_rows(header: list[str], rows: list[list[str]]) -> bool:
    """No word stands over figures, and most cells are figures or come again in their column."""
    rows = [row for row in rows if len(row) == len(header) and row != header]
    alike = 0
    for k, cell in enumerate(header):
        column = [row[k] for row in rows if not is_number_gap(row[k])]
        is_word = not is_figure(cell) and not is_number_gap(cell)
        if is_word and cell not in column and sum(map(is_figure, column)) > len(column) / 2:
            return False
        alike += cell in column
    figures = list(filter(is_figure, header))
    if figures and not _is_series(figures):
        return True
    return alike - len(figures) > (len(header) - len(figures)) / 2


def _is_series(figures: list[str]) -> bool:
    """Columns may be named by years, by wavelengths, or 0, 1, 2 as pandas does."""
    if not all(figure.isdecimal() and len(figure) < 10 for figure in figures):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(figures)}
    is_long_enough = len(figures) > 2 or len(figures[0]) == 4
    return is_long_enough and len(steps) == 1 and steps.pop() > 0


def example_rows(blocks: Iterable[Table], layout: Layout) -> Iterator[Table]:
    """The blocks without empty rows and repeated headers. A last row of totals is refused."""
    last = None
    skipped: list[int] = []
    for block in blocks:
        is_empty = _rows_equal_to(block, [""] * len(block.columns))
        if len(block.columns) == 1:  # then an empty row is a gap
            is_empty[:] = False
        skipped += block.lines[is_empty].tolist()
        is_dropped = is_empty | _rows_equal_to(block, layout.header)  # joined files repeat it
        if is_dropped.all():
            continue
        if last is not None:
            yield last
        between = [line for line in skipped if line < block.lines[~is_dropped][-1]]
        skipped = skipped[len(between) :]
        last = block.take(~is_dropped) if is_dropped.any() else block
        last = replace(last, skipped=tuple(between))
    if last is not None:
        _refuse_totals(last)
        yield last


def _rows_equal_to(block: Table, texts: list[str]) -> Array:
    equal = np.full(len(block), bool(texts))
    for cells, text in zip(block.columns.values(), texts, strict=False):
        if not equal.any():
            break
        equal &= (cells.values.astype(object) == text)[cells.places]
    return equal


def _refuse_totals(block: Table) -> None:
    """Such a row has a label of its own, and empty cells or sums."""
    columns = list(block.columns.values())
    labelled = [cells for cells in columns[:2] if str(cells[-1]).lower().rstrip(":") in _TOTALS]
    if not labelled or len(block) < 3:
        return
    label = labelled[0].distinct()
    is_own = label.counts()[label.places[-1]] == 1
    if is_own and any(cells[-1] == "" or _ends_with_its_longest(cells) for cells in columns):
        raise DataError(
            f"{block.place.format(block.lines[-1])} is a row of totals, not an example: remove it"
        )


def _ends_with_its_longest(cells: Cells) -> bool:
    """Whether the last cell is a figure with as many digits as any, as a sum would be."""
    lengths = [len(str(value)) for value in cells.objects()]
    return is_figure(str(cells[-1])) and lengths[cells.places[-1]] == max(lengths)
