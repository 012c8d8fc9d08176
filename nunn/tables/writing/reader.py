"""Reads a source's cells as training decided that they are written."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.tables.cells import Cells
from nunn.tables.remedies import column_setting, gap_setting, setting
from nunn.tables.table import Table
from nunn.tables.writing.clocks import read_durations, read_times
from nunn.tables.writing.dates import order_of, read_dates
from nunn.tables.writing.levels import read_booleans, read_levels
from nunn.tables.writing.numbers import read_numbers
from nunn.tables.writing.readings import UNREADABLE, Readings
from nunn.tables.writing.variable import Variable

LEAST_DATES_TO_SWAP = 3  # one slip must not swap the day and month of all the other rows

_WANTED = {
    "boolean": "true or false",
    "time": "a time of day, such as 14:35",
    "duration": "a duration, such as 1:02:03",
}


class _Read(NamedTuple):
    variable: Variable
    cells: Cells
    readings: Readings


class CellReader:
    """Reads one source, whole or block after block.

    A cell's value follows from the cell and its variable, with one exception. Where a cell can be
    read in two ways, and the source proves that it is not written as training was, it is read the
    source's way.
    """

    def __init__(self, variables: Sequence[Variable], gaps: Sequence[str] = ()) -> None:
        self.variables = variables
        self.gaps = gaps
        self._proofs: dict[str, Counter[str]] = {each.name: Counter() for each in variables}
        self._ways: dict[str, str | None] = {}
        self._relied_on: dict[str, tuple[str, str]] = {}  # a way, and the first cell that needed it

    def read(self, table: Table) -> Array:
        """[rows, variables]: a number, a time or the place of a level. NaN is a gap."""
        _refuse_shared_columns(table, self.variables)
        gaps = [*self.gaps, *table.gaps]
        columns = [_read(each, table[each.name], gaps) for each in self.variables]
        by_habit: dict[tuple[str, str | None], Counter[str]] = {}
        for variable, _, readings in columns:
            proofs = self._proofs[variable.name]
            proofs.update(readings.proofs())
            for habit in {variable.writing.way, None}:
                by_habit.setdefault((variable.kind, habit), Counter()).update(proofs)
        values = np.empty((len(columns), len(table)))
        for column, into in zip(columns, values, strict=True):
            variable = column.variable
            alike = by_habit[variable.kind, variable.writing.way]
            self._values(column, table, alike).take(column.cells.places, out=into, mode="clip")
        return values.T

    def settled(self, variable: Variable) -> Variable:
        """A variable with the way of writing that was found for it."""
        writing = variable.writing.model_copy(update={"way": self._ways[variable.name]})
        return variable.model_copy(update={"writing": writing})

    def _values(self, column: _Read, table: Table, alike: Counter[str]) -> Array:
        variable, cells, readings = column
        told = (
            table.decimal if variable.kind == "number" else order_of(variable.writing.date_format)
        )
        way = self._ways[variable.name] = told or self._way(column, table, alike)
        values = readings.only(told) if told else readings.preferring(way)
        if (unreadable := np.isinf(values)).any():
            raise _unreadable(variable, table, cells.first_row(unreadable))
        if (doubtful := readings.doubtful()).any() and variable.name not in self._relied_on:
            cell = table.cell(variable.name, cells.first_row(doubtful))
            if way is None:
                raise _doubtful(variable, cell)
            self._relied_on[variable.name] = way, cell
        earlier, cell = self._relied_on.get(variable.name, (way, ""))
        if earlier != way:  # this block shows that an earlier one may have been misread
            raise _doubtful(variable, cell)
        return values

    def _way(self, column: _Read, table: Table, alike: Counter[str]) -> str | None:
        """What the column proves, or else the columns that training saw written like it."""
        variable, trained = column.variable, column.variable.writing.way
        if variable.kind not in ("number", "date"):
            return None
        own = self._proofs[variable.name]
        if proofs := own or alike:
            [(way, count), *others] = proofs.most_common()
            if others:
                return None if own else trained or _usual_mark(column, table)
            is_slip = variable.kind == "date" and count < LEAST_DATES_TO_SWAP
            # Between commas, a quoted 1,2 may be a list, and proves nothing of other columns.
            is_list = way == table.separator and not own
            return None if way != trained and ((trained and is_slip) or is_list) else way
        return trained or _usual_mark(column, table)


def _usual_mark(column: _Read, table: Table) -> str | None:
    """With no proof: semicolons go with decimal commas, and commas with points."""
    if column.variable.kind != "number" or table.separator == ";":
        return None
    if column.cells.values.dtype.kind not in "TO":
        return None
    doubtful = column.cells.values[column.readings.doubtful()].tolist()
    return "." if table.separator == "," or not any("," in text for text in doubtful) else None


def _read(variable: Variable, cells: Cells, gaps: Sequence[str]) -> _Read:
    writing = variable.writing
    if variable.kind in ("category", "boolean") and cells.values.dtype.kind not in "TO":
        cells = cells.distinct()
    match variable.kind:
        case "number":
            numbers = read_numbers(cells, gaps)
            readings = numbers.readings
            if numbers.units or writing.unit == "%":
                wrong = numbers.in_other_units(writing.unit)
                readings.first[wrong] = readings.second[wrong] = UNREADABLE
        case "date":
            readings = read_dates(cells, writing, gaps)
        case "time":
            readings = Readings.certain(read_times(cells, gaps))
        case "duration":
            readings = Readings.certain(read_durations(cells, gaps))
        case "boolean":
            readings = Readings.certain(read_booleans(cells, gaps))
        case "category":
            readings = Readings.certain(
                read_levels(cells, variable.levels, writing.spellings, gaps)
            )
    return _Read(variable, cells, readings)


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


def _unreadable(variable: Variable, table: Table, row: int) -> DataError:
    value = table[variable.name][row]
    return DataError(
        f"{table.cell(variable.name, row)}, which is not {_wanted(variable, table, value)}: "
        f"correct or empty the cell. If it marks a gap, set {gap_setting(str(value))}. "
        f"If the column is a category, train with {column_setting(variable.name, 'category')}"
    )


def _wanted(variable: Variable, table: Table, value: Any) -> str:
    writing = variable.writing
    if variable.kind == "number":
        mark = f" with the decimal mark '{table.decimal}'" if table.decimal else ""
        unit = f"written with {writing.unit}" if writing.unit else "with no unit"
        has_digit = any(map(str.isdigit, str(value)))
        return f"a finite number{mark}" + (f", {unit}" if has_digit else "")
    if variable.kind == "date":
        zone = "with its zone, as in 2024-12-31T14:35+01:00" if writing.zone else "with no zone"
        has_time = ":" in str(value)
        return "a date such as 2024-12-31" + (f", {zone}" if has_time or writing.zone else "")
    return _WANTED[variable.kind]


def _doubtful(variable: Variable, cell: str) -> DataError:
    if variable.kind == "number":
        return DataError(
            f"{cell}, and the other numbers do not settle whether that is a decimal mark or "
            f"separates thousands: set {setting('decimal', '.')} or {setting('decimal', ',')}"
        )
    return DataError(
        f"{cell}, which could be day first or month first: write it as 2024-12-31, or train "
        f"with its format, as in {column_setting(variable.name, '%d/%m/%Y')}"
    )
