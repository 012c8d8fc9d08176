"""Decides each column's kind, and how its cells are written, from the training rows alone."""

import re
from collections import Counter
from collections.abc import Collection
from datetime import date, time, timedelta
from decimal import Decimal
from typing import cast

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.limits import MAX_CATEGORIES
from nunn.remedies import column_setting
from nunn.settings import suggest
from nunn.tables.columns.identifiers import IDENTIFIER, RARELY_REPEATS
from nunn.tables.io.table import Table
from nunn.tables.io.values import is_single
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.clocks import read_durations, read_times
from nunn.tables.parsing.dates import any_dates, date_writing
from nunn.tables.parsing.levels import BOOLEAN_TEXTS, are_booleans, count_levels, loose_key
from nunn.tables.parsing.numbers import Numbers, is_currency, read_numbers
from nunn.tables.parsing.variable import Kind, Variable, Writing

KINDS = ("number", "category", "boolean", "date", "time", "duration", "ignore")
AS_ASKED, INDEX = "as asked", "an index"  # reasons to leave a column out
FEW_LEVELS = 30
SAMPLE_ROWS = 10_000  # enough to tell a kind

_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\.0)?")
_SHORT_DATE = re.compile(r"(\d\d)[-/.]\d\d[-/.](\d\d)")
_BIN = re.compile(r"[<>]=? ?[\d.,]+|[\d.,]+ ?\+")
_MARKED_NUMBER = re.compile(r"[<>≤≥~≈=*#± ]*-?[\d.,]+[*#!?†+ ]*")
_CODE = re.compile(r"[A-Z]+\d[\d.]*")  # as V56 is
_KIND_OF_DTYPE: dict[str, Kind] = {"b": "boolean", "M": "date", "m": "duration"}
_KIND_OF_TYPE: list[tuple[tuple[type, ...], Kind]] = [
    ((bool,), "boolean"),
    ((int, float, Decimal), "number"),
    ((date,), "date"),
    ((time,), "time"),
    ((time, timedelta), "duration"),
]


def decide_input(
    table: Table, name: str, told: str | None, *, is_sample: bool = False
) -> Variable | str:
    """A column as an input, or the reason to leave it out. A kind with % is a date format.

    If the rows are only the first of a stream, levels that rarely repeat in them may well do later.
    """
    cells, gaps = table[name], table.gaps
    if told is not None and told not in KINDS and "%" not in told:
        raise ConfigError(f"columns: '{name}' cannot be '{told}'. {suggest(told, KINDS)}")
    if told == "ignore":
        return AS_ASKED
    if told is None and table.is_index(name):
        return INDEX
    if cells.values.dtype == object and not all(map(is_single, cells.values)):
        return "it holds lists or mappings"
    if told and "%" in told:
        return Variable(name=name, kind="date", writing=date_writing(cells, told, gaps))
    kind = cast(Kind, told) or guess_kind(cells, gaps)
    if kind == "date" and cells.values.dtype.kind != "M":
        _refuse_year_first(table, name)
    if told == "boolean":
        _refuse_other_words(table, name)
    if kind != "category":
        writing = writing_of(cells, kind, gaps)
        if writing.unit:
            others = set(read_numbers(cells, gaps).units.values()) - {writing.unit}
            writing = writing.model_copy(update={"other_units": sorted(others)})
        return Variable(name=name, kind=kind, writing=writing)
    is_declared = told is not None or cells.origin == "category"
    counts, spellings = count_levels(cells, gaps, join=not is_declared)
    reason = None if is_declared else _why_no_category(counts)
    if reason and not (is_sample and reason == RARELY_REPEATS):
        return reason
    commonest = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_CATEGORIES]
    writing = Writing(spellings=spellings)
    return Variable(name=name, kind="category", levels=sorted(commonest), writing=writing)


