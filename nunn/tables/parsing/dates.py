"""Dates, with or without a time, as days since 1970 in UTC."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from nunn.backend import Array
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.clocks import DAY, seconds_since_midnight
from nunn.tables.parsing.missing import is_missing_quantity
from nunn.tables.parsing.readings import MISSING, UNREADABLE, Readings

ORDERS = ("day first", "month first")
SEVERAL_ZONES = "several"
USUAL_FIRST_YEAR = 1950

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
YEAR, _NAME = r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3,9})\.?"
_ORDINAL = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_EITHER_FIRST = re.compile(rf"(\d\d?)([-/])(\d\d?)\2{YEAR}")
ONE_ORDER = [
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<year>\d{4})-(?P<month>\d\d?)",
    r"(?P<month>\d\d?)/(?P<year>(?:19|20)\d\d)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",  # 1.2.10 is a version
    rf"{_ORDINAL}[-/ ]?{_NAME}[-/, ]*{YEAR}",
    rf"{_NAME}[-/ ]{_ORDINAL}[-/, ]+{YEAR}",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
    rf"(?P<year>\d{{4}})[- ]{_NAME}",
]
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_ONE_ORDER = [re.compile(pattern, re.IGNORECASE) for pattern in ONE_ORDER]
_PARTS = re.compile(
    rf"{WEEKDAY}(?P<day>.{{5,30}}?)"
    r"(?:[T, ]+(?P<clock>\d\d?:\d\d[\d:.,]*(?:\s*[ap]\.?m\.?)?)"
    r" ?(?P<zone>Z|UTC|GMT|[-+]\d\d:?\d\d)?)?",
    re.IGNORECASE,
)
OFFSET = r"(?P<east>[-+]\d\d)(?::?(?P<east_minutes>\d\d)(?::?(?P<east_seconds>\d\d))?)?"
# `fromisoformat` alone takes any character for the T, and reads 14.35 as a fraction of a second.
ISO = (
    r"(?P<year>\d{4})(?P<dash>-?)"
    r"(?:(?P<month>\d\d)(?P=dash)(?P<day>\d\d)|W(?P<week>\d\d)(?:(?P=dash)(?P<weekday>\d))?)"
    r"(?:[Tt ](?P<hour>[01]\d|2[0-3])"
    r"(?:(?P<colon>:?)(?P<minute>[0-5]\d)(?:(?P=colon)(?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    rf"(?: ?(?P<zone>Z|{OFFSET}))?)?"
)
_ISO = re.compile(ISO, re.ASCII)

Moments = tuple[datetime | None, datetime | None]  # read day first, and month first


class DateFormat(NamedTuple):
    """What a cell alone cannot say about a date."""

    date_format: str | None = None  # as `strptime` takes it
    first_year: int | None = USUAL_FIRST_YEAR  # of the century that two-digit years fall in
    zone: str | None = "UTC"  # of times that name none


def order_of(date_format: str | None) -> str | None:
    """The order that a format such as %d/%m/%Y fixes."""
    orders = {"%d": "day first", "%m": "month first"}
    return orders.get((date_format or "")[:2])


def read_dates(cells: Cells, known: DateFormat, markers: Collection[str]) -> Readings:
    """Each value in days, read with the day first and with the month first."""
    return _Dates(known).read(cells, markers)


def any_dates(cells: Cells, markers: Collection[str]) -> Array:
    """The values, however they are written: good only for telling dates from other cells."""
    return read_dates(cells, DateFormat(), markers).preferring()


def detect_date_format(
    cells: Cells, date_format: str | None, markers: Collection[str]
) -> DateFormat:
    """The zone and the century that some training cells show."""
    dates = _Dates(DateFormat(date_format))
    days = dates.read(cells, markers).preferring()
    years = 1970 + days[np.isfinite(days)] // 365.2425
    first_year = None
    if dates.short_years:
        first_year = _century_around(*_span_of_short_years(dates.short_years))
    elif len(years) and dates.has_other_formats:  # after ISO dates, 24-01-31 could be either
        first_year = _century_around(int(years.min()), int(years.max()))
    zone = SEVERAL_ZONES if len(dates.zones) > 1 else next(iter(dates.zones), None)
    return DateFormat(date_format, first_year, zone)


def _span_of_short_years(years: set[int]) -> tuple[int, int]:
    """The shortest run of years that has these last two digits, and ends in the usual century."""
    ordered = sorted(years)
    jumps = np.diff([*ordered, ordered[0] + 100])
    last = _in_century(ordered[jumps.argmax()], USUAL_FIRST_YEAR)
    return last - (100 - int(jumps.max())), last


def _century_around(first: int, last: int) -> int | None:
    start = first - (99 - (last - first)) // 2
    return start if last - first < 100 and 1 <= start <= 9900 else None


def _in_century(year: int, first_year: int) -> int:
    return first_year + (year - first_year) % 100


def _zone_named(name: str | None) -> tzinfo | None:
    if name in (None, "UTC", "GMT", "Z"):
        return UTC
    with suppress(ValueError):
        return datetime.strptime(str(name).removeprefix("UTC"), "%z").tzinfo
    with suppress(ValueError, KeyError, OSError):
        return ZoneInfo(str(name))
    return None


def fixed_offset(zone: str | None) -> float | None:
    """A zone's offset in seconds east of UTC, or None if it changes through the year."""
    known = _zone_named(zone)
    offset = known.utcoffset(None) if known else None
    return None if offset is None else offset.total_seconds()


