"""Fits an input's encoding to its training values, or finds the reason to leave it out."""

import re
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.tables.columns import Column, scaled_values
from nunn.tables.writing.clocks import DAY
from nunn.tables.writing.variable import Variable

USUAL_RAMPS, MOST_RAMPS, MOST_RAMPS_IN_ALL = 32, 128, 2048
LEAST_ROWS_A_RAMP, MOST_ROWS_A_RAMP = 16, 400
MOST_SEPARATE_LEVELS = 8  # a category with more is embedded
LIMIT = 10.0  # of a squashed value: high, so that a long tail keeps its slope
NORMAL_IQR = 1.35  # in standard deviations
MOST_SPREADS = 30  # a value further out counts as this far, so that one slip cannot set the scale
DATE_PERIODS = (365.2425, 7.0, 1.0)
LEAST_IDENTIFIERS = 20

_IDENTIFIER = re.compile(
    r"(?i:^(id|phone|index|idx|key|row|rowid|rownames|#|unnamed: \d+)$|[\s_.-]id$|^id[\s_.-]"
    r"|^(customer|client|user|patient|order|item|product|employee|student)id$"
    r"|^(sample|row|record|serial|case|customer|account|order|phone)[\s_.-]?(number|num|no\.?)$)"
    r"|[a-z]I[dD]$"
)
_NUMBERING = re.compile(r"(^|[\s_.-]|^s[lr]?)(no|nr|num|number)\.?$|^(obs|serial|case)$", re.I)
_AXIS = re.compile(
    r"(?i:(^|[\s_.-])(t|time|step|period|trend|epoch|age|yr|date"
    r"|(year|season|quarter|month|week|day|hour|minute|second)s?)($|[\s_.(-]))"
    r"|^[a-hj-mo-z]$"  # a symbol, as in a formula
)


def is_named_identifier(variable: Variable, values: Array) -> bool:
    """Whole numbers that rarely repeat, under a name such as `id`, or never, under `S.No`."""
    name = variable.name
    is_numbering = _NUMBERING.search(name) and not _AXIS.search(name)
    if variable.kind != "number" or not (_IDENTIFIER.search(name) or is_numbering):
        return False
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    is_many = len(distinct) > max(LEAST_IDENTIFIERS, len(values) / 4)
    is_each_once = len(distinct) >= max(LEAST_IDENTIFIERS / 2, 0.95 * len(present))
    is_identifier = is_each_once or (is_many and _IDENTIFIER.search(name))
    return bool(is_identifier and (distinct % 1 == 0).all())


def is_counter(variable: Variable, values: Array, *, is_first: bool) -> bool:
    """Whether it numbers the rows from the start, even if some were left out.

    A measurement would repeat, and only a count of days, years and the like is also a quantity.
    Out of order it may be a rank, unless it is the first column.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", variable.name)
    present = values[~np.isnan(values)]
    if variable.kind != "number" or len(present) < LEAST_IDENTIFIERS or _AXIS.search(words):
        return False
    if (present % 1).any() or not 0 <= present.min() <= 10 or present.max() > 4 * len(present):
        return False
    steps = np.diff(np.sort(present) if is_first else present)
    return bool(max((steps > 0).mean(), (steps < 0).mean()) > 0.97)


def fit_category(variable: Variable, places: Array, *, is_told: bool) -> Column | str:
    """A category, with the levels that are worth an input."""
    counts = np.bincount(places[places >= 0].astype(int), minlength=len(variable.levels))
    has_gaps = bool(np.isnan(places).any())
    if not counts.any():
        return "empty"
    if np.count_nonzero(counts) + has_gaps < 2:
        return "constant"
    # A level seen once teaches nothing. It is treated as an unseen one will be.
    least = 1 if is_told else 2
    levels = [level for level, count in zip(variable.levels, counts, strict=True) if count >= least]
    if not levels:
        return "no value repeats"
    fitted: dict[str, Any] = dict(variable) | {"levels": levels, "has_gaps": has_gaps}
    return Column(**fitted, is_embedded=len(levels) > MOST_SEPARATE_LEVELS)


def fit_quantity(
    variable: Variable, values: Array, column_count: int, *, keep_constant: bool
) -> Column | str:
    """A column of any kind but a category."""
    present = values[~np.isnan(values)]
    if len(present) == 0:
        return "empty"
    low, high = float(present.min()), float(present.max())
    has_gaps = len(present) < len(values)
    if low == high and not has_gaps and not keep_constant:
        return "constant"
    center, scale = _center_and_scale(present)
    fitted: dict[str, Any] = {"center": center, "scale": scale, "low": low, "high": high}
    if variable.kind == "date":
        periods = [period for period in DATE_PERIODS if high - low >= period]
        fitted["periods"] = [p for p in periods if np.ptp(present % p) > p / 100]
    if variable.kind == "time":
        fitted["periods"] = [DAY]
    if variable.kind in ("number", "duration", "time"):
        ramps = min(_ramps_for(len(present)), MOST_RAMPS_IN_ALL // column_count)
        fitted["knots"] = _knots(scaled_values(present, center, scale), ramps)
    return Column(**dict(variable), has_gaps=has_gaps, is_embedded=True, limit=LIMIT, **fitted)


def _ramps_for(rows: int) -> int:
    wanted = max(USUAL_RAMPS, rows // MOST_ROWS_A_RAMP)
    return min(wanted, rows // LEAST_ROWS_A_RAMP, MOST_RAMPS)


def _center_and_scale(present: Array) -> tuple[float, float]:
    """The scale is wider than the spread for a long tail, which would else be squashed flat."""
    center, spread = _median_and_spread(present)
    in_spreads = scaled_values(present, center, spread).clip(-MOST_SPREADS, MOST_SPREADS)
    return center, spread * max(1.0, NORMAL_IQR * float(in_spreads.std()))


def _median_and_spread(present: Array) -> tuple[float, float]:
    """The median and the interquartile range or, where that is zero, how far the others lie."""
    first, median, third = np.quantile(present, [0.25, 0.5, 0.75]).tolist()
    if third > first:
        return median, third - first
    distances = np.abs(present[present != median] - median)
    return median, float(np.median(distances)) if len(distances) else abs(median) or 1.0


def _knots(scaled: Array, ramps: int) -> list[float]:
    """Quantiles, so that a network can bend where the data is dense, as trees do.

    A value that fills many rows, such as a zero for "none", is a case apart from its nearest
    neighbours. It gets a ramp to each of them, and the quantiles are those of the other rows.
    """
    distinct, counts = np.unique(scaled, return_counts=True)
    if len(distinct) < 3:
        return []
    mode = int(counts.argmax())
    around_mode = distinct[:0]
    if counts[mode] > len(scaled) / 4:
        around_mode = distinct[max(0, mode - 1) : mode + 2]
        scaled = scaled[scaled != distinct[mode]]
        ramps = min(ramps - 1, len(scaled) // LEAST_ROWS_A_RAMP)
    quantiles = np.quantile(scaled, np.linspace(0, 1, ramps + 1)) if ramps > 0 else scaled[:0]
    knots = np.unique(np.concatenate([quantiles, around_mode]))
    return knots.tolist() if len(knots) > 2 or len(around_mode) else []
