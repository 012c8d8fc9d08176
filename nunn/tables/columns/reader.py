"""Parses a source's cells by their columns' types, and settles the ambiguous ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.remedies import column_setting, missing_setting
from nunn.tables.columns.column import Variable, split_by_column
from nunn.tables.columns.quantity import LocalizedType
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.levels import UNSEEN
from nunn.tables.parsing.readings import UNREADABLE, Readings

AMPLE_EVIDENCE = 3  # different cells: one typo must not change how all the other rows are read


class _Parsed(NamedTuple):
    variable: Variable
    cells: Cells
    readings: Readings


class CellReader:
    """Reads one source, whole or block after block.

    A cell's value follows from the cell and its column type, with one exception. An ambiguous cell
    is read by the source's own convention, if the source proves that it differs from training's.
    """

    def __init__(self, variables: Sequence[Variable], markers: Sequence[str] = ()) -> None:
        self.variables = variables
        self.markers = markers
        self._evidence: dict[str, Counter[str]] = {each.name: Counter() for each in variables}
        self._conventions: dict[str, str | None] = {}
        # By column: a convention, and the first cell to need it.
        self._relied_on: dict[str, tuple[str, str]] = {}

    def read(self, table: Table) -> Array:
        """The numbers in the cells, [rows, all the variables' parts]. NaN is a missing value."""
        _refuse_shared_columns(table, self.variables)
        markers = [*self.markers, *table.gaps]
        columns = [_parse(each, table[each.name], markers) for each in self.variables]
        # Columns that were written alike in training are evidence for each other.
        shared: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        for variable, _, readings in columns:
            self._evidence[variable.name].update(readings.evidence())
            for convention in {_trained_convention(variable), None}:
                shared[variable.kind, convention].update(self._evidence[variable.name])
        values = np.empty((sum(len(each.type.parts) for each in self.variables), len(table))).T
        for column, into in zip(columns, split_by_column(values, self.variables), strict=True):
            alike = shared[column.variable.kind, _trained_convention(column.variable)]
            by_part = np.atleast_2d(self._values(column, table, alike).T)
            by_part.take(column.cells.places, axis=1, out=into.T, mode="clip")
        return values

    def settled(self, variable: Variable) -> Variable:
        """A copy of a variable, with the convention that its cells showed."""
        if variable.name not in self._conventions:
            return variable
        convention = self._conventions[variable.name]
        return variable.changed(type=variable.type.changed(convention=convention))

    def notes(self) -> list[str]:
        """A sentence for each column that was not read by training's convention."""
        trained = {each.name: _trained_convention(each) for each in self.variables}
        return [
            f"{cell}, which is read with '{convention}', as other cells show, though training had "
            f"'{trained[name]}'"
            for name, (convention, cell) in self._relied_on.items()
            if trained[name] not in (None, convention)
        ]

    def _values(self, column: _Parsed, table: Table, alike: Counter[str]) -> Array:
        """The numbers of each distinct cell, [values] or [values, parts]."""
        variable, cells, readings = column
        name, localized = variable.name, variable.type
        if not isinstance(localized, LocalizedType):
            return _readable(column, readings.first, table)
        given = localized.given_convention(table.decimal)
        convention = self._conventions[name] = given or self._infer(localized, column, table, alike)
        values = readings.only(given) if given else readings.preferring(convention)
        _readable(column, values, table)
        if name not in self._relied_on and (is_ambiguous := readings.ambiguous()).any():
            cell = table.cell(name, cells.first_row(is_ambiguous))
            if convention is None:
                raise DataError(f"{cell}, {localized.ambiguity(name)}")
            self._relied_on[name] = convention, cell
        earlier, cell = self._relied_on.get(name, (convention, ""))
        if earlier != convention:  # this block shows that an earlier one may have been misread
            raise DataError(f"{cell}, {localized.ambiguity(name)}")
        return values

    def _infer(
        self, localized: LocalizedType, column: _Parsed, table: Table, alike: Counter[str]
    ) -> str | None:
        """The convention that the column shows, or else the columns like it. None is unsettled."""
        variable, cells, readings = column
        own = self._evidence[variable.name]
        if len(own) > 1:
            return None
        earlier, _ = self._relied_on.get(variable.name, (None, ""))
        usual = (
            localized.convention or earlier or localized.usual_convention(cells, readings, table)
        )
        evidence = own or alike
        if len(evidence) != 1 or usual in evidence:
            return usual
        [(convention, count)] = evidence.items()
        # Between commas, a quoted 1,2 may be a list, and says nothing of other columns.
        if convention == table.separator and not own:
            return None
        is_weak = count < AMPLE_EVIDENCE and localized.may_be_typos(
            convention, count, readings, table
        )
        return None if is_weak else convention


def values_alone(variable: Variable, cells: Cells, markers: Sequence[str]) -> Array:
    """Each row's numbers, [rows] or [rows, parts], without a look at any other cell.

    An ambiguous cell that training does not settle is UNREADABLE, and needs a `CellReader`.
    """
    _, cells, readings = _parse(variable, cells, markers)
    values = readings.first
    if isinstance(localized := variable.type, LocalizedType):
        if convention := localized.given_convention(None) or localized.convention:
            values = readings.only(convention)
        else:
            values = np.where(readings.ambiguous(), UNREADABLE, readings.preferring())
    return np.asarray(values[cells.places])


def is_known_level(variable: Variable, text: str) -> bool:
    """Whether a file's cell is valid in a column that holds no quantity, such as a category."""
    if variable.type.is_quantity:
        return False
    values = values_alone(variable, Cells.of_texts([text], np.arange(1)), ())
    is_unseen = variable.type.is_categorical and values[0] == UNSEEN
    return bool(np.isfinite(values).all() and not is_unseen)


def _trained_convention(variable: Variable) -> str | None:
    return variable.type.convention if isinstance(variable.type, LocalizedType) else None


def _parse(variable: Variable, cells: Cells, markers: Sequence[str]) -> _Parsed:
    if not (variable.type.is_quantity or cells.may_hold_text):  # these are parsed one at a time
        cells = cells.distinct()
    return _Parsed(variable, cells, variable.type.parse(cells, markers))


def _refuse_shared_columns(table: Table, variables: Sequence[Variable]) -> None:
    """Names match loosely, but a column x cannot stand for both x and X."""
    taken: dict[str, str] = {}
    for variable in variables:
        other = taken.setdefault(table.find(variable.name), variable.name)
        if other != variable.name:
            raise DataError(
                f"{table.file or 'the table'} needs both '{other}' and '{variable.name}', "
                "spelt exactly so: add the one that it lacks"
            )


def _readable(column: _Parsed, values: Array, table: Table) -> Array:
    """`values`, if none is UNREADABLE. Otherwise it raises an error about the first such cell."""
    if not (is_unreadable := np.isinf(values)).any():
        return values
    name, column_type = column.variable.name, column.variable.type
    row = column.cells.first_row(np.asarray(is_unreadable.reshape(len(values), -1).any(axis=1)))
    cell = table.cell(name, row)
    category = f"If the column is a category, train with {column_setting(name, 'category')}"
    if hint := column_type.format_hint(table[name].take(np.array([row])), table):
        raise DataError(f"{cell}, but the column is written {hint}: write the cell so. {category}")
    raise DataError(
        f"{cell}, which is not {column_type.expected}: correct or empty the cell. If it marks a "
        f"missing value, set {missing_setting(str(table[name][row]))} when the table is read, "
        f"or in training. {category}"
    )
