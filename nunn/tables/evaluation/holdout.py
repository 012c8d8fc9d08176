"""Extra networks that never meet some of the training rows, so that those rows can test them.

This is nested cross-validation: the networks take their scaling, and stop early, on the other rows.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.runs.job import FitJob
from nunn.runs.splits import LATEST_SHARE, Cut, RowStructure
from nunn.tables.columns.features import Features, map_blocks
from nunn.tables.columns.inference import SchemaOptions, refit
from nunn.tables.config import FOLDS
from nunn.tables.ensemble.bagging import Contest
from nunn.tables.ensemble.folds import MIN_FOLD_ROWS, Folds, Stock
from nunn.tables.ensemble.weighted import WeightedEnsemble, by_target

MIN_TEST_ROWS = 2000  # of new groups. Fewer would give a noisy score.
EPOCH_SHARE = 0.7  # of the usual epochs, so that a backtest adds under a quarter to a fit
STOPPING_FOLD = 1  # not the first, which may hold out the rows that lie next to the latest


class OuterSplit(NamedTuple):
    """The training rows, cut into those that a holdout's networks may see and those to test on."""

    name: str  # the end of the networks' names
    stock: Stock  # whose scalings, and any trend, are fitted to the learned rows alone
    cut: Cut

    @classmethod
    def of(cls, name: str, stock: Stock, told: SchemaOptions, cut: Cut) -> Self:
        """From the stock of all the training rows."""
        examples = refit(stock.examples, cut.learned, told)
        return cls(name, stock._replace(examples=examples, x=examples.features.ready()), cut)


def latest_splits(stock: Stock, told: SchemaOptions, times: Array) -> list[OuterSplit]:
    """For a backtest: one that holds out the latest rows, or none if the times are too few."""
    cut = replace(stock.structure, times=times).latest(LATEST_SHARE)
    return (
        [OuterSplit.of("early", stock, told, cut)] if cut.learned.any() and cut.held.any() else []
    )


def new_group_splits(
    stock: Stock, told: SchemaOptions, groups: Array, name: str
) -> list[OuterSplit]:
    """Each holds out a fifth of the groups. There are up to five, to test enough rows."""
    cuts = RowStructure(groups).folds(FOLDS, stock.examples.class_numbers, stock.config.seed) or []
    count = math.ceil(FOLDS * MIN_TEST_ROWS / len(groups))
    return [OuterSplit.of(f"{name}{k}", stock, told, cut) for k, cut in enumerate(cuts[:count], 1)]


class Holdout:
    """One network for each leading candidate of a contest. The model does not keep them."""

    def __init__(self, split: OuterSplit, contest: Contest, folds: Folds) -> None:
        self.split = split
        self.contest = contest
        self.places = np.flatnonzero(split.cut.held & contest.folds.is_known)  # of the test rows
        self.stopping_places = folds.places(folds.cuts[STOPPING_FOLD].held)
        self._folds = folds
        self._jobs: dict[int, FitJob] = {}

    @classmethod
    def of(cls, split: OuterSplit, contest: Contest) -> Self | None:
        """None if the contest's targets have too few rows on either side."""
        is_known = contest.folds.is_known
        is_learned = is_known & split.cut.learned
        groups = split.stock.structure.take(is_learned).group_count
        count = min(FOLDS, groups, is_learned.sum() // MIN_FOLD_ROWS)
        if count < 2 or not (is_known & split.cut.held).any():
            return None
        folds = split.stock.folds(contest.targets, count, split.cut.learned)
        return cls(split, contest, folds) if folds.holds_rows_out else None

    def jobs(self) -> list[FitJob]:
        """The networks to train, once the contest has its leaders."""
        return list(map(self._job, self.contest.leaders()))

    @property
    def has_failed(self) -> bool:
        """Whether all its networks diverged before they had learned anything."""
        return all(job.has_failed for job in self.jobs())

    def ensemble(self) -> WeightedEnsemble:
        """The weighted mean of its networks."""
        voted = {self._job(k): votes for k, votes in self.contest.leaders().items()}
        return self.contest.ensemble(voted)

    def features(self, places: Array) -> Features:
        """The inputs of some rows, as its networks take them."""
        return self.split.stock.examples.features.take(places)

    def outputs(self, ensemble: WeightedEnsemble, features: Features) -> dict[int, Array]:
        """Each target's predictions, [rows, its width], from its ensemble or that one's student."""
        targets = self.split.stock.examples.schema.targets
        means = by_target(ensemble.targets, np.concatenate(map_blocks(features, ensemble.outputs)))
        return {number: targets[number].outputs(mean, features) for number, mean in means.items()}

    def _job(self, number: int) -> FitJob:
        if number not in self._jobs:
            contest, folds, schema = self.contest, self._folds, self.split.stock.examples.schema
            entrant = contest.entrants[number].for_schema(schema, contest.targets)
            # As if on all the rows, since fewer could get smaller batches, which take longer.
            rows = round((1 - 1 / FOLDS) * len(contest.folds.y))
            arguments = entrant.fit_arguments(rows, validates=True)
            self._jobs[number] = FitJob(
                contest.job_name(entrant.name, self.split.name),
                contest.labels._replace(inputs=schema.encoder.names),
                entrant.network(0, folds.training(STOPPING_FOLD)),
                arguments._replace(epochs=math.ceil(EPOCH_SHARE * arguments.epochs)),
                partial(folds.training, STOPPING_FOLD),
                partial(folds.validation, STOPPING_FOLD),
                refinement=entrant.config.refine,
            )
        return self._jobs[number]