def writing_of(cells: Cells, kind: str, gaps: Collection[str]) -> Writing:
    """The unit of numbers, or the zone and century of dates."""
    if kind == "number":
        sample = _sample(cells)
        return Writing(unit=_usual_unit(read_numbers(sample, gaps), sample))
    return date_writing(cells, None, gaps) if kind == "date" else Writing()


def guess_kind(cells: Cells, gaps: Collection[str]) -> Kind:
    """The kind that the source declares, or else the first that its text fits."""
    if cells.origin == "category":
        return "category"
    if not cells.may_hold_text:
        return _KIND_OF_DTYPE.get(cells.values.dtype.kind, "number")
    cells = _sample(cells).distinct()
    values = [value for value in cells.objects() if value not in (None, "")]
    for types, kind in _KIND_OF_TYPE:
        if values and all(isinstance(value, types) for value in values):
            return kind
    numbers = read_numbers(cells, gaps)
    is_present = ~np.isnan(numbers.readings.first)
    if not is_present.any():
        return "category"
    if kind_of_digits := _kind_of_digits(cells, is_present, gaps):
        return kind_of_digits
    if _fits_numbers(cells, numbers):
        return "number"
    if are_booleans(count_levels(cells, gaps).counts):
        return "boolean"
    if _fits(cells, any_dates(cells, gaps)):
        return "date"
    times, durations = read_times(cells, gaps), read_durations(cells, gaps)
    if _fits(cells, times) and np.isinf(times).sum() <= np.isinf(durations).sum():
        return "time"
    return "duration" if _fits(cells, durations) else "category"


def _sample(cells: Cells) -> Cells:
    """Rows from all over the column."""
    if len(cells.values) <= SAMPLE_ROWS:
        return cells
    return cells.take(np.linspace(0, len(cells) - 1, SAMPLE_ROWS).astype(int))


def _kind_of_digits(cells: Cells, is_present: Array, gaps: Collection[str]) -> Kind | None:
    """Digits that are no quantity: 20240131, 01234, or codes that a typed source holds as text."""
    texts = cells.values[is_present].tolist()
    if not all(isinstance(text, str) for text in texts):
        return None
    is_compact = np.array([bool(_COMPACT_DATE.fullmatch(text)) for text in texts])
    if is_compact.mean() > 0.9 and np.isfinite(any_dates(cells, gaps)[is_present]).mean() > 0.9:
        return "date"
    if not all(map(str.isdecimal, texts)):
        return None
    padded = sum(len(text) > 1 and text.startswith("0") for text in texts)
    has_one_length = len(set(map(len, texts))) == 1
    if padded and (has_one_length or padded > len(texts) / 10):
        return "category"
    # Words for missing values make pandas hold a column of numbers as text.
    is_all_digits = all(value is None for value in cells.values[~is_present])
    repeats = len(texts) <= cells.counts()[is_present].sum() / 2
    return "category" if cells.origin == "typed" and is_all_digits and repeats else None


def _refuse_year_first(table: Table, name: str) -> None:
    """In 24-01-31, a first part that hardly varies beside a last one that does is the year."""
    cells = table[name]
    found = [_SHORT_DATE.fullmatch(str(value)) for value in cells.objects()]
    firsts = {int(parts[1]) for parts in found if parts}
    lasts = {int(parts[2]) for parts in found if parts}
    if len(lasts) > max(12, 2 * len(firsts)) and max(lasts) <= 31:
        row = cells.first_row(np.array(list(map(bool, found))))
        mark = cells[row][2]
        year_first, day_first = f"%y{mark}%m{mark}%d", f"%d{mark}%m{mark}%y"
        raise DataError(
            f"{table.cell(name, row)}, which could be year first or day first: set "
            f"{column_setting(name, year_first)} or {column_setting(name, day_first)}"
        )


