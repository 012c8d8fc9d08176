"""The first rows of a text file or a sheet, which show what its rows of data look like."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import groupby, repeat
from statistics import median_low
from typing import NamedTuple

from nunn.tables.parsing.missing import is_missing_among_numbers

SAMPLE_ROWS = 200
MIN_LEVEL_ROWS = 20  # with fewer, a real level need not recur
SAMPLE_COLUMNS = 100  # of a wide table, which are evidence enough

_FIGURE = re.compile(r"[-+(]?[$€£¥]?[.,]?\d([\d.,:/ +%)-]|e[-+]?\d|T\d)*Z?", re.IGNORECASE)
_DIGITS = re.compile(r"\d[\d.]*")
_FOOTNOTE_MARKS = "*†‡#©"
_LABELLED = re.compile(r"[\w ]{1,20}:(?: |$)")  # as "Source: the census" is
_RULE = re.compile(r"(?=.*[-=_]{3})[-=_+:| ]*")  # as is drawn under a header


def is_figure(text: str) -> bool:
    """Whether a cell looks like a number, a date or a time."""
    return bool(_FIGURE.fullmatch(text))


def _starts_as_figure(text: str) -> bool:
    """Whether a cell starts with a number, as `72 kg` and `<5` do."""
    return text.lstrip("<>≤≥~")[:1].isdigit() or is_figure(text)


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


class Known(NamedTuple):
    """What a model knows of a column. A few rows to predict would show too little."""

    holds_figures: bool = False
    is_level: Callable[[str], bool] = lambda cell: False


class SampleColumn:
    """The cells of one column, without its missing values."""

    def __init__(self, cells: Sequence[str], known: Known | None) -> None:
        self._cells = cells
        self._known = known

    @cached_property
    def _filled(self) -> list[str]:
        return [cell for cell in self._cells if not is_missing_among_numbers(cell)]

    @cached_property
    def shapes(self) -> Counter[str]:
        """How many cells have each shape."""
        return Counter(map(shape_of, self._filled))

    @cached_property
    def holds_figures(self) -> bool:
        """Whether most of its cells are figures, or start like one."""
        if self._known:
            return self._known.holds_figures
        return sum(map(_starts_as_figure, self._filled)) > len(self._filled) / 2

    def accepts(self, cell: str) -> bool:
        """Whether a cell is a figure among figures, a known level, or of a shape that recurs."""
        if is_figure(cell) and self.holds_figures:
            return True
        return self.shapes[shape_of(cell)] > 1 or bool(self._known and self._known.is_level(cell))

    def rejects(self, cell: str) -> bool:
        """Whether a cell is a word where figures belong."""
        is_word = not is_missing_among_numbers(cell) and not _starts_as_figure(cell)
        return is_word and self.holds_figures and not self.accepts(cell)

    def is_remark(self, cell: str) -> bool:
        """Whether a cell reads as a footnote, and not as one more name in a column of names."""
        if is_missing_among_numbers(cell) or self.accepts(cell):
            return False
        others = [other for other in self._filled if other != cell]
        if cell[0] in _FOOTNOTE_MARKS:
            return not any(other[0] == cell[0] for other in others)
        most_words = max((len(other.split()) for other in others), default=0)
        is_wordier = len(others) >= MIN_LEVEL_ROWS and len(cell.split()) > most_words + 1
        return is_wordier or bool(_LABELLED.match(cell))


class Sample:
    """The first columns of the rows that have the table's width."""

    def __init__(self, rows: Iterable[list[str]], width: int, known: Sequence[Known] = ()) -> None:
        # Joined files repeat their header, which must not make it look like data. A row that
        # follows itself is data.
        runs = groupby(row for row in rows if len(row) == width)
        distinct = {tuple(row): list(run) for row, run in runs}
        kept = [row for run in distinct.values() for row in run]
        self.width = width
        self.known = known
        self._shows_levels = bool(known) or len(kept) >= MIN_LEVEL_ROWS
        self.usual_filled = median_low([sum(map(bool, row)) for row in kept] or [width])
        numbers = range(min(width, SAMPLE_COLUMNS))
        by_column = ([row[k] for row in kept] for k in numbers)
        self.columns = list(map(SampleColumn, by_column, known or repeat(None)))

    def accepted(self, cells: Sequence[str]) -> int:
        """How many of a row's cells are like their columns."""
        return sum(map(SampleColumn.accepts, self.columns, cells))

    def has_word_among_figures(self, cells: Sequence[str]) -> bool:
        """Names, units and remarks do."""
        return any(map(SampleColumn.rejects, self.columns, cells))

    def is_note(self, cells: Sequence[str], *, is_set_apart: bool = False) -> bool:
        """Whether a row above or below the table is text about it, such as units or a source.

        Such a row has no cell that is like its column, and is a short remark, or has a word among
        figures or the wrong width. Below an empty row, a short or half-empty one needs only one
        cell that is unlike its column.
        """
        if self.width == 1:  # then a word is more likely a bad cell, and dashes a missing one
            return False
        if _RULE.fullmatch(" ".join(cells)):
            return True
        filled = sum(not is_missing_among_numbers(cell) for cell in cells[:SAMPLE_COLUMNS])
        accepted = self.accepted(cells)
        is_ragged = len(cells) != self.width
        is_half_empty = sum(map(bool, cells)) <= self.usual_filled / 2
        if is_set_apart and (is_ragged or is_half_empty) and accepted < filled:
            return True
        if accepted:
            return False
        if is_ragged or (is_half_empty and self.columns[0].is_remark(cells[0])):
            return True
        pairs = zip(self.columns, cells, strict=False)
        texts = (cell for column, cell in pairs if not column.holds_figures)
        could_have_level = not self._shows_levels and not all(map(is_missing_among_numbers, texts))
        return self.has_word_among_figures(cells) and not could_have_level
