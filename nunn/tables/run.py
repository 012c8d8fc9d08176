"""A run on a table. `fit_table`, the estimators and `nunn train` all build one."""

import zlib
from collections.abc import Sequence, Set
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from nunn.models.definition import Definition
from nunn.notices import Notice
from nunn.runs.member import Member
from nunn.runs.review import Review
from nunn.runs.rounds import divergences, train_round
from nunn.runs.run import Run, Trainer, refuse_oversized
from nunn.tables.assessment import Assessment, Source
from nunn.tables.blend import Blend
from nunn.tables.contest import Contest
from nunn.tables.distilling import Distillation
from nunn.tables.holdout import Holdout, OuterSplit, latest_splits, new_group_splits
from nunn.tables.material import Material
from nunn.tables.model import TableModel, Unfinished
from nunn.tables.record import Record
from nunn.tables.schema import SchemaReader
from nunn.tables.sharing import Sharing
from nunn.training.history import History

SHARING_TRIAL_SHARE, TEACHERS_SHARE, RIVALS_SHARE = 0.3, 0.5, 0.4  # of the rest of the progress bar


class TableRun(Run[TableModel]):
    """A contest for each target, or for each group of targets that share their networks."""

    _assessment: Assessment  # once it is trained

    def __init__(self, material: Material) -> None:
        super().__init__()
        self.recipe = recipe = material.recipe
        self.notices += material.notices
        self.model = TableModel(material.schema, [])
        self._material = material
        self._sharing = Sharing(material)
        if material.start:
            self.model.notes = dict(material.start.notes)
        self._backtests: list[Holdout] = []
        self._on_new_levels: dict[str, list[Holdout]] = {}  # by key
        self._distillations: dict[Contest, Distillation] = {}
        if recipe.max_parameters:
            budget = recipe.max_parameters // len(self._contests)
            self._distillations = {
                each: Distillation(each, material.stock, budget) for each in self._contests
            }
        self._trained: dict[Member, History] = {}
        quick = [each.definitions()[: len(each.folds.cuts)] for each in self._contests]
        _refuse_oversized([definition for own in quick for definition in own])
        self.members = self._sharing.trial_members() or self._screening_members()
        if recipe.effort and not self._contests[0].has_choice:
            reason = (
                "the settings describe one network"
                if recipe.describes_network
                else "no rows are held out"
            )
            self.notices.append(Notice(f"effort is ignored, since {reason}", is_warning=False))
        self._keep(Record(past=material.past))

    def start_untrained(self) -> None:
        """In place of `train`: give each target the quick networks, for a caller to train."""
        for contest in self._contests:
            members = contest.quick_members(contest.folds.numbers)
            self.model.blends.append(contest.blend(dict.fromkeys(members, 1)))

    @property
    def _contests(self) -> list[Contest]:
        return self._sharing.contests

    @property
    def _sources(self) -> Sequence[Source]:
        return list(self._distillations.values()) or self._contests

    @property
    def _holdouts(self) -> list[Holdout]:
        return [*self._backtests, *chain(*self._on_new_levels.values())]

    def _screening_members(self) -> list[Member]:
        return [each for contest in self._contests for each in contest.screening_members()]

    def _train_members(self, trainer: Trainer) -> list[History]:
        try:
            with self.progress.shown(trainer.supervision.progress):
                self._train_rounds(trainer)
                blends = self._train_students(trainer)
            self._make_model(trainer.finished.keys())
            self._assessment = Assessment(
                self.model,
                self._material,
                self._sources,
                backtests=_answering(self._backtests, blends),
                on_new_levels={
                    key: _answering(own, blends) for key, own in self._on_new_levels.items()
                },
            )
        except KeyboardInterrupt:
            trainer.is_stopping = True
            if not self.model.blends:
                self._make_model(trainer.finished.keys())
            raise
        self.notices += divergences(trainer.finished)
        self.notices += self._assessment.notices()
        self._keep(self._assessment.record())
        for member in self.members:
            member.net.forget_moments()
        winners = (member for contest in self._contests for member in contest.winners())
        self._trained = {member: trainer.finished[member.name] for member in winners}
        return [trainer.finished[member.name] for member in self.members]

    def _keep(self, record: Record) -> None:
        texts = [notice.text for notice in self.notices]
        self.model.record = record.model_copy(update={"notices": texts})

    def _train_rounds(self, trainer: Trainer) -> None:
        """Each round follows from the results before it, never from timing."""
        train = partial(self._train_round, trainer)
        if trial := self._sharing.trial_members():
            train(trial, SHARING_TRIAL_SHARE)
            self._sharing.decide()
        definitions = [each for contest in self._contests for each in contest.definitions()]
        _refuse_oversized(definitions)
        self._plan_holdouts()
        # A holdout trains beside the others, since a round of its own would leave cores idle.
        screening = self._screening_members()
        settled = [each for each in self._holdouts if not each.contest.has_choice]
        train(screening + _members_of(settled), len(screening) / len(definitions))
        for contest in self._contests:
            contest.screen()
        members = [each for contest in self._contests for each in contest.all_members()]
        train(members + _members_of(self._holdouts), TEACHERS_SHARE if self._distillations else 1)

    def _train_students(self, trainer: Trainer) -> dict[Holdout, Blend]:
        """If there are any. Gives the networks that answer for each holdout."""
        if not self._distillations:
            return {holdout: holdout.blend() for holdout in self._holdouts}
        distillations = self._distillations
        rivals = [member for each in distillations.values() for member in each.rivals.values()]
        self._train_round(trainer, rivals, RIVALS_SHARE)
        by_fold = [member for each in distillations.values() for member in each.fold_students]
        by_holdout = {
            each: distillations[each.contest].holdout_student(each) for each in self._holdouts
        }
        self._train_round(trainer, [*by_fold, *by_holdout.values()], 1)
        return {
            holdout: distillations[holdout.contest].blend(student)
            for holdout, student in by_holdout.items()
        }

    def _train_round(self, trainer: Trainer, members: list[Member], share: float) -> None:
        self._take_up(members, trainer)
        with self.progress.round(members, share):
            train_round(trainer, members, self.recipe.n_jobs, self.progress)

    def _plan_holdouts(self) -> None:
        """Unasked, a lone network gets none, which would double its time.

        A warm start gets none at all, since the saved model may have learned any of the rows.
        """
        material = self._material
        stock, told, line = material.stock, material.told, material.timeline
        is_asked = bool(self.recipe.time)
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
        members: list[Member] = []
        blends = []
        unfinished: dict[str, Unfinished] = {}
        for contest in self._contests:
            distillation = self._distillations.get(contest)
            if distillation and distillation.is_taught(finished):
                votes, blend = {distillation.student: 1.0}, distillation.blend(distillation.student)
            elif contest.is_trained(finished) and not distillation:
                votes = contest.winners()
                blend = contest.blend(votes)
            else:
                started = contest.best_so_far(finished)
                votes = started or dict.fromkeys(contest.quick_members([0]), 1)
                blend = contest.blend(votes)
                for number in contest.targets:
                    name = self.model.targets[number].name
                    unfinished[name] = "partly trained" if started else "untrained"
            members += votes
            blends.append(blend)
        self.members = members
        self.model.unfinished = unfinished
        self.model.blends = blends

    def reviews(self) -> list[Review]:
        return self._assessment.reviews(self._trained)

    def importances(self) -> dict[str, dict[str, float]]:
        return self._assessment.importances()

    def describe_blends(self) -> list[str]:
        """For each contest that had a choice or a student, its targets and what was kept."""
        return [
            f"for {', '.join(self.model.targets[k].name for k in source.targets):.60}: {words}"
            for source in self._sources
            if (words := source.describe_winners())
        ]

    def summary(self) -> dict[str, Any]:
        summary = super().summary() | {"rows": len(self._material.training.targets)}
        blends = "; ".join(self.describe_blends())
        return summary | ({"kept" if self._distillations else "blended": blends} if blends else {})

    def fingerprint(self) -> int:
        start, training = self._material.start, self._material.training
        relations = self._material.stock.relations
        arrays = [training.features.values, training.targets, relations.groups]
        if relations.times is not None:
            arrays.append(relations.times)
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


def _answering(holdouts: list[Holdout], blends: dict[Holdout, Blend]) -> dict[Holdout, Blend]:
    """Those that have a trained network, each with its blend."""
    return {holdout: blends[holdout] for holdout in holdouts if not holdout.has_failed}


def _members_of(holdouts: list[Holdout]) -> list[Member]:
    return [member for holdout in holdouts for member in holdout.members()]


def _refuse_oversized(definitions: list[Definition]) -> None:
    refuse_oversized(
        definitions, "use fewer folds, targets or columns, less effort or smaller layers"
    )
