"""Pilot fits: a quick cross-validation before the real fit, which settles a choice by evidence."""

from typing import Self

import numpy as np

from nunn.backend import Array
from nunn.formulas import Loss
from nunn.formulas.loss_needs import value_and_slope
from nunn.formulas.losses import Mse
from nunn.runs.runner import Runner
from nunn.runs.trainer import Monitoring, Trainer
from nunn.tables.columns.features import Features
from nunn.tables.config import TableConfig
from nunn.tables.data import TableData
from nunn.tables.ensemble.bagging import new_bags
from nunn.tables.ensemble.folds import make_folds
from nunn.tables.evaluation.holdout import Holdout, OuterSplit

PILOT_FOLDS = 3
MIN_ROWS = 20  # on fewer, noise would decide


class Pilot:
    """Quick networks for one target. Each row is held out from one of them."""

    def __init__(self, holdouts: list[Holdout], number: int) -> None:
        self._holdouts = holdouts
        self._number = number  # of the target

    @classmethod
    def fit(cls, data: TableData, config: TableConfig, number: int) -> Self | None:
        """A trained pilot for one target, or None if it has too few rows or its networks fail."""
        kept = {key: getattr(config, key) for key in ("backend", "dtype", "seed", "n_jobs")}
        loss = None if data.schema.targets[number].classes else data.options.loss
        config = TableConfig(**kept, loss=loss, effort=0)
        folds = make_folds(data, config, [number], PILOT_FOLDS, x=data.features)
        if len(folds.y) < MIN_ROWS or not folds.holds_rows_out:
            return None
        bags = new_bags(data.schema, folds, config)
        holdouts = []
        for fold, masks in enumerate(folds.splits):
            split = OuterSplit.of(f"pilot{fold + 1}", data, folds.of_all_rows(masks))
            if not (holdout := Holdout.of(split, bags)):
                return None
            holdouts.append(holdout)
        runner = Runner(Trainer(Monitoring(), is_one_of_many=True), config.n_jobs)
        runner.fit([job for holdout in holdouts for job in holdout.jobs])
        return None if any(holdout.has_failed for holdout in holdouts) else cls(holdouts, number)

    def row_losses(
        self, loss: Loss | None = None, *, shuffled: int | None = None, seed: int = 0
    ) -> Array:
        """The held-out loss of every row, in the target's own units and times the row's weight.

        A value's `loss` is by default the one that it is trained for.
        `shuffled` is the number of a column whose values are first shuffled among the rows.
        """
        random = np.random.default_rng(seed)
        losses = []
        for holdout in self._holdouts:
            features = holdout.split.data.features.take(holdout.test_rows)
            values = features.values.copy()
            if shuffled is not None:
                random.shuffle(values[:, shuffled])
            losses.append(self._losses(holdout, Features(features.encoder, values), loss))
        return np.concatenate(losses)

    def _losses(self, holdout: Holdout, features: Features, loss: Loss | None) -> Array:
        data, rows = holdout.split.data, holdout.test_rows
        target = data.schema.targets[self._number]
        outputs = holdout.outputs(features)[self._number]
        outcome = target.outcome(outputs, data.targets[rows, self._number])
        if target.classes:
            losses = outcome.row_losses()
        else:
            loss = loss or data.options.loss or Mse()
            losses, _ = value_and_slope(loss, outputs[:, 0], outcome.truth)
        weights = data.weights
        return losses if weights is None else np.asarray(losses * weights[rows])
