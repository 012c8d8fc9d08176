"""Fits an input's encoding to its training values, or finds the reason to leave it out."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.limits import MAX_CATEGORIES
from nunn.tables.columns.column import Column, scaled_values
from nunn.tables.parsing.cells import Cells, as_objects
from nunn.tables.parsing.clocks import DAY
from nunn.tables.parsing.levels import UNSEEN, read_levels
from nunn.tables.parsing.variable import Variable, Writing

CONSTANT, EMPTY = "constant", "empty"  # reasons to leave a column out
USUAL_RAMPS, MAX_RAMPS, MAX_RAMPS_IN_ALL = 32, 128, 2048
MIN_ROWS_A_RAMP, MAX_ROWS_A_RAMP = 16, 400
MIN_LEVEL_ROWS = 2  # a level seen once teaches nothing, and is treated as an unseen one will be
MAX_SEPARATE_LEVELS = 8  # a category with more is embedded
MIN_LEAN_RAMPS, PARAMETERS_A_RAMP, PARAMETERS_A_LEVEL = 4, 60, 6
MIN_RAMP = 1e-12  # in the scaled value
RANKED_KINDS = ("number", "duration", "time")
WIDE_NUMBERS = 100
LIMIT = 10.0  # of a squashed value: high, so that a long tail keeps its slope
NORMAL_IQR = 1.35  # in standard deviations
MAX_SPREADS = 30  # a value further out counts as this far, so that one slip cannot set the scale
DATE_PERIODS = (365.2425, 7.0, 1.0)


class Allowance(NamedTuple):
    """The most that each column's encoding may have."""

    ramps: int
    levels: int = MAX_CATEGORIES

    @classmethod
    def of(cls, columns: int) -> "Allowance":
        """For a table of so many."""
        return cls(MAX_RAMPS_IN_ALL // columns)

    def within(self, parameters: int, variables: Sequence[Variable]) -> "Allowance":
        """So that most of a small network's parameters are left for its layers."""
        numbers = sum(each.kind in RANKED_KINDS for each in variables)
        categories = sum(len(each.levels) > MAX_SEPARATE_LEVELS for each in variables)
        ramps = max(MIN_LEAN_RAMPS, parameters // (PARAMETERS_A_RAMP * max(1, numbers)))
        levels = max(
            MAX_SEPARATE_LEVELS + 1, parameters // (PARAMETERS_A_LEVEL * max(1, categories))
        )
        return Allowance(min(self.ramps, ramps), min(self.levels, levels))


def fit_category(
    variable: Variable, places: Array, most_levels: int, *, keep_rare: bool, keep_constant: bool
) -> Column | str:
    """A category, with the levels that are worth an input."""
    counts = np.bincount(places[places >= 0].astype(int), minlength=len(variable.levels))
    has_gaps = bool(np.isnan(places).any())
    if not counts.any():
        return EMPTY
    if np.count_nonzero(counts) + has_gaps < 2 and not keep_constant:
        return CONSTANT
    least = 1 if keep_rare else MIN_LEVEL_ROWS
    commonest = np.sort(np.argsort(-counts, kind="stable")[:most_levels])
    levels = [variable.levels[k] for k in commonest if counts[k] >= least]
    if not levels:
        return "no value repeats"
    writing = _with_dropped_spellings(variable, levels)
    fitted: dict[str, Any] = dict(variable) | {"levels": levels, "writing": writing}
    # A row is like a new one if, without it, its level would not have been learned.
    rows_of_sure_levels = counts[commonest][counts[commonest] > least].sum()
    is_missing = np.isnan(places)
    fitted["missing_share"] = is_missing.mean()
    fitted["unseen_share"] = ((~is_missing).sum() - rows_of_sure_levels) / len(places)
    return Column(**fitted, has_gaps=has_gaps, is_embedded=len(levels) > MAX_SEPARATE_LEVELS)


def _with_dropped_spellings(variable: Variable, kept: list[Label]) -> Writing:
    """A level that is dropped is read as any that it is spelt much like. Exports need it listed."""
    spellings = dict(variable.writing.spellings)
    dropped = sorted(map(str, set(variable.levels) - set(kept)))
    places = read_levels(Cells.of_array(as_objects(dropped)), kept, variable.writing, ())
    for text, place in zip(dropped, places.tolist(), strict=True):
        if place != UNSEEN:
            spellings[text] = None if np.isnan(place) else str(kept[int(place)])
    return variable.writing.model_copy(update={"spellings": spellings})


def is_wide(variables: Iterable[Variable]) -> bool:
    """So many numbers are pixels, an embedding or a spectrum, and act together."""
    return sum(variable.kind == "number" for variable in variables) >= WIDE_NUMBERS


def fit_quantity(
    variable: Variable, values: Array, most_ramps: int, *, keep_constant: bool
) -> Column | str:
    """A column of any kind but a category. With no ramps, it has no rank."""
    present = values[~np.isnan(values)]
    if len(present) == 0:
        return EMPTY
    low, high = float(present.min()), float(present.max())
    has_gaps = len(present) < len(values)
    if low == high and not has_gaps and not keep_constant:
        return CONSTANT
    center, scale = _center_and_scale(present)
    fitted: dict[str, Any] = {"center": center, "scale": scale, "low": low, "high": high}
    fitted["missing_share"] = 1 - len(present) / len(values)
    if variable.kind == "date":
        periods = [period for period in DATE_PERIODS if high - low >= period]
        fitted["periods"] = [p for p in periods if np.ptp(present % p) > p / 100]
    if variable.kind == "time":
        fitted["periods"] = [DAY]
    if variable.kind in RANKED_KINDS and most_ramps:
        ramps = min(_ramps_for(len(present)), most_ramps)
        fitted["knots"] = _knots(scaled_values(present, center, scale), ramps)
    return Column(**dict(variable), has_gaps=has_gaps, is_embedded=True, limit=LIMIT, **fitted)


def _ramps_for(rows: int) -> int:
    wanted = max(USUAL_RAMPS, rows // MAX_ROWS_A_RAMP)
    return min(wanted, rows // MIN_ROWS_A_RAMP, MAX_RAMPS)


def _center_and_scale(present: Array) -> tuple[float, float]:
    """The scale is wider than the spread for a long tail, which would else be squashed flat."""
    center, spread = _median_and_spread(present)
    in_spreads = scaled_values(present, center, spread).clip(-MAX_SPREADS, MAX_SPREADS)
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
        ramps = min(ramps - 1, len(scaled) // MIN_ROWS_A_RAMP)
    quantiles = np.quantile(scaled, np.linspace(0, 1, ramps + 1)) if ramps > 0 else scaled[:0]
    knots = np.unique(np.concatenate([quantiles, around_mode]))
    # Rounding must not split a knot in two, with a whole step between them.
    knots = knots[np.diff(knots, prepend=-np.inf) > MIN_RAMP * np.maximum(1, np.abs(knots))]
    return knots.tolist() if len(knots) > 2 or (len(around_mode) and len(knots) > 1) else []


def allowance_for(
    columns: int, inputs: Sequence[Variable], max_parameters: int | None
) -> Allowance:
    usual = Allowance.of(columns)
    return usual.within(max_parameters, inputs) if max_parameters else usual
