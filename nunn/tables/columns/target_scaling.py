"""Fits the scaling of a regression target, and refuses values that cannot be meant."""

from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.formulas import Loss
from nunn.formulas.kinds import TargetUnits
from nunn.formulas.loss_needs import target_units, value_and_slope
from nunn.remedies import column_setting, missing_setting
from nunn.tables.columns.column import Variable
from nunn.tables.columns.features import Features
from nunn.tables.columns.options import SchemaOptions
from nunn.tables.columns.targets import Target
from nunn.tables.io.table import Table

Fields = dict[str, Any]  # of a `Target`

TREND_FIT = 0.99  # a straight line that explains this much is kept exactly, outside the networks
# Times training's largest value. On a log scale, one stray output would else give an absurd one.
MAX_EXTRAPOLATION = 2.0
# A sentinel, such as -999 for a missing value, fills at least so many rows, and this share of them.
MIN_SENTINEL_ROWS, MIN_SENTINEL_SHARE = 5, 0.01
FEW_VALUES, MANY_VALUES = 4, 10  # up to the first, none is a sentinel. Above the second, -1 is.
# How far a sentinel lies from the other values, as a multiple of their range. The first is for a
# typical one, such as 999 or a negative number.
SENTINEL_DISTANCE, OTHER_DISTANCE = 0.5, 3
MIN_ROWS_PER_SLOPE = 10
MAX_TREND_TERM = 1e6  # a scaled value beyond this would decide the line alone
MIN_RESIDUAL = 1e-9  # as a share of the spread, so that an exact line leaves a scale above zero
LONG_TAIL = 2.0  # the skewness from which a positive target's logarithm is tried


