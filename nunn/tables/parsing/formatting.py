"""Writes predicted dates, times and durations as text that nunn reads back."""

import numpy as np

from nunn.backend import Array
from nunn.tables.parsing.clocks import DAY

FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999, in days since 1970


def format_dates(days: Array, *, has_time: bool, is_utc: bool) -> list[str]:
    """As 2024-12-31 or 2024-12-31T14:35:00, from days since 1970."""
    days = days.clip(FIRST_DAY, LAST_DAY)
    moments = (days * DAY).round().astype("M8[s]") if has_time else days.round().astype("M8[D]")
    return list(np.datetime_as_string(moments, timezone="UTC" if is_utc else "naive").tolist())


def format_times(seconds: Array) -> list[str]:
    """As 14:35:00, from seconds since midnight."""
    return [text.zfill(len("00:00:00")) for text in format_durations(seconds.clip(0, DAY).round())]


def format_durations(seconds: Array) -> list[str]:
    """As 1:02:03 or 26:02:03.25, to the microsecond."""
    return list(map(_duration, seconds.tolist()))


def _duration(seconds: float) -> str:
    minutes, microseconds = divmod(round(abs(seconds) * 1e6), 60_000_000)
    hours, minutes = divmod(minutes, 60)
    second = f"{microseconds / 1e6:09.6f}".rstrip("0").removesuffix(".")
    return f"{'-' if seconds < 0 else ''}{hours}:{minutes:02}:{second}"
