"""Rows that a table model can be scored on."""

from typing import NamedTuple

from nunn.backend import Array
from nunn.tables.columns.features import Features


class Labelled(NamedTuple):
    """A row is named only by its place, since any identifier in it may be a person's."""

    features: Features
    targets: Array  # [rows, targets], with NaN where a row has none
    lines: Array  # where each row is in its source
    place: str  # puts one of `lines` in words

    def take(self, rows: Array) -> "Labelled":
        """Some of the rows."""
        return Labelled(self.features.take(rows), self.targets[rows], self.lines[rows], self.place)

    def row_name(self, row: int) -> str:
        """Its place in the source, in words."""
        return self.place.format(self.lines[row])
