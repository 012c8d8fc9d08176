"""Which targets share their networks: values on the same rows, unless that makes one worse."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nunn.backend import Array
from nunn.formulas.loss_needs import target_units
from nunn.runs.job import FitJob
from nunn.tables.config import FOLDS
from nunn.tables.ensemble.bagging import Contest
from nunn.tables.ensemble.entrants import new_entrants, saved_entrants
from nunn.tables.ensemble.folds import Folds
from nunn.tables.ensemble.weighted import WeightedEnsemble
from nunn.tables.preparation.prepare import Material

# A target keeps its own networks if sharing adds this share to its loss, beyond doubt.
TOLERATED_RISE, STANDARD_ERRORS = 0.05, 2
NEGLIGIBLE_LOSS = 1e-5  # that of an error of under 0.5% of the target's spread
MANY_TARGETS = 8  # if more have networks of their own, the default effort for those is 0


class Sharing:
    """`contests` starts with one for each target. After a trial, `decide` may merge some."""

    def __init__(self, material: Material) -> None:
        self._material = material
        self._config = material.config
        self._trials: list[Contest] = []
        if material.start:  # which has decided all this before
            self.contests = [self._saved_contest(ensemble) for ensemble in material.start.ensembles]
            return
        numbers = range(len(material.schema.targets))
        if self._config.refine or self._config.max_parameters:  # each asks for one network
            groups = self._values_by_rows(numbers)
            groups += [[number] for number in numbers if material.schema.targets[number].classes]
            self.contests = [self._new_contest(group) for group in sorted(groups)]
            return
        self.contests = [self._new_contest([number]) for number in numbers]
        self._trials = [self._new_contest(group) for group in self._groups_that_may_share()]
        if not self._trials:
            self._limit_effort()

    def trial_jobs(self) -> list[FitJob]:
        """Quick networks for targets that may share: together, and each alone."""
        jobs = []
        for trial in self._trials:
            for contest in [trial, *(self.contests[number] for number in trial.targets)]:
                jobs += contest.quick_jobs(contest.folds.screening)
        return jobs

    def decide(self) -> None:
        """Once the trial's jobs are trained."""
        shared = []
        for trial in self._trials:
            targets = self._targets_that_lose_nothing(trial)
            if len(targets) > 1:
                shared.append(trial if targets == trial.targets else self._new_contest(targets))
        sharing = {number for contest in shared for number in contest.targets}
        alone = [contest for contest in self.contests if contest.targets[0] not in sharing]
        self.contests = sorted([*shared, *alone], key=lambda contest: contest.targets)
        self._trials = []
        self._limit_effort()

    def _new_contest(self, numbers: list[int]) -> Contest:
        """For targets that are known on the same rows."""
        schema = self._material.schema
        folds = self._folds(numbers, self._config.folds)
        return Contest(schema, numbers, folds, new_entrants(schema, numbers, folds, self._config))

    def _saved_contest(self, ensemble: WeightedEnsemble) -> Contest:
        entrants = saved_entrants(ensemble, self._material.schema, self._config)
        count = len(entrants[0].networks)
        folds = self._folds(ensemble.targets, None if self._config.refine and count == 1 else count)
        return Contest(self._material.schema, ensemble.targets, folds, entrants)

    def _folds(self, numbers: list[int], count: int | None) -> Folds:
        """Unless their count is given, only the first of a surrogate's folds gets a network."""
        folds = self._material.folds(numbers, count or FOLDS)
        return replace(folds, cuts=folds.cuts[:1]) if self._config.refine and not count else folds

    def _groups_that_may_share(self) -> list[list[int]]:
        layers = self._config.layers
        if layers and layers[-1].size:  # then the user has said how many outputs a network has
            return []
        numbers = [each.targets[0] for each in self.contests if each.folds.holds_rows_out]
        return [group for group in self._values_by_rows(numbers) if len(group) > 1]

    def _values_by_rows(self, numbers: Iterable[int]) -> list[list[int]]:
        """Those of the targets that are values, in groups that are known on the same rows."""
        if target_units(self._config.loss_for_values) == "raw":  # each in a size of its own
            return [[k] for k in numbers if not self._material.schema.targets[k].classes]
        by_rows: dict[bytes | int, list[int]] = defaultdict(list)
        for number in numbers:
            target = self._material.schema.targets[number]
            if not target.classes:
                is_missing = np.isnan(self._material.training.targets[:, number])
                # A log scale has a loss of its own.
                by_rows[number if target.log else is_missing.tobytes()].append(number)
        return list(by_rows.values())

    def _targets_that_lose_nothing(self, trial: Contest) -> list[int]:
        return [
            number
            for number, shared in zip(trial.targets, trial.quick_losses().T, strict=True)
            if not _is_worse(shared, self.contests[number].quick_losses()[:, 0])
        ]

    def _limit_effort(self) -> None:
        alone = [contest for contest in self.contests if len(contest.targets) == 1]
        if self._config.effort is None and len(alone) > MANY_TARGETS:
            for contest in alone:
                contest.keep_quick_only()


def _is_worse(shared: Array, own: Array) -> bool:
    """From each held-out row's loss, both ways."""
    rises = shared - own
    doubt = STANDARD_ERRORS * rises.std() / len(rises) ** 0.5
    return not rises.mean() - doubt <= TOLERATED_RISE * abs(own.mean()) + NEGLIGIBLE_LOSS