def refuse_sentinel(table: Table, name: str, values: Array, *, are_labels: bool) -> None:
    """Raise an error for a value such as −200 that fills many rows, apart from all the others."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= FEW_VALUES:
        return
    for end, others in [(0, distinct[1:]), (-1, distinct[:-1])]:
        sentinel = float(distinct[end])
        is_common = counts[end] >= max(MIN_SENTINEL_ROWS, MIN_SENTINEL_SHARE * counts.sum())
        if is_common and _is_sentinel(sentinel, others) and (sentinel < 0 or not are_labels):
            row = int((values == sentinel).argmax())
            written = table[name][row]
            text = written if isinstance(written, str) else f"{sentinel:.7g}"
            raise DataError(
                f"{table.cell(name, row)} and in {counts[end] - 1:,} more rows, while its other "
                f"values run from {others[0]:g} to {others[-1]:g}. If that means missing, set "
                f"{missing_setting(text)}. If it is a real value, set "
                f"{column_setting(name, 'category' if are_labels else 'number')}"
            )


def _is_sentinel(value: float, others: Array) -> bool:
    """Whether it is a round number, far from the other values or alone below zero."""
    is_nines = set(f"{value:.7g}") <= set("-.9")  # as in 99 and 999.9
    if value == 0 or not (is_nines or value % 1 == 0):
        return False
    are_many = len(others) > MANY_VALUES
    widths_apart = SENTINEL_DISTANCE if is_nines or (are_many and value < 0) else OTHER_DISTANCE
    is_apart = np.abs(others - value).min() > widths_apart * np.ptp(others)
    return bool(is_apart or (are_many and value < 0 <= others[0]))


def _fit_standardized(features: Features, values: Array, *, is_partial_fit: bool) -> Fields:
    """A centre and a scale, with a linear trend if one fits. A partial fit gets no floor of 0."""
    is_signless = values.min() >= 0 and not is_partial_fit
    has_long_tail = is_signless and _skewness(values) > LONG_TAIL
    spread = float(values.std())
    if has_long_tail:  # then a few large values make up nearly all of the variance
        spread = float(np.ptp(np.quantile(values, [0.25, 0.75])))
    floor = 0.0 if is_signless else None
    if trend := _trend(features, values, spread):
        return trend | {"floor": floor if has_long_tail else None}
    return {"center": values.mean(), "scale": values.std() or 1.0, "floor": floor}


def suits_logarithm(values: Array) -> bool:
    """Whether they are positive, with a long tail that a logarithm takes in."""
    skewness = _skewness(values)
    if values.min() <= 0 or skewness <= LONG_TAIL:
        return False
    return abs(_skewness(np.log(values))) < skewness / 2


def _fit_on_log_scale(values: Array) -> Fields:
    """A log scale. An output of zero, which networks start with, is the mean."""
    scale = np.log(values).std() or 1.0
    center, ceiling = np.log(values.mean()), MAX_EXTRAPOLATION * values.max()
    return {"center": center, "scale": scale, "log": True, "ceiling": ceiling}


def with_widened_bounds(target: Target, values: Array) -> Target:
    """A copy whose floor and ceiling admit the values of a warm start."""
    changes: dict[str, float | None] = {}
    if (values < 0).any():
        changes["floor"] = None
    if target.ceiling:
        changes["ceiling"] = float(np.nanmax(MAX_EXTRAPOLATION * values, initial=target.ceiling))
    return target.model_copy(update=changes)


def _fit_uncentred(values: Array, units: TargetUnits) -> Fields:
    """The scaling for a loss to which zero means something. It has no log scale or trend."""
    size = float(np.abs(values).mean()) or 1.0
    floor = 0.0 if values.min() >= 0 else None
    return {"scale" if units == "scaled" else "size": size, "floor": floor}


def refuse_values_outside(table: Table, name: str, values: Array, loss: Loss) -> None:
    """Raise an error for a value at which the loss is not defined, such as 0 for a ratio."""
    is_outside = values < loss.least_target
    if target_units(loss) != "standardized":
        costs, _ = value_and_slope(loss, np.array([np.nanmean(np.abs(values)) or 1]), values)
        is_outside |= ~np.isfinite(costs) & ~np.isnan(values)
    if is_outside.any():
        raise DataError(
            f"{table.cell(name, int(is_outside.argmax()))}, for which the loss {loss.name} is not "
            "defined: correct or empty such cells, or choose another loss"
        )


def _skewness(values: Array) -> float:
    spread = values.std()
    return float((((values - values.mean()) / spread) ** 3).mean()) if spread else 0.0


def _trend(features: Features, values: Array, spread: float) -> Fields | None:
    terms = np.column_stack([np.ones(len(values)), features.trend_terms()])
    has_enough_rows = len(values) >= MIN_ROWS_PER_SLOPE * terms.shape[1]
    if not (has_enough_rows and spread) or np.abs(terms).max() > MAX_TREND_TERM:
        return None
    center = values.mean()
    fitted = np.linalg.lstsq(terms, values - center)[0]
    left = float(np.std(values - terms @ fitted))
    if left**2 > (1 - TREND_FIT) * spread**2:
        return None
    slopes = np.zeros(features.values.shape[1])
    slopes[features.encoder.compared] = np.where(terms.any(axis=0), fitted, 0)[1:]
    scale = max(left, MIN_RESIDUAL * spread)
    return {"center": center + fitted[0], "scale": scale, "trend": slopes.tolist()}


def fit_target(
    variable: Variable,
    features: Features,
    values: Array,
    options: SchemaOptions,
    *,
    log: bool = False,
) -> Target:
    """A target with its scaling fitted to `values`, [rows], of which some may be NaN."""
    if variable.type.is_categorical:
        return Target(name=variable.name, type=variable.type)
    is_known = ~np.isnan(values)
    known = values[is_known]
    if log:
        fields = _fit_on_log_scale(known)
    elif options.loss and (units := target_units(options.loss)) != "standardized":
        fields = _fit_uncentred(known, units)
    else:
        inputs = features.take(is_known)
        fields = _fit_standardized(inputs, known, is_partial_fit=options.is_partial_fit)
    fields["whole_days"] = variable.type.is_timestamp and not (known % 1).any()
    target = Target(name=variable.name, type=variable.type, **fields).with_loss(options.loss)
    if not options.is_refined:
        return target
    # A floor is a corner, and what a trend misses must not outweigh the other targets.
    scale = float(known.std()) if target.trend else target.scale
    return target.model_copy(update={"floor": None, "scale": scale})
