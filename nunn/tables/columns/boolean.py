"""The column type `boolean`: true and false, or yes and no."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.remedies import column_setting
from nunn.tables.columns.cell_sample import CellSample
from nunn.tables.columns.column_type import ColumnType
from nunn.tables.columns.scaling import UNBOUNDED
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.levels import (
    BOOLEAN_TEXTS,
    are_booleans,
    count_levels,
    loose_key,
    read_booleans,
)
from nunn.tables.parsing.readings import Readings


class BooleanType(ColumnType):
    """A cell is 1 or 0. At prediction, any other word counts as missing."""

    name = "boolean"
    expected = "true or false"
    python_types: ClassVar[tuple[type, ...]] = (bool,)
    has_quantiles = False

    @classmethod
    def recognises(cls, sample: CellSample) -> bool:
        return are_booleans(count_levels(sample.cells, sample.markers).counts)

    def learn_format(
        self, table: Table, name: str, *, is_declared: bool, is_partial_fit: bool
    ) -> Self:
        texts = count_levels(table[name], table.gaps).counts if is_declared else ()
        if others := [text for text in texts if loose_key(text) not in BOOLEAN_TEXTS]:
            raise DataError(
                f"column '{name}' has {others[0]!r:.60}, which is not true or false: correct or "
                f"empty such cells, or set {column_setting(name, 'category')}"
            )
        return self

    def parse(self, cells: Cells, markers: Sequence[str]) -> Readings:
        return Readings.certain(read_booleans(cells, markers))

    def script_parser(self, markers: Sequence[str], *, has_missing: bool) -> dict[str, Any]:
        return {"parser": self.name}

    def usual_ranges(self) -> list[tuple[float, float]]:
        return [UNBOUNDED]

    def random_values(self, rows: int, random: "np.random.Generator") -> Array:
        return random.integers(2, size=(rows, 1)).astype(float)
