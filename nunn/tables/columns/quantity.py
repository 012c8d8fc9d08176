"""What numbers, dates, times and durations have in common."""

import sys
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat

from nunn.backend import Array
from nunn.tables.columns.column_type import ColumnType, Feature
from nunn.tables.columns.encodings import COSINE, SINE
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.readings import MISSING, Readings


class QuantityType(ColumnType):
    """A type with one number on an ordered scale. Each period adds a sine and a cosine feature."""

    is_quantity = True
    learned_fields = (*ColumnType.learned_fields, "periods")
    python_types: ClassVar[tuple[type, ...]]  # cells of these types are of this one

    periods: list[PositiveFloat] = Field(default_factory=list)  # in the value's unit

    def learn_format(
        self, table: Table, name: str, *, is_declared: bool, is_partial_fit: bool
    ) -> Self | str:
        return self.with_format(table[name], table.gaps)

    def with_format(self, cells: Cells, markers: Sequence[str]) -> Self:
        """A copy that knows the format of some cells. A target learns no more than this."""
        return self

    def features(self) -> list[Feature]:
        features = super().features()
        for period in self.periods:
            days = period if self.is_timestamp else 1
            features.append(Feature(f"sin {days:.0f} d", SINE, [(period,)]))
            features.append(Feature(f"cos {days:.0f} d", COSINE, [(period,)]))
        return features

    def missing_codes(self, markers: Sequence[str]) -> Array:
        if not markers:
            return np.empty(0)
        values = self._marker_values(Cells.of_texts(markers, np.arange(len(markers))))
        return np.where(np.isinf(values), MISSING, values)

    def _marker_values(self, cells: Cells) -> Array:
        """The values that missing-value markers spell, by training's convention."""
        return self.parse(cells, ()).first

    def script_parser(self, markers: Sequence[str], *, has_missing: bool) -> dict[str, Any]:
        # A cell that is a number of a lesser size is taken as it is. Any other is parsed as text.
        return {"parser": self.name, "forms": [self.pattern], "numbers_below": sys.float_info.max}

    @property
    @abstractmethod
    def target_unit(self) -> str | None:
        """The unit that a prediction is in."""

    def format_values(self, values: Array, *, whole_days: bool) -> list[str]:
        """Predictions as text that parses back."""
        return list(map(str, values.tolist()))


class LocalizedType(QuantityType):
    """A type whose cells can be ambiguous between two conventions, as 1.234 and 01/02/2024 are."""

    convention: str | None = None  # that training's cells showed, if they did

    def _marker_values(self, cells: Cells) -> Array:
        return self.parse(cells, ()).preferring(self.convention)

    @abstractmethod
    def given_convention(self, decimal: str | None) -> str | None:
        """The convention that the user has fixed. `decimal` is the table's setting."""

    def usual_convention(self, cells: Cells, readings: Readings, table: Table) -> str | None:
        """The convention to assume when no cell of this type shows one."""
        return None

    @abstractmethod
    def may_be_typos(self, convention: str, count: int, readings: Readings, table: Table) -> bool:
        """Whether the few cells that show a convention may only be typing errors."""

    @abstractmethod
    def ambiguity(self, name: str) -> str:
        """What follows an ambiguous cell in an error message, with the remedy."""
