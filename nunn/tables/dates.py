"""Reading dates, as days since 1970."""

import re
from datetime import UTC, datetime
from itertools import product

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.tables.cells import NUMBER_GAPS, distinct
from nunn.tables.table import Table

ISO = "iso"
_DAYS = ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%m", "%d.%m.%Y", "%d.%m.%y"]
_DAYS += [
    f"%{a}{mark}%{b}{mark}%{year}"
    for (a, b), mark, year in product([("d", "m"), ("m", "d")], "/-", "Yy")
]
_DAYS += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
FORMATS = [ISO, *(day + time for time, day in product(_TIMES, _DAYS))]


def _day(text: str, form: str) -> float | None:
    if text.casefold() in NUMBER_GAPS:
        return np.nan
    try:
        is_iso = form == ISO or re.match(r"\d{4}-\d\d-\d\d", text)  # which fits in any column
        moment = datetime.fromisoformat(text) if is_iso else datetime.strptime(text, form)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
    except (ValueError, OverflowError):
        return None


def looks_like_dates(texts: list[str]) -> bool:
    """Whether most of some cells, none of them a gap, are dates."""
    sample = texts[:20]
    dated = [
        t
        for t in sample
        if re.search(r"\d.*[-/., ].*\d", t) and any(_day(t, f) is not None for f in FORMATS)
    ]
    return len(dated) > len(sample) / 2


def dates(table: Table, name: str, preferred: str | None = None) -> tuple[Array, str]:
    """A column's days, with NaN for a gap, and its format. `preferred` settles 01/02/2024."""
    texts, places = distinct(table[name])
    readings, furthest = {}, 0
    for form in dict.fromkeys([preferred or ISO, *FORMATS]):
        if (
            {form[:2], (preferred or "")[:2]} == {"%d", "%m"}
            and "%m" in form
            and "%m" in str(preferred)
        ):
            continue  # a model that learned day first never reads month first, nor the reverse
        days = []
        for text in texts:
            if (day := _day(text, form)) is None:
                break
            days.append(day)
        else:
            readings[form] = np.array(days)
            if form in (preferred, ISO):
                break
        furthest = max(furthest, len(days))
    if not readings:
        cell = table.cell(name, int((places == furthest).argmax()))
        raise DataError(
            f"{cell}, which is not a date like "
            f"{'those in training' if preferred else 'the others'}: write it as 2024-12-31"
        )
    (form, found), *others = readings.items()
    for _, other in others:
        if (differ := np.nan_to_num(other - found)[places] != 0).any():
            raise DataError(
                f"{table.cell(name, int(differ.argmax()))}, which could be day first or month "
                f"first: write it as 2024-12-31, or set the column to a format such as '{form}'"
            )
    return found[places], form
