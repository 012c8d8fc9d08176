"""Times of day and durations, in seconds."""

import re
from collections.abc import Callable, Collection
from datetime import time, timedelta
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.missing import is_missing_quantity
from nunn.tables.parsing.readings import MISSING, UNREADABLE

DAY = 86_400.0

_SECONDS = r"(?P<second>[0-5]\d(?:[.,]\d{1,9})?)"
TIME = rf"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::{_SECONDS})?\s*(?:(?P<half>[ap])\.?m\.?)?"
DURATION = (
    r"(?:(?P<days>-?\d{1,9}) days?,? \+?)?"
    rf"(?P<minus>-?)(?:(?P<hour>\d{{1,9}}):)?(?P<minute>\d{{1,9}}):{_SECONDS}"
)
_TIME, _DURATION = re.compile(TIME, re.IGNORECASE), re.compile(DURATION, re.ASCII)


def seconds_since_midnight(text: str) -> float:
    """The seconds of 14:35, 14:35:10.5 or 2:35 PM."""
    if not (parts := _TIME.fullmatch(text)):
        return UNREADABLE
    hour = int(parts["hour"])
    half = parts["half"]
    if half:
        if not 1 <= hour <= 12:
            return UNREADABLE
        hour = hour % 12 + (12 if half.lower() == "p" else 0)
    second = float((parts["second"] or "0").replace(",", "."))
    seconds = 3600 * hour + 60 * int(parts["minute"]) + second
    return seconds if seconds <= DAY else UNREADABLE


def _time_of_day(value: Any) -> float:
    if isinstance(value, time):
        return seconds_since_midnight(value.replace(tzinfo=None).isoformat())
    return seconds_since_midnight(value.strip()) if isinstance(value, str) else UNREADABLE


def _duration(value: Any) -> float:
    """The seconds of 1:02:03, 2 days 01:02:03 or, in minutes and seconds, 62:03."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, time):  # as a workbook gives one of under a day
        return _time_of_day(value)
    if not isinstance(value, str) or not (parts := _DURATION.fullmatch(value.strip())):
        return UNREADABLE
    days, minus, hours, minutes, seconds = parts.groups()
    clock = 3600 * int(hours or 0) + 60 * int(minutes) + float(seconds.replace(",", "."))
    return DAY * int(days or 0) + (-clock if minus else clock)


def _read(cells: Cells, markers: Collection[str], read_one: Callable[[Any], float]) -> Array:
    return np.array(
        [
            MISSING if is_missing_quantity(value, markers) else read_one(value)
            for value in cells.objects()
        ]
    )


def read_times(cells: Cells, markers: Collection[str]) -> Array:
    """Each value's seconds since midnight."""
    return _read(cells, markers, _time_of_day)


def read_durations(cells: Cells, markers: Collection[str]) -> Array:
    """Each value's seconds, whatever unit it was held in."""
    if cells.values.dtype.kind == "m":
        return np.asarray(cells.values / np.timedelta64(1, "s"))
    return _read(cells, markers, _duration)


def format_duration(seconds: float) -> str:
    """Text such as 1:02:03 or 26:02:03.25, to the microsecond."""
    minutes, microseconds = divmod(round(abs(seconds) * 1e6), 60_000_000)
    hours, minutes = divmod(minutes, 60)
    second = f"{microseconds / 1e6:09.6f}".rstrip("0").removesuffix(".")
    return f"{'-' if seconds < 0 else ''}{hours}:{minutes:02}:{second}"
