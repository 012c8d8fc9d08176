"""The column type `vector`: lists of numbers that all have one length, such as embeddings."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.tables.columns.cell_sample import MIN_VALID_PER_INVALID, CellSample
from nunn.tables.columns.column_type import EMPTY, ColumnType
from nunn.tables.io.table import Table
from nunn.tables.io.values import is_list
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.missing import is_missing_quantity
from nunn.tables.parsing.readings import MISSING, UNREADABLE, Readings

MAX_LENGTH = 2**14
SAMPLE_ROWS = 200

# Reasons to leave a column out.
UNEVEN = "its lists are not numbers of one length"
ABBREVIATED = "its arrays were written as text, with ... for most numbers: pass lists, or Parquet"


class VectorType(ColumnType):
    """Each of a cell's numbers is scaled, and none is embedded, since they act together."""

    name = "vector"
    learned_fields = (*ColumnType.learned_fields, "length")
    has_quantiles = False
    has_separate_parts = False

    length: int = Field(default=1, ge=1, le=MAX_LENGTH)

    @cached_property
    def parts(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(map(str, range(self.length)))

    @property
    def expected(self) -> str:  # type: ignore[override]
        return f"a list of {self.length:,} finite number{'s' * (self.length > 1)}"

    @classmethod
    def recognises(cls, sample: CellSample) -> bool:
        """Whether they are text such as [0.1, 0.2], as lists are saved in a CSV file."""
        texts = sample.texts[:SAMPLE_ROWS]
        if not (texts and texts[0].lstrip().startswith("[")):
            return False
        return _is_abbreviated(texts[0]) or _usual_length(list(map(_numbers_in, texts))) > 1

    def learn_format(
        self, table: Table, name: str, *, is_declared: bool, is_partial_fit: bool
    ) -> Self | str:
        values = table[name].values
        cells = values[np.random.default_rng(0).permutation(len(values))].tolist()
        present = [cell for cell in cells if not _is_missing(cell, table.gaps)]
        if not present:
            return EMPTY
        if _is_abbreviated(present[0]):
            return ABBREVIATED
        lists = list(map(_numbers_in, present[:SAMPLE_ROWS]))
        length = _usual_length(lists)
        # Whole numbers may be identifiers, of which some rows have more.
        may_be_identifiers = not is_declared and not (np.concatenate(lists) % 1).any()
        if may_be_identifiers and any(len(_numbers_in(cell)) != length for cell in present):
            return UNEVEN
        if length > MAX_LENGTH:
            return f"its lists have over {MAX_LENGTH:,} numbers"
        return self.changed(length=length) if length else UNEVEN

    def parse(self, cells: Cells, markers: Sequence[str]) -> Readings:
        numbers = np.full((len(cells.values), self.length), UNREADABLE)
        for row, cell in zip(numbers, cells.objects(), strict=True):
            if _is_missing(cell, markers):
                row[:] = MISSING
            elif len(found := _numbers_in(cell)) == self.length:
                row[:] = found
        # A list of nothing but NaN is missing too, but one with a hole in it is a mistake.
        numbers[~np.isfinite(numbers).all(axis=1) & ~np.isnan(numbers).all(axis=1)] = UNREADABLE
        return Readings.certain(numbers)

    def script_parser(self, markers: Sequence[str], *, has_missing: bool) -> dict[str, Any]:
        return {"parser": "vector", "width": self.length}

    def describe(self) -> list[str]:
        return [self.name, f"{self.length:,} number{'s' * (self.length > 1)}"]


def _is_missing(cell: Any, markers: Sequence[str]) -> bool:
    if is_list(cell):
        return len(cell) == 0
    return cell == "[]" or is_missing_quantity(cell, markers)


def _is_abbreviated(cell: Any) -> bool:
    """Whether it is text as NumPy prints an array of over 1,000 numbers."""
    is_cut = isinstance(cell, str) and "..." in cell
    return is_cut and len(_numbers_in(cell.replace("...", ""))) > 1


def _numbers_in(cell: Any) -> Array:
    """A cell's numbers, or none if it is not a list of them. Text is as Python or NumPy prints."""
    if isinstance(cell, str):
        text = cell.strip()
        is_bracketed = text.startswith("[") and text.endswith("]")
        cell = text[1:-1].replace(",", " ").split() if is_bracketed else []
    try:
        numbers = np.asarray(cell, float)
    except (TypeError, ValueError, OverflowError):
        return np.empty(0)
    return numbers if numbers.ndim == 1 else np.empty(0)


def _usual_length(lists: list[Array]) -> int:
    """The length of all but a few strays, or else 0. Parsing then reports the first stray."""
    [(length, count)] = Counter(map(len, lists)).most_common(1)
    return length if MIN_VALID_PER_INVALID * (len(lists) - count) <= count else 0
