"""A sample of a column's cells, from which its type is recognised."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nunn.backend import Array
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.numbers import Numbers, read_numbers

SAMPLE_ROWS = 10_000
FEW_LEVELS = 30  # so few repeating values, of which some are words, are a category
MAX_TYPO_ROWS = 2  # a word in more rows than this was meant
MAX_PLACEHOLDERS = 3  # so few different words, in any number of rows, may stand for missing values
MIN_VALID_PER_INVALID = 9  # otherwise, the rows that must fit a type for each row that does not
PADDED_SHARE = 0.1  # of the texts of digits, that must start with a zero for them to be codes

_BIN = re.compile(r"[<>]=? ?[\d.,]+|[\d.,]+ ?\+")


def sampled(cells: Cells) -> Cells:
    """Enough rows to tell a type, from all over the column."""
    if len(cells.values) <= SAMPLE_ROWS:
        return cells
    return cells.take(np.linspace(0, len(cells) - 1, SAMPLE_ROWS).astype(int))


class CellSample:
    """`cells` lists each value once. `markers` are the user's missing-value markers."""

    def __init__(self, cells: Cells, markers: Sequence[str]) -> None:
        self.cells = sampled(cells).distinct()
        self.markers = markers

    @cached_property
    def numbers(self) -> Numbers:
        """The values, read as numbers."""
        return read_numbers(self.cells, self.markers)

    @cached_property
    def is_present(self) -> Array:
        """A mask of the values that are not missing."""
        return np.asarray(~np.isnan(self.numbers.readings.first))

    @cached_property
    def texts(self) -> list[str]:
        """The values that are not missing, if they are all text, and otherwise none."""
        values: list[str] = self.cells.values[self.is_present].tolist()
        return values if all(isinstance(value, str) for value in values) else []

    @cached_property
    def are_digit_codes(self) -> bool:
        """Whether they are codes such as 01234, or repeating digits that are typed as text."""
        cells, texts = self.cells, self.texts
        if not texts or not all(map(str.isdecimal, texts)):
            return False
        padded = sum(len(text) > 1 and text.startswith("0") for text in texts)
        has_one_length = len(set(map(len, texts))) == 1
        if padded and (has_one_length or padded > PADDED_SHARE * len(texts)):
            return True
        # A word for a missing value makes pandas hold a column of numbers as text.
        has_no_words = all(value is None for value in cells.values[~self.is_present])
        return cells.origin == "typed" and has_no_words and self.repeats(self.is_present)

    def repeats(self, is_chosen: Array) -> bool:
        """Whether the values in a mask fill two rows each on average, as levels do."""
        return bool(is_chosen.sum() <= self.cells.counts()[is_chosen].sum() / 2)

    def fits(self, values: Array, stray_sorts: int | None = None) -> bool:
        """Whether the cells are of the type that parsed them to `values`, but for a few strays.

        Parsing the column then reports the first stray. But a few values that all repeat, as
        0, 1, 2 and 3+ do, are a category, unless a word in a row or two looks like a typo.
        """
        cells = self.cells
        is_fit, is_stray = np.isfinite(values), np.isinf(values)
        if not is_fit.any() or not is_stray.any():
            return bool(is_fit.any())
        fit_rows, stray_rows = (int(cells.counts()[chosen].sum()) for chosen in (is_fit, is_stray))
        levels = int(is_fit.sum() + is_stray.sum())
        is_bin = all(_BIN.fullmatch(str(stray)) for stray in cells.values[is_stray])
        is_held_as_text = cells.origin == "typed" and isinstance(cells.values[is_fit][0], str)
        is_meant = stray_rows > MAX_TYPO_ROWS or is_bin or is_held_as_text
        if is_meant and levels <= FEW_LEVELS and self.repeats(is_fit | is_stray):
            return False
        sorts = int(is_stray.sum()) if stray_sorts is None else stray_sorts
        is_placeholder = sorts <= MAX_PLACEHOLDERS and is_fit.sum() > sorts
        return bool(is_placeholder or MIN_VALID_PER_INVALID * stray_rows <= fit_rows)
