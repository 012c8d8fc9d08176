"""Rows that a table model can be scored on."""

from dataclasses import replace
from typing import NamedTuple

from nunn.backend import Array
from nunn.tables.features import Features
from nunn.tables.relating import identifier_columns
from nunn.tables.schema import Schema
from nunn.tables.table import Table


class Labelled(NamedTuple):
    """They keep no more of their table than it takes to name them."""

    features: Features
    targets: Array  # [rows, targets], with NaN where a row has none
    names: Table  # as `row_names` gives them
    is_new: Array  # False for a row that the saved model was trained on

    def row_name(self, row: int) -> str:
        """Its place in the source, and its first identifier if it has one."""
        names = self.names
        cells = ((name, names[name][row]) for name in names.columns)
        identifiers = [f"{name} {value}" for name, value in cells if value not in (None, "")]
        return ", ".join([names.place.format(names.lines[row]), *identifiers[:1]])


def row_names(table: Table, schema: Schema) -> Table:
    """The same rows, with only their identifiers."""
    return replace(table, columns={name: table[name] for name in identifier_columns(table, schema)})
