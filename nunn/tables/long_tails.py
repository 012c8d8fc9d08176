"""Decides how to learn a value that has a long tail or outliers.

A log link, or training without the outliers, must win a pilot fit. The pilot scores every row,
outliers included, in the target's own units.
"""

from itertools import product

import numpy as np

from nunn.backend import Array
from nunn.formulas.losses import Mae, Mse, Quantile
from nunn.reports.score_findings import is_above_zero
from nunn.tables.folds import Stock
from nunn.tables.inference import Examples, Told, fit_target
from nunn.tables.pilot import Pilot
from nunn.tables.target_values import suits_logarithm

STANDARD_ERRORS = 2.0  # within which two losses are a tie
OUTLIER_JUMP = 10.0  # how many times as far from the median as any other row an outlier lies
MAX_OUTLIER_SHARE, MAX_OUTLIERS_IN_A_SMALL_TABLE = 0.01, 3  # more are part of the distribution


def with_best_treatment(stock: Stock, told: Told, number: int) -> Examples:
    """The examples, with the target of that number treated in the way that predicts it best."""
    plain = stock.examples
    target, values = plain.schema.targets[number], plain.targets[:, number]
    if target.classes:
        return plain
    masks = [np.zeros(len(values), bool)]
    if target.name not in told.kinds and (is_outlier := outliers(values)).any():
        masks.append(is_outlier)
    options = [plain]
    for is_outlier, log in list(product(masks, [False, True]))[1:]:
        if option := _treated(plain, told, number, is_outlier, log=log):
            options.append(option)
    if len(options) == 1:
        return plain
    pilots = [Pilot.fit(stock._replace(examples=option), told, number) for option in options]
    tried = [(option, pilot) for option, pilot in zip(options, pilots, strict=True) if pilot]
    if not tried:
        return plain
    best, best_pilot = min(tried, key=lambda pair: pair[1].row_losses().mean())
    for option, pilot in tried:
        has_same_rows = np.array_equal(option.is_outlier, best.is_outlier)
        if has_same_rows and option.schema.targets[number].log and _wins_a_tie(pilot, best_pilot):
            return option
    return best


def _wins_a_tie(pilot: Pilot, best: Pilot) -> bool:
    """In a long tail, a few rows can decide the loss by luck. Then the absolute errors decide."""
    if is_above_zero(pilot.row_losses() - best.row_losses(), STANDARD_ERRORS):
        return False
    return bool(pilot.row_losses(Mae()).mean() < best.row_losses(Mae()).mean())


def outliers(values: Array) -> Array:
    """A mask of the few values that lie far beyond all the others."""
    distances = np.abs(values - np.nanmedian(values))
    furthest = -np.sort(-distances[distances > 0])
    most = max(MAX_OUTLIERS_IN_A_SMALL_TABLE, int(MAX_OUTLIER_SHARE * len(furthest)))
    top = furthest[: most + 1]
    jumps = np.flatnonzero(top[:-1] > OUTLIER_JUMP * top[1:])
    return np.asarray(distances >= (top[jumps[-1]] if len(jumps) else np.inf))


def _treated(
    plain: Examples, told: Told, number: int, is_outlier: Array, *, log: bool
) -> Examples | None:
    """None if a logarithm does not suit the target."""
    all_outliers = plain.is_outlier.copy()
    all_outliers[:, number] = is_outlier
    examples = plain._replace(is_outlier=all_outliers)
    if told.is_warm_start:  # a saved model keeps its targets as they are
        return None if log else examples
    values = examples.learned_targets[:, number]
    variable = plain.schema.targets[number].bare()
    target = fit_target(variable, plain.features, values, told)
    if log:
        # A logarithm keeps quantiles as they are, and the log link keeps the mean.
        keeps_meaning = isinstance(told.loss or Mse(), Mse | Mae | Quantile)
        is_open = keeps_meaning and not (told.is_smooth or target.trend)
        if not (is_open and suits_logarithm(values[~np.isnan(values)])):
            return None
        target = fit_target(variable, plain.features, values, told, log=True)
    targets = list(plain.schema.targets)
    targets[number] = target
    return examples._replace(schema=plain.schema.changed(targets=targets))
