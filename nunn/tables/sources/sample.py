"""The first rows of a text file or a sheet, which show what its rows of data look like."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from statistics import median_low
from typing import NamedTuple

from nunn.tables.writing.gaps import is_number_gap

SAMPLE_ROWS = 200
SAMPLE_COLUMNS = 100  # of a wide table, which are evidence enough

_FIGURE = re.compile(r"[-+(]?[$€£¥]?[.,]?\d([\d.,:/ +%)-]|e[-+]?\d|T\d)*Z?", re.IGNORECASE)
_DIGITS = re.compile(r"\d[\d.]*")
_RULE = re.compile(r"(?=.*[-=_]{5})[-=_+:| ]*")  # as is drawn under a header


def is_figure(text: str) -> bool:
    """Whether a cell looks like a number, a date or a time."""
    return bool(_FIGURE.fullmatch(text))


def shape_of(text: str) -> str:
    """What is the same in texts that differ only in their numbers."""
    return _DIGITS.sub("0", text)


class Record(NamedTuple):
    """A row's stripped cells, and the line on which it ends."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def usual_width(rows: Iterable[list[str]]) -> int:
    """The commonest number of cells, or the greater of two that are as common."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


class SampleColumn:
    """The cells of one column, without its missing values."""

    def __init__(self, cells: Sequence[str]) -> None:
        self._cells = cells

    @cached_property
    def _filled(self) -> list[str]:
        return [cell for cell in self._cells if not is_number_gap(cell)]

    @cached_property
    def shapes(self) -> Counter[str]:
        """How many cells have each shape."""
        return Counter(map(shape_of, self._filled))

    @cached_property
    def holds_figures(self) -> bool:
        """Whether most of its cells are figures, or start like one, as `72 kg` does."""
        count = sum(cell[0].isdigit() or is_figure(cell) for cell in self._filled)
        return count > len(self._filled) / 2

    def accepts(self, cell: str) -> bool:
        """Whether a cell is a figure among figures, or has a shape that the column repeats."""
        if is_figure(cell) and self.holds_figures:
            return True
        return self.shapes[shape_of(cell)] > 1

    def rejects(self, cell: str) -> bool:
        """Whether a cell is a word where figures belong."""
        is_word = not is_figure(cell) and not is_number_gap(cell) and not cell[0].isdigit()
        return is_word and self.holds_figures and not self.accepts(cell)


class Sample:
    """The first columns of the rows that have the table's width."""

    def __init__(self, rows: Iterable[list[str]], width: int) -> None:
        # Joined files repeat their header, which must not make it look like data. A row that
        # follows itself is data.
        runs = groupby(row for row in rows if len(row) == width)
        distinct = {tuple(row): list(run) for row, run in runs}
        kept = [row for run in distinct.values() for row in run]
        self.width = width
        self.usual_filled = median_low([sum(map(bool, row)) for row in kept] or [width])
        numbers = range(min(width, SAMPLE_COLUMNS))
        self.columns = [SampleColumn([row[k] for row in kept]) for k in numbers]

    def has_word_among_figures(self, cells: Sequence[str]) -> bool:
        """Names, units and remarks do."""
        return any(map(SampleColumn.rejects, self.columns, cells))

    def is_note(self, cells: Sequence[str], *, is_set_apart: bool = False) -> bool:
        """Whether a row above or below the table is text about it, such as units or a source.

        Such a row has a word among figures, or the wrong width, and no cell that is like its
        column. Below an empty row, a short or half-empty one needs only one cell that is unlike.
        """
        if _RULE.fullmatch(" ".join(cells)):
            return True
        if self.width == 1:  # then a word is more likely a bad cell
            return False
        filled = sum(not is_number_gap(cell) for cell in cells[:SAMPLE_COLUMNS])
        accepted = sum(map(SampleColumn.accepts, self.columns, cells))
        is_ragged = len(cells) != self.width
        is_half_empty = sum(map(bool, cells)) <= self.usual_filled / 2
        if is_set_apart and (is_ragged or is_half_empty) and accepted < filled:
            return True
        return not accepted and (is_ragged or self.has_word_among_figures(cells))
