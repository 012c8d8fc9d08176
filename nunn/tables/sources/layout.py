"""Finds the table in a text file or a sheet: its header, and where its rows start."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import dropwhile, pairwise
from statistics import median_low
from typing import NamedTuple

from nunn.errors import DataError
from nunn.tables.remedies import setting
from nunn.tables.table import name_key, numbered_names
from nunn.tables.writing.gaps import is_number_gap

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 10

_DATE_AND_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+ \d+:")
_FIGURE = re.compile(r"[-+(]?[$€£¥]?[.,]?\d([\d.,:/ +%)-]|e[-+]?\d|T\d)*Z?", re.IGNORECASE)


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
    if header is False:
        return _without_header(sample)
    named = next((record for record in sample if expected.is_header(record.cells)), None)
    first = named or _below_titles(_below_comments(sample))
    below = [record.cells for record in sample if record.line > first.line]
    cells = _aligned(first.cells, below)
    if header is None and not named:
        columns = _columns_below(cells, below)
        is_heading = any(map(_is_word_over_figures, cells, columns))
        if not expected.has_names and not is_heading:
            return _without_header(sample)
        if not is_heading and _is_like_the_rows(cells, columns):
            raise DataError(
                f"line {first.line} looks like a row of data, not like names: add a header row, or "
                f"set {setting('header', False)}. If those are names, set {setting('header', True)}"
            )
        if not expected.has_names:
            raise DataError(
                f"line {first.line} looks like names, and training had none: set "
                f"{setting('header', True)}, or {setting('header', False)} if it is a row of data"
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


def _below_comments(sample: list[Record]) -> list[Record]:
    """Without leading lines that start with #, unless the last of them is the header."""
    rest = list(dropwhile(lambda record: record.cells[0].startswith("#"), sample))
    if len(rest) in (0, len(sample)):
        return sample
    columns = _columns_below(rest[0].cells, [record.cells for record in rest[1:]])
    has_own_header = any(map(_is_word_over_figures, rest[0].cells, columns))
    return rest if has_own_header else sample[len(sample) - len(rest) - 1 :]


def _below_titles(sample: list[Record]) -> Record:
    """The row of names. A title above it fills fewer cells."""
    first, top = sample[0], sample[: 2 * MOST_TITLE_ROWS]
    most = max(median_low(record.filled for record in sample), *(record.filled for record in top))
    # A header over an index leaves its first cell empty, or leaves it out.
    is_short = 1 < len(first.cells) < usual_width(record.cells for record in sample)
    if first.filled == most - 1 > 0 and (is_short or not first.cells[0]):
        return first
    full = [record for record in sample if record.filled >= most]
    has_figure = [any(map(is_figure, record.cells)) for record in full]
    if any(has_figure) and not has_figure[0] and sample.index(full[0]) < MOST_TITLE_ROWS:
        return full[0]
    return next(record for record in sample if record.filled > most / 2)


def _aligned(header: list[str], rows: list[list[str]]) -> list[str]:
    """A header with a cell above each column, where NumPy or R wrote it otherwise."""
    width = usual_width(rows) if rows else len(header)
    if header[0] == "#" and len(header) == width + 1:
        return header[1:]
    is_one_short = len(header) == width - 1 and any(row[-1] for row in rows if len(row) == width)
    if is_one_short and _start_with_row_names(rows):
        return ["", *header]
    return [header[0].removeprefix("# "), *header[1:]]


def _start_with_row_names(rows: list[list[str]]) -> bool:
    """They all differ, and are not the first half of 12,5 or of a date with its time."""
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or any(_DATE_AND_TIME.match(" ".join(r[:2])) for r in rows):
        return False
    if not all("".join(row[:2]).removeprefix("-").isdecimal() for row in rows):
        return True
    return names == sorted(names, key=lambda name: (len(name), name))


def _columns_below(header: list[str], rows: list[list[str]]) -> list[list[str]]:
    """The cells under each of a header's, without gaps."""
    rows = [row for row in rows if len(row) == len(header) and row != header]
    return [[row[k] for row in rows if not is_number_gap(row[k])] for k in range(len(header))]


def _is_word_over_figures(cell: str, column: list[str]) -> bool:
    is_word = not is_figure(cell) and not is_number_gap(cell) and cell not in column
    return is_word and sum(map(is_figure, column)) > len(column) / 2


def _is_like_the_rows(header: list[str], columns: list[list[str]]) -> bool:
    """It has figures, or most of its words come again below them, perhaps with other digits."""
    figures = list(filter(is_figure, header))
    if figures and not _is_series(figures):
        return True
    words = [pair for pair in zip(header, columns, strict=True) if not is_figure(pair[0])]
    alike = sum(shape_of(cell) in map(shape_of, column) for cell, column in words)
    return alike > len(words) / 2


def shape_of(text: str) -> str:
    """What is the same in texts that differ only in their numbers."""
    return re.sub(r"\d[\d.]*", "0", text)


def _is_series(figures: list[str]) -> bool:
    """Columns may be named by years, by wavelengths, or 0, 1, 2 as pandas does."""
    if not all(figure.isdecimal() and len(figure) < 10 for figure in figures):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(figures)}
    is_long_enough = len(figures) > 2 or len(figures[0]) == 4
    return is_long_enough and len(steps) == 1 and steps.pop() > 0
