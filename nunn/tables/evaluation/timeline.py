"""Finds the input that says when each row came about."""

from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.tables.columns.features import Features

MAX_MISSING_SHARE = 0.1  # of a date column that is used unasked


class Timeline(NamedTuple):
    """A column's name, and each row's time."""

    column: str
    times: Array


def timeline(features: Features, time: str | None = None) -> Timeline | None:
    """The input named `time`, or else the date with the latest values, which a birthday is not."""
    dates = []
    for column, values in features.by_value():
        if column.name == time:
            return Timeline(column.name, values)
        if column.type.is_timestamp and np.isnan(values).mean() <= MAX_MISSING_SHARE:
            dates.append(Timeline(column.name, values))
    return max(dates, key=lambda date: np.nanmedian(date.times), default=None)
