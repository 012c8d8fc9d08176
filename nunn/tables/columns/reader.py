"""Reads a source's cells as training decided that they are written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.remedies import column_setting, gap_setting, setting
from nunn.tables.io.sample import SAMPLE_ROWS
from nunn.tables.io.table import Table
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.clocks import read_durations, read_times
from nunn.tables.parsing.dates import any_dates, order_of, read_dates
from nunn.tables.parsing.levels import read_booleans, read_levels
from nunn.tables.parsing.numbers import marker_numbers, read_numbers
from nunn.tables.parsing.readings import MISSING, UNREADABLE, Readings
from nunn.tables.parsing.variable import Variable

MIN_TICKS = 1e8  # no date is written with more digits
AMPLE_PROOF = 3  # different cells: one slip must not change how all the other rows are read

_WANTED = {
    "number": "a finite number",
    "date": "a date, such as 2024-12-31",
    "boolean": "true or false",
    "time": "a time of day, such as 14:35 (minutes and seconds are of the kind 'duration')",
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
        """[rows, variables]: a number, a time or the place of a level. NaN is missing."""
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

    def notes(self) -> list[str]:
        """Where the source was not read as training was."""
        trained = {each.name: each.writing.way for each in self.variables}
        return [
            f"{cell}, which is read with '{way}', as other cells show, though training had "
            f"'{trained[name]}'"
            for name, (way, cell) in self._relied_on.items()
            if trained[name] not in (None, way)
        ]

    def _way(self, column: _Read, table: Table, alike: Counter[str]) -> str | None:
        """What the column proves, or else the columns that training saw written like it."""
        variable = column.variable
        if variable.kind not in ("number", "date"):
            return None
        own = self._proofs[variable.name]
        if len(own) > 1:
            return None
        earlier, _ = self._relied_on.get(variable.name, (None, ""))
        usual = variable.writing.way or earlier or _usual_mark(column, table)
        proofs = own or alike
        if len(proofs) != 1 or usual in proofs:
            return usual
        [(way, count)] = proofs.items()
        # Between commas, a quoted 1,2 may be a list, and proves nothing of other columns.
        is_list = way == table.separator and not own
        return None if is_list or _is_slip(column, table, way, count) else way


def values_alone(variable: Variable, cells: Cells, gaps: Sequence[str]) -> Array:
    """Each row's value if it is written as training was, or in a way that leaves no doubt.

    The others are UNREADABLE, and only a `CellReader` can say what is to become of them.
    """
    _, cells, readings = _read(variable, cells, gaps)
    if way := order_of(variable.writing.date_format) or variable.writing.way:
        values = readings.only(way)
    else:
        values = np.where(readings.doubtful(), UNREADABLE, readings.preferring())
    return np.asarray(values[cells.places])


def is_known_level(variable: Variable, text: str) -> bool:
    """Whether a file's cell is one of a category's levels, or a boolean's."""
    if variable.kind not in ("category", "boolean"):
        return False
    [value] = values_alone(variable, Cells.of_texts([text], np.arange(1)), ())
    return bool(0 <= value < np.inf)


def missing_codes(variable: Variable, gaps: Sequence[str]) -> Array:
    """The number that each missing-value marker parses to in a column, or NaN."""
    if variable.kind == "number":
        return np.array(marker_numbers(gaps))
    if variable.kind in ("category", "boolean") or not gaps:
        return np.full(len(gaps), MISSING)
    cells = Cells.of_texts(gaps, np.arange(len(gaps)))
    values = _read(variable, cells, ()).readings.preferring(variable.writing.way)
    return np.where(np.isinf(values), MISSING, values)


def _is_slip(column: _Read, table: Table, way: str, proofs: int) -> bool:
    """Whether so few cells prove a way that they may be typing errors."""
    if proofs >= AMPLE_PROOF:
        return False
    is_against_training = column.variable.writing.way is not None
    if is_against_training and (column.variable.kind == "date" or way == table.separator):
        return True
    return column.variable.kind == "number" and column.readings.doubtful().sum() > 10 * proofs