class _Dates:
    """Reads dates as `known` says, and keeps the zones and two-digit years that it meets."""

    def __init__(self, known: DateFormat) -> None:
        self.known = known
        self.zone = _zone_named(known.zone)
        self.zones: set[str] = set()
        self.short_years: set[int] = set()
        self.has_other_formats = bool(known.date_format)

    def read(self, cells: Cells, markers: Collection[str]) -> Readings:
        if (
            cells.values.dtype.kind == "M"
            and not markers
            and (days := self._at_once(cells)) is not None
        ):
            return Readings(ORDERS, days, days)
        values = cells.objects()
        if cells.zone:
            own = _zone_named(cells.zone) or UTC
            values = [value and value.replace(tzinfo=UTC).astimezone(own) for value in values]
        pairs = [self._in_both_orders(value, markers) for value in values]
        return Readings(ORDERS, *np.array(pairs).T)

    def _at_once(self, cells: Cells) -> Array | None:
        """The days of datetime64 values, or None if their zone has to be supplied or refused."""
        if cells.zone and self.known.zone:
            self.zones.add(cells.zone)
        elif cells.zone or self.zone is not UTC:
            return None
        seconds = (cells.values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return np.asarray(seconds / DAY)

    def _in_both_orders(self, value: Any, markers: Collection[str]) -> tuple[float, float]:
        if isinstance(value, datetime) and markers and is_missing_quantity(value.date(), markers):
            return MISSING, MISSING
        if markers and is_missing_quantity(value, markers):
            return MISSING, MISSING
        day_first, month_first = self._moments(value)
        if day_first is None and is_missing_quantity(value, ()):  # asked last, since most are dates
            return MISSING, MISSING
        days = self._days(day_first)
        return days, days if month_first is day_first else self._days(month_first)

    def _days(self, moment: datetime | None) -> float:
        if moment is None:
            return UNREADABLE
        if moment.tzinfo is None:
            if self.zone is None:
                return UNREADABLE
            return moment.replace(tzinfo=self.zone).timestamp() / DAY
        self.zones.add(str(moment.tzinfo))
        if self.known.zone is None and moment.utcoffset():
            return UNREADABLE  # were training's times on this clock, or in UTC?
        return moment.timestamp() / DAY

    def _moments(self, value: Any) -> Moments:
        if isinstance(value, datetime):
            return value, value
        if isinstance(value, date):
            midnight = datetime(value.year, value.month, value.day)
            return midnight, midnight
        text = str(value).strip()
        if len(text) == len("20240131.0"):  # as pandas writes it, if the column has a missing value
            text = text.removesuffix(".0")
        moment = self._in_given_format(text) or _in_iso_format(text)
        return (moment, moment) if moment else self._in_common_formats(text)

    def _in_given_format(self, text: str) -> datetime | None:
        if date_format := self.known.date_format:
            with suppress(ValueError, re.error):
                moment = datetime.strptime(text, date_format)
                if "%y" in date_format:
                    return moment.replace(year=self._year(f"{moment.year % 100:02}"))
                return moment
        return None

    def _in_common_formats(self, text: str) -> Moments:
        if not (parts := _PARTS.fullmatch(text)):
            return None, None
        if either := _EITHER_FIRST.fullmatch(parts["day"]):
            first, _, second, year = either.groups()
            return self._moment(year, second, first, parts), self._moment(
                year, first, second, parts
            )
        for pattern in _ONE_ORDER:
            if day := pattern.fullmatch(parts["day"]):
                number = day.groupdict().get("day", "1")
                moment = self._moment(day["year"], day["month"], number, parts)
                return moment, moment
        return None, None

    def _moment(self, year: str, month: str, day: str, parts: re.Match[str]) -> datetime | None:
        zone = _zone_named(parts["zone"].upper()) if parts["zone"] else None
        with suppress(ValueError, OverflowError):
            month_number = MONTHS.get(month.lower()) or int(month)
            midnight = datetime(self._year(year), month_number, int(day), tzinfo=zone)
            return midnight + timedelta(seconds=seconds_since_midnight(parts["clock"] or "0:00"))
        return None

    def _year(self, digits: str) -> int:
        self.has_other_formats = True
        if len(digits) > 2:
            return int(digits)
        if self.known.first_year is None:
            raise ValueError("the century is not known")
        self.short_years.add(int(digits))
        return _in_century(int(digits), self.known.first_year)


def _in_iso_format(text: str) -> datetime | None:
    is_usual = text[4:17:3] in ("--", "--T:", "-- :", "--T::", "-- ::")  # spares most the pattern
    try:
        if is_usual:
            return datetime.fromisoformat(text)
        return (
            datetime.fromisoformat(re.sub(" (?=[-+Z])", "", text)) if _ISO.fullmatch(text) else None
        )
    except ValueError:
        return None
