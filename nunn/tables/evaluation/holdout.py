"""Nested cross-validation: extra networks that never see some training rows, to be scored on them.

They fit their scalings, and stop early, on the other rows. The model does not keep them.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.runs.splits import LATEST_SHARE, RowStructure, SplitMasks
from nunn.tables.columns.features import Features
from nunn.tables.config import FOLDS
from nunn.tables.data import TableData
from nunn.tables.ensemble.bagging import Bag, BagJob, Bags
from nunn.tables.ensemble.folds import MIN_FOLD_ROWS, Folds, make_folds
from nunn.tables.ensemble.generated_folds import GeneratedFolds
from nunn.tables.ensemble.selection import ensemble_of, leaders
from nunn.tables.ensemble.weighted import WeightedEnsemble, by_target
from nunn.tables.generation.generated import GeneratedFeatures

MIN_TEST_ROWS = 2000  # with new levels. Fewer would give a noisy score.
EPOCH_SHARE = 0.7  # of the usual epochs, so that a backtest adds under a quarter to a fit
STOPPING_FOLD = 1  # not the first, which may hold out the rows that lie next to the latest


class OuterSplit(NamedTuple):
    """The training rows, split into those that a holdout's networks may see and the test rows."""

    name: str  # the end of the networks' names
    data: TableData  # whose scalings, and any trend, are fitted to `masks.train` alone
    masks: SplitMasks

    @classmethod
    def of(cls, name: str, data: TableData, masks: SplitMasks) -> Self:
        return cls(name, data.refitted(masks.train), masks)


class Holdout:
    """One network for each of the best candidates, trained on one side of an outer split."""

    def __init__(self, split: OuterSplit, bags: Bags, folds: Folds) -> None:
        self.split = split
        self.bags = bags
        self.test_rows = np.flatnonzero(split.masks.test & bags[0].folds.is_known)
        self.stopping_rows = folds.places(folds.splits[STOPPING_FOLD].test)
        self.jobs = {self._job(bag, folds): weight for bag, weight in leaders(bags).items()}

    @classmethod
    def of(cls, split: OuterSplit, bags: Bags) -> Self | None:
        """None if the bags' targets have too few rows on either side of the split."""
        targets, is_known = bags[0].folds.targets, bags[0].folds.is_known
        is_learned = is_known & split.masks.train
        groups = split.data.structure.take(is_learned).group_count
        count = min(FOLDS, groups, is_learned.sum() // MIN_FOLD_ROWS)
        if count < 2 or not (is_known & split.masks.test).any():
            return None
        folds = make_folds(split.data, bags[0].config, targets, count, among=split.masks.train)
        return cls(split, bags, folds) if folds.holds_rows_out else None

    @property
    def has_failed(self) -> bool:
        """Whether all its networks diverged before they had learned anything."""
        return all(job.has_failed for job in self.jobs)

    @cached_property
    def ensemble(self) -> WeightedEnsemble:
        """Its trained networks. A distillation replaces them with their student."""
        return ensemble_of(self.bags[0], self.jobs, held_out=STOPPING_FOLD)

    def outputs(self, features: Features) -> dict[int, Array]:
        """By target number, the predictions in the target's own units, [rows, its width]."""
        targets, ensemble = self.split.data.schema.targets, self.ensemble
        means = by_target(ensemble.targets, ensemble.outputs(features))
        return {number: targets[number].outputs(mean, features) for number, mean in means.items()}

    def _job(self, bag: Bag, folds: Folds) -> BagJob:
        # As if on all the rows, since fewer could get smaller batches, which take longer.
        rows = round((1 - 1 / FOLDS) * len(bag.folds.y))
        if generated := bag.folds.generated(None):
            own = GeneratedFeatures(folds.encoder, generated.generator.fitted(folds.labelled))
            folds = GeneratedFolds.of(folds, own)
        inner = replace(bag, schema=self.split.data.schema, folds=folds)
        job = inner.new_job(self.split.name, STOPPING_FOLD, seed=bag.seed, rows=rows)
        epochs = math.ceil(EPOCH_SHARE * job.arguments.epochs)
        return replace(job, arguments=job.arguments._replace(epochs=epochs))


def backtests(data: TableData, times: Array, groups: list[Bags]) -> list[Holdout]:
    """For each group of targets that has enough rows, a holdout of the latest rows."""
    masks = replace(data.structure, times=times).latest(LATEST_SHARE)
    if not (groups and masks.train.any() and masks.test.any()):
        return []
    return _holdouts([OuterSplit.of("early", data, masks)], groups)


def new_level_holdouts(
    data: TableData, levels: Array, groups: list[Bags], name: str
) -> list[Holdout]:
    """Holdouts of a fifth of a column's levels each. There are up to five, to test enough rows."""
    if not groups:
        return []
    splits = RowStructure(levels).folds(FOLDS, data.strata, groups[0][0].config.seed) or []
    count = math.ceil(FOLDS * MIN_TEST_ROWS / len(levels))
    outer = [OuterSplit.of(f"{name}{k}", data, masks) for k, masks in enumerate(splits[:count], 1)]
    return _holdouts(outer, groups)


def _holdouts(splits: list[OuterSplit], groups: list[Bags]) -> list[Holdout]:
    found = [Holdout.of(split, bags) for bags in groups for split in splits]
    return [holdout for holdout in found if holdout]