def _usual_mark(column: _Read, table: Table) -> str | None:
    """With no proof among the numbers: commas between cells go with points, and other columns may
    show the mark. Failing that, 1.234 is most likely a fraction, unless semicolons separate."""
    if column.variable.kind != "number":
        return None
    if table.separator == "," and column.cells.origin == "file":
        return "."
    doubtful = column.cells.values[column.readings.doubtful()].tolist()
    if not doubtful:
        return None
    if table.separator == ",":
        return "."
    top = table.take(slice(SAMPLE_ROWS))
    shown = {
        way for cells in top.columns.values() for way in read_numbers(cells, ()).readings.proofs()
    }
    if shown:
        return shown.pop() if len(shown) == 1 else None
    return None if table.separator == ";" or any("," in text for text in doubtful) else "."


def _read(variable: Variable, cells: Cells, gaps: Sequence[str]) -> _Read:
    writing = variable.writing
    if variable.kind in ("category", "boolean") and not cells.may_hold_text:
        cells = cells.distinct()
    match variable.kind:
        case "number":
            if writing.unit is None and cells.values.dtype.kind == "m":
                cells = _as_ticks(cells)
            # A unit alone stands where a program had no number to put before it.
            numbers = read_numbers(cells, [*gaps, writing.unit] if writing.unit else gaps)
            readings = numbers.readings
            if numbers.units or writing.unit == "%":
                wrong = numbers.in_other_units(writing.unit)
                readings.first[wrong] = readings.second[wrong] = UNREADABLE
                known = [k for k, unit in numbers.units.items() if unit in writing.other_units]
                readings.first[known] = readings.second[known] = MISSING
        case "date":
            readings = read_dates(cells, writing, gaps)
        case "time":
            readings = Readings.certain(read_times(cells, gaps))
        case "duration":
            readings = Readings.certain(read_durations(cells, gaps))
        case "boolean":
            readings = Readings.certain(read_booleans(cells, gaps))
        case "category":
            readings = Readings.certain(read_levels(cells, variable.levels, writing, gaps))
    return _Read(variable, cells, readings)


def _as_ticks(cells: Cells) -> Cells:
    """File format 1 learned a duration as a count of whatever unit it was held in."""
    return replace(
        cells, values=np.where(np.isnat(cells.values), MISSING, cells.values.astype(np.int64))
    )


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
    cell = table.cell(variable.name, row)
    value = table[variable.name][row]
    category = (
        f"If the column is a category, train with {column_setting(variable.name, 'category')}"
    )
    if form := _form_wanted(variable, table, row):
        return DataError(f"{cell}, but the column is written {form}: write the cell so. {category}")
    return DataError(
        f"{cell}, which is not {_WANTED[variable.kind]}: correct or empty the cell. If it marks a "
        f"gap, set {gap_setting(str(value))} when the table is read, or in training. {category}"
    )


def _form_wanted(variable: Variable, table: Table, row: int) -> str | None:
    """For a cell that is of the right kind, but is not written as the column is."""
    cell = table[variable.name].take(np.array([row]))
    writing = variable.writing
    if variable.kind == "number":
        numbers = read_numbers(cell, ())
        if numbers.in_other_units(writing.unit).any():
            return f"with {writing.unit or 'no unit'}"
        if np.isfinite(numbers.readings.preferring()).all():
            return f"with the decimal mark '{table.decimal}'"
    if variable.kind == "date" and np.isfinite(any_dates(cell, ())).all():
        zone = "and its zone, as in 2024-12-31T14:35+01:00" if writing.zone else "and no zone"
        return f"as {writing.date_format or '2024-12-31'}, with its whole year {zone}"
    if variable.kind == "date" and MIN_TICKS < read_numbers(cell, ()).readings.first[0] < np.inf:
        return "as dates, such as 2024-12-31, and not as seconds or milliseconds since 1970"
    return None


def _doubtful(variable: Variable, cell: str) -> DataError:
    if variable.kind == "number":
        return DataError(
            f"{cell}, and the other numbers do not settle whether that is a decimal mark or "
            f"separates thousands: set {setting('decimal', '.')} or {setting('decimal', ',')} "
            "when the table is read"
        )
    return DataError(
        f"{cell}, which could be day first or month first: write it as 2024-12-31, or train "
        f"with its format, as in {column_setting(variable.name, '%d/%m/%Y')}"
    )
