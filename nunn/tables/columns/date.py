"""The column type `date`: a date with or without a time, as days since 1970 in UTC."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.remedies import column_setting
from nunn.tables.columns.cell_sample import CellSample
from nunn.tables.columns.limits import EncodingLimits
from nunn.tables.columns.quantity import LocalizedType
from nunn.tables.io.table import Table
from nunn.tables.parsing import clocks, dates
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.dates import (
    DateFormat,
    any_dates,
    detect_date_format,
    fixed_offset,
    order_of,
    read_dates,
)
from nunn.tables.parsing.numbers import read_numbers
from nunn.tables.parsing.readings import Readings

YEAR, WEEK = 365.2425, 7.0
MIN_PHASE_RANGE = 0.01  # as a share of a period. Values that vary less within it have no season.
COMPACT_SHARE = 0.9  # of a column of digits, that must read as dates such as 20240131
MONTHS_PER_YEAR, MAX_DAYS_PER_MONTH = 12, 31
MIN_TICKS = 1e8  # a larger number counts seconds since 1970, since no date has so many digits
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999

_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\.0)?")
_SHORT_DATE = re.compile(r"(\d\d)[-/.]\d\d[-/.](\d\d)")
_DAY_OR_MONTH = r"0?(?P<either>[1-9]|1[0-2])[-/](?!0?(?P=either)\D)0?(?:[1-9]|1[0-2])[-/]"
_DIRECTIVES = {
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<year>\d\d)",
    "%m": r"(?P<month>\d\d?)",
    "%b": r"(?P<month>[a-z]{3})",
    "%B": r"(?P<month>[a-z]{3,9})",
    "%d": r"(?P<day>[0-3]?\d)",
    "%a": r"[a-z]{3}",
    "%A": r"[a-z]{6,9}",
    "%H": r"(?P<hour>[0-2]?\d)",
    "%I": r"(?P<hour>[01]?\d)",
    "%p": r"(?P<half>[ap])m",
    "%M": r"(?P<minute>[0-5]?\d)",
    "%S": r"(?P<second>[0-5]?\d)",
    "%S.%f": r"(?P<second>[0-5]?\d\.\d{1,6})",
    "%S,%f": r"(?P<second>[0-5]?\d,\d{1,6})",
    "%Z": "(?:UTC|GMT)",
    "%z": rf"(?P<zone>Z|{dates.OFFSET})",
}


class DateType(LocalizedType):
    """A date, whose convention is the order of the day and the month."""

    name = "date"
    learned_fields = (*LocalizedType.learned_fields, "convention", "first_year", "zone")
    expected = "a date, such as 2024-12-31"
    python_types = (date,)
    is_timestamp = True
    has_quantiles = False

    convention: Literal["day first", "month first"] | None = None
    date_format: str | None = None  # as the user gave it
    first_year: int | None = Field(default=None, ge=1, le=9900)  # of the century of two-digit years
    zone: str | None = None  # of times that name none. It is None if no time named one.

    @classmethod
    def recognises(cls, sample: CellSample) -> bool:
        if are_compact_dates(sample):
            return True
        return not sample.are_digit_codes and sample.fits(any_dates(sample.cells, sample.markers))

    def with_format(self, cells: Cells, markers: Sequence[str]) -> Self:
        return self.changed(**detect_date_format(cells, self.date_format, markers)._asdict())

    def learn_format(
        self, table: Table, name: str, *, is_declared: bool, is_partial_fit: bool
    ) -> Self:
        if not self.date_format and table[name].values.dtype.kind != "M":
            _refuse_year_first(table, name)
        return self.with_format(table[name], table.gaps)

    def parse(self, cells: Cells, markers: Sequence[str]) -> Readings:
        return read_dates(cells, DateFormat(self.date_format, self.first_year, self.zone), markers)

    def fit(self, values: Array, limits: EncodingLimits) -> Self:
        days = values[~np.isnan(values)]
        spanned = [period for period in (YEAR, WEEK, 1.0) if np.ptp(days) >= period]
        periods = [each for each in spanned if np.ptp(days % each) > MIN_PHASE_RANGE * each]
        return super().fit(values, limits).changed(periods=periods)

    def given_convention(self, decimal: str | None) -> str | None:
        return order_of(self.date_format)

    def may_be_typos(self, convention: str, count: int, readings: Readings, table: Table) -> bool:
        return self.convention is not None

    def ambiguity(self, name: str) -> str:
        return (
            "which could be day first or month first: write it as 2024-12-31, or train "
            f"with its format, as in {column_setting(name, '%d/%m/%Y')}"
        )

    def format_hint(self, cell: Cells, table: Table) -> str | None:
        if np.isfinite(any_dates(cell, ())).all():
            zone = "and its zone, as in 2024-12-31T14:35+01:00" if self.zone else "and no zone"
            return f"as {self.date_format or '2024-12-31'}, with its whole year {zone}"
        if MIN_TICKS < read_numbers(cell, ()).readings.first[0] < np.inf:
            return "as dates, such as 2024-12-31, and not as seconds or milliseconds since 1970"
        return None

    def script_parser(self, markers: Sequence[str], *, has_missing: bool) -> dict[str, Any]:
        usual = "a date, as text such as 2024-12-31, with a zone if training's had one"
        return {
            "parser": self.name,
            "forms": self._patterns(),
            "wanted": f"a date, as {self.date_format}" if self.date_format else usual,
            # A number is days since 1970, unless it could be a date such as 240131.
            "numbers_below": 0 if self.date_format else LAST_DAY + 1,
            "first_year": self.first_year,
            "has_zones": self.zone is not None,
            "east": fixed_offset(self.zone),
        }

    def _patterns(self) -> list[str]:
        first, second = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)"
        if self.convention == "month first":
            first, second = second, first
        orders = [(first, second)]
        if not order_of(self.date_format):
            orders.append((second, first))
        certain = "" if self.convention else f"(?!{_DAY_OR_MONTH})"
        days = [
            *dates.ONE_ORDER,
            *(rf"{certain}{a}(?P<mark>[-/]){b}(?P=mark){dates.YEAR}" for a, b in orders),
            r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?",
        ]
        clock = rf"(?:[T, ]+{clocks.TIME} ?(?P<zone>Z|UTC|GMT|{dates.OFFSET})?)?"
        given = [_pattern_of_format(self.date_format)] if self.date_format else []
        return [*given, dates.ISO, *(f"{dates.WEEKDAY}{day}{clock}" for day in days)]

    def describe(self) -> list[str]:
        return [self.name, self.convention] if self.convention else [self.name]

    @property
    def target_unit(self) -> str:
        return "days since 1970"

    def format_values(self, values: Array, *, whole_days: bool) -> list[str]:
        days = values.clip(FIRST_DAY, LAST_DAY)
        moments = (
            days.round().astype("M8[D]")
            if whole_days
            else (days * clocks.DAY).round().astype("M8[s]")
        )
        texts = np.datetime_as_string(moments, timezone="naive" if self.zone is None else "UTC")
        return list(texts.tolist())


def are_compact_dates(sample: CellSample) -> bool:
    """Whether nearly all the cells are dates such as 20240131."""
    compact = sum(bool(_COMPACT_DATE.fullmatch(text)) for text in sample.texts)
    if not compact > COMPACT_SHARE * len(sample.texts):
        return False
    days = any_dates(sample.cells, sample.markers)[sample.is_present]
    return bool(np.isfinite(days).mean() > COMPACT_SHARE)


def _refuse_year_first(table: Table, name: str) -> None:
    """Raise an error if dates such as 24-01-31 vary more in their last part than the first."""
    cells = table[name]
    found = [_SHORT_DATE.fullmatch(str(value)) for value in cells.objects()]
    firsts = {int(parts[1]) for parts in found if parts}
    lasts = {int(parts[2]) for parts in found if parts}
    if len(lasts) > max(MONTHS_PER_YEAR, 2 * len(firsts)) and max(lasts) <= MAX_DAYS_PER_MONTH:
        row = cells.first_row(np.array(list(map(bool, found))))
        mark = cells[row][2]
        year_first, day_first = f"%y{mark}%m{mark}%d", f"%d{mark}%m{mark}%y"
        raise DataError(
            f"{table.cell(name, row)}, which could be year first or day first: set "
            f"{column_setting(name, year_first)} or {column_setting(name, day_first)}"
        )


def _pattern_of_format(date_format: str) -> str:
    pieces = re.findall(r"%S[.,]%f|%.|.", date_format, re.DOTALL)
    for piece in pieces:
        if len(piece) > 1 and piece not in _DIRECTIVES:
            raise ConfigError(
                f"a script cannot read the {piece} of the date format '{date_format}': train on "
                "dates such as 2024-12-31, or export to C or ONNX, which take days"
            )
    texts = (r"\s+" if piece == " " else re.escape(piece) for piece in pieces)
    return "".join(map(_DIRECTIVES.get, pieces, texts))
