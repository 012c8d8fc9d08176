"""How a trained table model does on rows that its networks did not learn from."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.reports.findings import Finding
from nunn.reports.score_findings import against_the_latest
from nunn.runs.member import Member
from nunn.runs.review import Review, Scored, review
from nunn.tables.blend import Blend, by_target
from nunn.tables.contest import Contest
from nunn.tables.giveaways import giveaways
from nunn.tables.importances import LEAST_ROWS, added_losses, ranked
from nunn.tables.material import Labelled, Material
from nunn.tables.model import TableModel
from nunn.tables.record import Measured, Record
from nunn.tables.remedies import setting
from nunn.tables.table import Table
from nunn.tables.target_values import TREND_FIT
from nunn.training.history import History


class _Exams(NamedTuple):
    """One target's outcomes."""

    fairest: Scored
    is_held_out: bool
    latest: Scored | None  # beside an outcome on shuffled rows


class Assessment:
    """Each target is scored on the validation rows; or else, with `time`, on the latest rows; or
    else on each fold's held-out rows."""

    def __init__(self, model: TableModel, material: Material, contests: list[Contest]) -> None:
        self._model = model
        self._material = material
        self._contests = contests
        self._contest_of = {number: each for each in contests for number in each.targets}
        self._validation_outputs = []
        if material.validation:
            self._validation_outputs = model.outputs(material.validation.features)
        self._latest = {k: each for one in contests for k, each in self._score_the_latest(one)}
        self._exams = [self._examine(number) for number in range(len(model.targets))]

    def record(self) -> Record:
        """For the model to keep."""
        held_out, latest = {}, {}
        for target, exams in zip(self._model.targets, self._exams, strict=True):
            if exams.is_held_out:
                held_out[target.name] = Measured.of(target, exams.fairest)
            if exams.latest:
                latest[target.name] = Measured.of(target, exams.latest)
        return Record(held_out=held_out, latest=latest, tables=self._model.record.tables)

    def reviews(self, histories: Mapping[Member, History]) -> list[Review]:
        """Of each target."""
        reviews = []
        for number, (fairest, _, latest) in enumerate(self._exams):
            contest = self._contest_of[number]
            own = {member: histories[member] for member in contest.winners()}
            scored = [fairest, latest] if latest else [fairest]
            reviews.append(review(scored, own, self._findings(number), contest.describe_winners()))
        return reviews

    def importances(self) -> dict[str, dict[str, float]]:
        """On held-out rows too, since a network leans on noise that it has learned by heart."""
        schema = self._model.schema
        found = {}
        for contest, blend in zip(self._contests, self._model.blends, strict=True):
            parts = [
                (added_losses(schema, own, rows.features.take(places), rows.targets[places]), size)
                for own, rows, places in self._unseen_rows(contest, blend)
                if (size := len(places))
            ]
            losses, sizes = zip(*parts, strict=True)
            for number, own in zip(blend.targets, np.average(losses, 0, sizes), strict=True):
                found[schema.targets[number].name] = ranked(schema, own)
        return found

    def _unseen_rows(
        self, contest: Contest, blend: Blend
    ) -> Iterator[tuple[Blend, Labelled, Array]]:
        """Enough rows, by their places, each with networks that did not learn from them."""
        folds, training = contest.folds, self._material.training
        if validation := self._material.validation:
            yield blend, validation, np.arange(len(validation.targets))
        elif not folds.holds_rows_out:
            yield blend, training, folds.places(slice(None))
        else:
            count = 0
            for is_held, own in contest.fold_blends():
                if count < LEAST_ROWS:
                    yield own, training, folds.places(is_held)
                count += is_held.sum()

    def _examine(self, number: int) -> _Exams:
        latest = self._latest.get(number)
        if validation := self._material.validation:
            places = np.arange(len(validation.targets))
            outputs = self._validation_outputs[number]
            if scored := self._scored("the validation rows", number, validation, places, outputs):
                return _Exams(scored, True, latest)
        if latest and self._material.is_by_time:
            return _Exams(latest, True, None)
        contest, training = self._contest_of[number], self._material.training
        places = contest.folds.places(slice(None))
        mean = by_target(contest.targets, contest.held_out_outputs)[number]
        features = training.features.take(contest.folds.is_known)
        outputs = self._model.targets[number].outputs(mean, features)
        words = "each fold's held-out rows"
        scored = self._scored(words, number, training, places, outputs)
        if scored and contest.folds.holds_rows_out:
            return _Exams(scored, True, latest)
        everything = training._replace(is_new=np.ones(len(training.targets), bool))
        scored = self._scored("the training rows", number, everything, places, outputs)
        assert scored
        return _Exams(scored, False, None)

    def _score_the_latest(self, contest: Contest) -> Iterator[tuple[int, Scored]]:
        """For each of its targets, by networks that saw only earlier rows."""
        if not (forecast := contest.folds.forecast):
            return
        training = self._material.training
        places = contest.folds.places(forecast.is_latest)
        features = training.features.take(places)
        means = contest.outputs(contest.early_blend(), forecast.is_latest)
        words = f"the latest rows by {self._material.time_name}"
        for number, mean in by_target(contest.targets, means).items():
            outputs = self._model.targets[number].outputs(mean, features)
            if scored := self._scored(words, number, training, places, outputs):
                yield number, scored

    def _scored(
        self, words: str, number: int, rows: Labelled, places: Array, outputs: Array
    ) -> Scored | None:
        """From the outputs for some places among `rows`. None if no row is left to score."""
        actual = rows.targets[places, number]
        counts = ~np.isnan(actual) & rows.is_new[places]
        if not counts.any():
            return None
        outcome = self._model.targets[number].outcome(outputs[counts], actual[counts])
        return Scored(words, outcome, partial(_row_name, rows.names, places[counts]))

    def _findings(self, number: int) -> Iterator[Finding]:
        target, training = self._model.targets[number], self._material.training
        yield from giveaways(target, training.features, training.targets[:, number])
        fairest, _, latest = self._exams[number]
        if latest:
            advice = (
                "Expect that of rows from a later time, and choose settings with "
                f"{setting('time', self._material.time_name)}"
            )
            if finding := against_the_latest(fairest.outcome, latest.outcome, advice):
                yield finding
        if target.trend:
            evidence = f"it explains over {TREND_FIT:.0%} of {target.name}"
            advice = "The networks learn only what it misses"
            yield Finding("nearly a straight line", evidence, advice)


def _row_name(names: Table, places: Array, place: int) -> str:
    row = int(places[place])
    cells = [(name, names[name][row]) for name in names.columns]
    identifiers = [f"{name} {value}" for name, value in cells if value not in (None, "")]
    return ", ".join([names.place.format(names.lines[row]), *identifiers])
