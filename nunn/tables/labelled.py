"""Rows that a table model can be scored on."""

from dataclasses import replace
from typing import NamedTuple

from nunn.backend import Array
from nunn.tables.features import Features
from nunn.tables.identifiers import ROW_NUMBER, has_row_number_name
from nunn.tables.schema import Schema
from nunn.tables.table import Table


class Labelled(NamedTuple):
    """They keep no more of their table than it takes to name them."""

    features: Features
    targets: Array  # [rows, targets], with NaN where a row has none
    names: Table  # as `row_names` gives them

    def take(self, rows: Array) -> "Labelled":
        """Some of the rows."""
        return Labelled(self.features.take(rows), self.targets[rows], self.names.take(rows))

    def row_name(self, row: int) -> str:
        """Its place in the source, and its row number if it has one."""
        names = self.names
        cells = ((name, names[name][row]) for name in names.columns)
        numbers = [f"{name} {value}" for name, value in cells if value not in (None, "")]
        return ", ".join([names.place.format(names.lines[row]), *numbers[:1]])


def row_names(table: Table, schema: Schema) -> Table:
    """The same rows, with only their row numbers. Any other identifier may be a person's."""
    names = [
        name
        for name, reason in schema.left_out.items()
        if name in table.columns and (reason == ROW_NUMBER or has_row_number_name(name))
    ]
    return replace(table, columns={name: table[name] for name in names})