def _refuse_other_words(table: Table, name: str) -> None:
    """Training would take them for missing values, as prediction does."""
    texts = count_levels(table[name], table.gaps).counts
    if others := [text for text in texts if loose_key(text) not in BOOLEAN_TEXTS]:
        raise DataError(
            f"column '{name}' has {others[0]!r:.60}, which is not true or false: correct or empty "
            f"such cells, or set {column_setting(name, 'category')}"
        )


def _usual_unit(numbers: Numbers, cells: Cells) -> str:
    """The unit of most rows. A zero needs none."""
    counts = cells.counts()
    rows: Counter[str] = Counter()
    for place, unit in numbers.units.items():
        rows[unit] += int(counts[place])
    values = numbers.readings.preferring()
    rows[""] = int(counts[np.isfinite(values) & (values != 0)].sum()) - rows.total()
    return max(sorted(rows), key=rows.__getitem__)


def _fits_numbers(cells: Cells, numbers: Numbers) -> bool:
    """All in one unit: 12A beside 12B is a seat, and 500 beside 10k is on another scale."""
    unit = _usual_unit(numbers, cells)
    values = numbers.readings.preferring()
    is_stray = numbers.in_other_units(unit)
    if unit and not is_currency(unit):
        is_bare = ~np.isin(np.arange(len(values)), list(numbers.units))
        is_stray |= is_bare & np.isfinite(values) & (values != 0)
    other_units = {numbers.units.get(place) for place in np.flatnonzero(is_stray).tolist()}
    texts = list(map(str, cells.values[np.isinf(values) & ~is_stray]))
    if any(map(_CODE.fullmatch, texts)) and _could_be_codes(cells, values):
        return False
    # <5 and 36.5# are numbers with a mark, and so all of one sort.
    sorts = {"marked" if _MARKED_NUMBER.fullmatch(text) else text for text in texts}
    return _fits(cells, np.where(is_stray, np.inf, values), len(sorts) + len(other_units))


def _could_be_codes(cells: Cells, values: Array) -> bool:
    """Whether numbers repeat as a category's levels do. Otherwise a code among them is a slip."""
    is_number = np.isfinite(values)
    return bool(is_number.sum() <= cells.counts()[is_number].sum() / 2)


def _fits(cells: Cells, values: Array, stray_sorts: int | None = None) -> bool:
    """Whether distinct cells are of the kind that read them as `values`, but for some strays.

    Reading them as that kind then reports the first stray. But a few values that all repeat, as
    0, 1, 2 and 3+ do, are a category, unless a word in a row or two looks like a slip.
    """
    is_fit, is_stray = np.isfinite(values), np.isinf(values)
    if not is_fit.any() or not is_stray.any():
        return bool(is_fit.any())
    fit_rows, stray_rows = (int(cells.counts()[chosen].sum()) for chosen in (is_fit, is_stray))
    levels = int(is_fit.sum() + is_stray.sum())
    is_bin = all(_BIN.fullmatch(str(stray)) for stray in cells.values[is_stray])
    is_held_as_text = cells.origin == "typed" and isinstance(cells.values[is_fit][0], str)
    is_meant = stray_rows > 2 or is_bin or is_held_as_text
    if is_meant and levels <= min(FEW_LEVELS, (fit_rows + stray_rows) / 2):
        return False
    sorts = int(is_stray.sum()) if stray_sorts is None else stray_sorts
    is_placeholder = sorts <= 3 and is_fit.sum() > sorts
    return bool(is_placeholder or stray_rows <= fit_rows / 9)


def _why_no_category(counts: Counter[str]) -> str | None:
    rare = [count for count in counts.values() if count <= 2]
    words = sum(len(level.split()) for level in counts)
    # A category may have a tail of long, rare levels, but they fill few of its rows.
    is_varied = len(rare) > len(counts) / 2 and sum(rare) > counts.total() / 10
    if words >= 4 * len(counts) and is_varied:
        return "free text"
    if len(counts) > max(20, counts.total() / 2):
        return IDENTIFIER if len(counts) == counts.total() else RARELY_REPEATS
    return None
