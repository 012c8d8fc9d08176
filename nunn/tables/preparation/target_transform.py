"""Decides how to learn a value that has a long tail or outliers.

A log link, or training without the outliers, must win a pilot fit. The pilot scores every row,
outliers included, in the target's own units.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.formulas.losses import Mae, Mse, Quantile
from nunn.reports.score_findings import is_above_zero
from nunn.tables.columns.outliers import MAX_TYPOS, outliers
from nunn.tables.columns.target_scaling import fit_target, suits_logarithm
from nunn.tables.config import TableConfig
from nunn.tables.data import TableData
from nunn.tables.preparation.pilot import Pilot

STANDARD_ERRORS = 2.0  # within which two losses are a tie


class _Trial(NamedTuple):
    """One way to treat a target, and how its pilot fit did on the held-out rows."""

    option: TableData
    losses: Array  # of each row
    absolute_error: float


def select_target_transform(plain: TableData, config: TableConfig, number: int) -> TableData:
    """The data, with the target of that number treated in the way that predicts it best."""
    target, values = plain.schema.targets[number], plain.targets[:, number]
    if target.classes:
        return plain
    masks = [np.zeros(len(values), bool)]
    if target.name not in plain.options.kinds and (is_outlier := outliers(values)).any():
        masks.append(is_outlier)
    treatments = [plain]
    for is_outlier, log in list(product(masks, [False, True]))[1:]:
        if option := _treated(plain, number, is_outlier, log=log):
            treatments.append(option)
    if len(treatments) == 1:
        return plain
    pilots = [Pilot.fit(option, config, number) for option in treatments]
    tried = [
        _Trial(option, pilot.row_losses(), float(pilot.row_losses(Mae()).mean()))
        for option, pilot in zip(treatments, pilots, strict=True)
        if pilot
    ]
    kept = _best([each for each in tried if not each.option.is_outlier[:, number].any()])
    without = _best([each for each in tried if each.option.is_outlier[:, number].any()])
    if not kept or not without:
        return kept.option if kept else plain
    # To leave out more than a few typos would bias the mean, so that takes a clear win.
    are_typos = masks[-1].sum() <= MAX_TYPOS
    wins = _wins(without, kept) if are_typos else _is_clearly_worse(kept, without)
    return without.option if wins else kept.option


def _best(trials: list[_Trial]) -> _Trial | None:
    """The better trial, of one on the plain scale and perhaps one on a log scale."""
    if len(trials) == 2 and _wins(trials[1], trials[0]):
        return trials[1]
    return trials[0] if trials else None


def _wins(trial: _Trial, other: _Trial) -> bool:
    """Whether a trial beats another. Noise can decide a long tail's loss, so MAE breaks a tie."""
    if trial.losses.mean() < other.losses.mean():
        return True
    return not _is_clearly_worse(trial, other) and trial.absolute_error < other.absolute_error


def _is_clearly_worse(trial: _Trial, other: _Trial) -> bool:
    return is_above_zero(trial.losses - other.losses, STANDARD_ERRORS)


def _treated(plain: TableData, number: int, is_outlier: Array, *, log: bool) -> TableData | None:
    """The data with those outliers marked, and perhaps a log scale. None if that does not suit."""
    options = plain.options
    all_outliers = plain.is_outlier.copy()
    all_outliers[:, number] = is_outlier
    data = replace(plain, is_outlier=all_outliers)
    if options.is_warm_start:  # a saved model keeps its targets as they are
        return None if log else data
    values = data.learned_targets[:, number]
    variable = plain.schema.targets[number]
    target = fit_target(variable, plain.features, values, options)
    if log:
        # A logarithm keeps quantiles as they are, and the log link keeps the mean.
        keeps_meaning = isinstance(options.loss or Mse(), Mse | Mae | Quantile)
        is_open = keeps_meaning and not (options.is_refined or target.trend)
        if not (is_open and suits_logarithm(values[~np.isnan(values)])):
            return None
        target = fit_target(variable, plain.features, values, options, log=True)
    targets = list(plain.schema.targets)
    targets[number] = target
    return replace(data, schema=plain.schema.changed(targets=targets))
