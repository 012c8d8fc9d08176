"""A run on a table. `fit_table`, the estimators and `nunn train` all build one."""

import zlib
from collections.abc import Sequence, Set
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from nunn.models.definition import Definition
from nunn.notices import Notice
from nunn.runs.job import FitJob
from nunn.runs.review import Review
from nunn.runs.run import Run, Trainer, refuse_oversized
from nunn.runs.runner import divergences, fit_in_parallel
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.ensemble.bagging import Contest
from nunn.tables.ensemble.distillation import Distillation
from nunn.tables.ensemble.multi_target import Sharing
from nunn.tables.ensemble.weighted import WeightedEnsemble
from nunn.tables.evaluation.holdout import Holdout, OuterSplit, latest_splits, new_group_splits
from nunn.tables.evaluation.record import Record
from nunn.tables.evaluation.scoring import Assessment, Source
from nunn.tables.model import TableModel, Unfinished
from nunn.tables.preparation.prepare import Material
from nunn.training.history import History

SHARING_TRIAL_SHARE, TEACHERS_SHARE, RIVALS_SHARE = 0.3, 0.5, 0.4  # of the rest of the progress bar


class TableRun(Run[TableModel]):
    """A contest for each target, or for each group of targets that share their networks."""

    _assessment: Assessment  # once it is trained

    def __init__(self, material: Material) -> None:
        super().__init__()
        self.config = config = material.config
        self.notices += material.notices
        self.model = TableModel(material.schema, [])
        self._material = material
        self._sharing = Sharing(material)
        if material.start:
            self.model.notes = dict(material.start.notes)
        self._backtests: list[Holdout] = []
        self._on_new_levels: dict[str, list[Holdout]] = {}  # by key
        self._distillations: dict[Contest, Distillation] = {}
        if config.max_parameters:
            budget = config.max_parameters // len(self._contests)
            self._distillations = {
                each: Distillation(each, material.stock, budget) for each in self._contests
            }
        self._trained: dict[FitJob, History] = {}
        quick = [each.definitions()[: len(each.folds.cuts)] for each in self._contests]
        _refuse_oversized([definition for own in quick for definition in own])
        self.jobs = self._sharing.trial_jobs() or self._screening_jobs()
        if config.effort and not self._contests[0].has_choice:
            reason = (
                "the settings describe one network"
                if config.describes_network
                else "no rows are held out"
            )
            self.notices.append(Notice(f"effort is ignored, since {reason}", is_warning=False))
        self._keep(Record(past=material.past))

    def start_untrained(self) -> None:
        """In place of `train`: give each target the quick networks, for a caller to train."""
        for contest in self._contests:
            jobs = contest.quick_jobs(contest.folds.numbers)
            self.model.ensembles.append(contest.ensemble(dict.fromkeys(jobs, 1)))

    @property
    def _contests(self) -> list[Contest]:
        return self._sharing.contests

    @property
    def _sources(self) -> Sequence[Source]:
        return list(self._distillations.values()) or self._contests

    @property
    def _holdouts(self) -> list[Holdout]:
        return [*self._backtests, *chain(*self._on_new_levels.values())]

    def _screening_jobs(self) -> list[FitJob]:
        return [each for contest in self._contests for each in contest.screening_jobs()]

    def _train_jobs(self, trainer: Trainer) -> list[History]:
        try:
            with self.progress.shown(trainer.supervision.progress):
                self._train_rounds(trainer)
                ensembles = self._train_students(trainer)
            self._make_model(trainer.finished.keys())
            self._assessment = Assessment(
                self.model,
                self._material,
                self._sources,
                backtests=_answering(self._backtests, ensembles),
                on_new_levels={
                    key: _answering(own, ensembles) for key, own in self._on_new_levels.items()
                },
            )
        except KeyboardInterrupt:
            trainer.is_stopping = True
            if not self.model.ensembles:
                self._make_model(trainer.finished.keys())
            raise
        self.notices += divergences(trainer.finished)
        self.notices += self._assessment.notices()
        self._keep(self._assessment.record())
        for job in self.jobs:
            job.net.forget_moments()
        winners = (job for contest in self._contests for job in contest.winners())
        self._trained = {job: trainer.finished[job.name] for job in winners}
        return [trainer.finished[job.name] for job in self.jobs]

    def _keep(self, record: Record) -> None:
        texts = [notice.text for notice in self.notices]
        self.model.record = record.model_copy(update={"notices": texts})

    def _train_rounds(self, trainer: Trainer) -> None:
        """Each round follows from the results before it, never from timing."""
        train = partial(self._train_round, trainer)
        if trial := self._sharing.trial_jobs():
            train(trial, SHARING_TRIAL_SHARE)
            self._sharing.decide()
        definitions = [each for contest in self._contests for each in contest.definitions()]
        _refuse_oversized(definitions)
        self._plan_holdouts()
        # A holdout trains beside the others, since a round of its own would leave cores idle.
        screening = self._screening_jobs()
        settled = [each for each in self._holdouts if not each.contest.has_choice]
        train(screening + _jobs_of(settled), len(screening) / len(definitions))
        for contest in self._contests:
            contest.screen()
        jobs = [each for contest in self._contests for each in contest.all_jobs()]
        train(jobs + _jobs_of(self._holdouts), TEACHERS_SHARE if self._distillations else 1)

    def _train_students(self, trainer: Trainer) -> dict[Holdout, WeightedEnsemble]:
        """If there are any. Gives the networks that answer for each holdout."""
        if not self._distillations:
            return {holdout: holdout.ensemble() for holdout in self._holdouts}
        distillations = self._distillations
        rivals = [job for each in distillations.values() for job in each.rivals.values()]
        self._train_round(trainer, rivals, RIVALS_SHARE)
        by_fold = [job for each in distillations.values() for job in each.fold_students]
        by_holdout = {
            each: distillations[each.contest].holdout_student(each) for each in self._holdouts
        }
        self._train_round(trainer, [*by_fold, *by_holdout.values()], 1)
        return {
            holdout: distillations[holdout.contest].ensemble(student)
            for holdout, student in by_holdout.items()
        }

    def _train_round(self, trainer: Trainer, jobs: list[FitJob], share: float) -> None:
        self._take_up(jobs, trainer)
        with self.progress.round(jobs, share):
            fit_in_parallel(trainer, jobs, self.config.n_jobs, self.progress)

    def _plan_holdouts(self) -> None:
        """Unasked, a single network gets none, which would double its time.

        A warm start gets none at all, since the saved model may have learned any of the rows.
        """
        material = self._material
        stock, told, line = material.stock, material.told, material.timeline
        is_asked = bool(self.config.time)
        contests = [each for each in self._contests if is_asked or each.folds.holds_rows_out]
        if material.start or not contests or (is_asked and material.validation):
            return
        if line:
            self._backtests = _holdouts(latest_splits(stock, told, line.times), contests)
        keys = {} if material.validation else material.keys
        for place, (column, groups) in enumerate(dict(keys.values()).items(), 1):
            numbers = {number for number, key in keys.items() if key.column == column}
            own = [contest for contest in contests if numbers.intersection(contest.targets)]
            splits = new_group_splits(stock, told, groups, f"new{place}.")
            self._on_new_levels[column] = _holdouts(splits, own)
        tested = [holdout.contest for holdout in self._backtests]
        for contest in contests:
            if is_asked and contest not in tested:
                text = "has too few rows, times or groups to be scored on the latest rows"
                self.notices.append(Notice(f"{contest.labels.target:.100} {text}"))

    def _make_model(self, finished: Set[str]) -> None:
        """Of what was learned so far. The model changes only at the end, so that Ctrl-C cannot
        leave half of one."""
        jobs: list[FitJob] = []
        ensembles = []
        unfinished: dict[str, Unfinished] = {}
        for contest in self._contests:
            distillation = self._distillations.get(contest)
            if distillation and distillation.is_taught(finished):
                votes, ensemble = (
                    {distillation.student: 1.0},
                    distillation.ensemble(distillation.student),
                )
            elif contest.is_trained(finished) and not distillation:
                votes = contest.winners()
                ensemble = contest.ensemble(votes)
            else:
                started = contest.best_so_far(finished)
                votes = started or dict.fromkeys(contest.quick_jobs([0]), 1)
                ensemble = contest.ensemble(votes)
                for number in contest.targets:
                    name = self.model.targets[number].name
                    unfinished[name] = "partly trained" if started else "untrained"
            jobs += votes
            ensembles.append(ensemble)
        self.jobs = jobs
        self.model.unfinished = unfinished
        self.model.ensembles = ensembles

    def reviews(self) -> list[Review]:
        return self._assessment.reviews(self._trained)

    def importances(self) -> dict[str, dict[str, float]]:
        return self._assessment.importances()

    def describe_ensembles(self) -> list[str]:
        """For each contest that had a choice or a student, its targets and what was kept."""
        return [
            f"for {', '.join(self.model.targets[k].name for k in source.targets):.60}: {words}"
            for source in self._sources
            if (words := source.describe_winners())
        ]

    def summary(self) -> dict[str, Any]:
        summary = super().summary() | {"rows": len(self._material.training.targets)}
        ensembles = "; ".join(self.describe_ensembles())
        return summary | (
            {"kept" if self._distillations else "blended": ensembles} if ensembles else {}
        )

    def fingerprint(self) -> int:
        start, training = self._material.start, self._material.training
        structure = self._material.stock.structure
        arrays = [training.features.values, training.targets, structure.groups]
        if structure.times is not None:
            arrays.append(structure.times)
        if start:
            arrays += [net.network().parameters for own in start.networks for net in own]
        checksum = 0
        for array in arrays:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        return checksum

    def predict_some(self, model: TableModel) -> bytes:
        features, _ = SchemaReader(model.schema, labelled=False).read(self._material.some_rows)
        return np.hstack(model.outputs(features)).tobytes()


def _holdouts(splits: list[OuterSplit], contests: list[Contest]) -> list[Holdout]:
    """Those that have enough rows."""
    found = [Holdout.of(split, contest) for contest in contests for split in splits]
    return [holdout for holdout in found if holdout]


def _answering(
    holdouts: list[Holdout], ensembles: dict[Holdout, WeightedEnsemble]
) -> dict[Holdout, WeightedEnsemble]:
    """Those that have a trained network, each with its ensemble."""
    return {holdout: ensembles[holdout] for holdout in holdouts if not holdout.has_failed}


def _jobs_of(holdouts: list[Holdout]) -> list[FitJob]:
    return [job for holdout in holdouts for job in holdout.jobs()]


def _refuse_oversized(definitions: list[Definition]) -> None:
    refuse_oversized(
        definitions, "use fewer folds, targets or columns, less effort or smaller layers"
    )
