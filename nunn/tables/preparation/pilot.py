"""Pilot fits: a quick cross-validation before the real fit, which settles a choice by evidence."""

from typing import Self

import numpy as np

from nunn.backend import Array
from nunn.formulas import Loss
from nunn.formulas.loss_needs import value_and_slope
from nunn.runs.progress import RunProgress
from nunn.runs.run import Supervision, Trainer
from nunn.runs.runner import fit_in_parallel
from nunn.tables.columns.features import Features
from nunn.tables.columns.inference import SchemaOptions
from nunn.tables.config import TableConfig
from nunn.tables.ensemble.bagging import Contest
from nunn.tables.ensemble.entrants import new_entrants
from nunn.tables.ensemble.folds import Stock
from nunn.tables.evaluation.holdout import Holdout, OuterSplit

FOLDS = 3
MIN_ROWS = 20  # on fewer, luck would decide


class Pilot:
    """Quick networks for one target. Each row is held out from one of them."""

    def __init__(self, holdouts: list[Holdout], number: int) -> None:
        self._holdouts = holdouts
        self._number = number  # of the target

    @classmethod
    def fit(cls, stock: Stock, told: SchemaOptions, number: int) -> Self | None:
        """Train them for the target with that number. None if it has too few rows, or they fail."""
        schema = stock.examples.schema
        kept = {key: getattr(stock.config, key) for key in ("backend", "dtype", "seed", "n_jobs")}
        loss = None if schema.targets[number].classes else told.loss
        config = TableConfig(**kept, loss=loss, effort=0)
        stock = stock._replace(config=config)
        folds = stock.folds([number], FOLDS)
        if len(folds.y) < MIN_ROWS or not folds.holds_rows_out:
            return None
        contest = Contest(schema, [number], folds, new_entrants(schema, [number], folds, config))
        holdouts = []
        for fold, cut in enumerate(folds.cuts):
            split = OuterSplit.of(f"pilot{fold + 1}", stock, told, folds.of_all_rows(cut))
            if not (holdout := Holdout.of(split, contest)):
                return None
            holdouts.append(holdout)
        jobs = [job for holdout in holdouts for job in holdout.jobs()]
        trainer = Trainer(Supervision(), is_one_of_many=True)
        fit_in_parallel(trainer, jobs, config.n_jobs, RunProgress())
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
            features = holdout.features(holdout.places)
            values = features.values.copy()
            if shuffled is not None:
                random.shuffle(values[:, shuffled])
            losses.append(self._losses(holdout, Features(features.encoder, values), loss))
        return np.concatenate(losses)

    def _losses(self, holdout: Holdout, features: Features, loss: Loss | None) -> Array:
        stock, rows = holdout.split.stock, holdout.places
        target = stock.examples.schema.targets[self._number]
        outputs = holdout.outputs(holdout.ensemble(), features)[self._number]
        outcome = target.outcome(outputs, stock.examples.targets[rows, self._number])
        if target.classes:
            losses = outcome.row_losses()
        else:
            loss = loss or stock.config.loss_for_values
            losses, _ = value_and_slope(loss, outputs[:, 0], outcome.truth)
        weights = stock.examples.weights
        return losses if weights is None else np.asarray(losses * weights[rows])
