"""How a trained table model does on rows that its networks did not learn from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.reports.findings import Finding
from nunn.reports.score_findings import against_the_latest
from nunn.runs.member import Member
from nunn.runs.review import Review, Scored, review
from nunn.tables.blend import Blend, by_target
from nunn.tables.contest import Contest
from nunn.tables.distilling import Distillation
from nunn.tables.forecast import Forecast
from nunn.tables.giveaways import giveaways
from nunn.tables.importances import LEAST_ROWS, added_losses, ranked
from nunn.tables.labelled import Labelled
from nunn.tables.material import Material
from nunn.tables.model import TableModel
from nunn.tables.record import Measured, Record
from nunn.tables.remedies import setting
from nunn.tables.target_values import TREND_FIT
from nunn.training.history import History

Source = Contest | Distillation  # of a blend, and of its outputs on held-out rows


class _Results(NamedTuple):
    """Of one target."""

    fairest: Scored
    is_held_out: bool
    latest: Scored | None  # beside a result on shuffled rows


class Assessment:
    """Each target is scored on the validation rows; or else, with `time`, on the latest rows; or
    else on each fold's held-out rows."""

    def __init__(
        self,
        model: TableModel,
        material: Material,
        contests: Sequence[Source],
        forecasts: Mapping[Forecast, Blend],
    ) -> None:
        """Each forecast comes with the networks that answer for it."""
        self._model = model
        self._material = material
        self._contests = contests
        self._contest_of = {number: each for each in contests for number in each.targets}
        self._validation_outputs = []
        if material.validation:
            self._validation_outputs = model.outputs(material.validation.features)
        self._date: str | None = None  # the column that says which rows are the latest
        self._latest: dict[int, Scored | None] = {}
        for forecast, blend in forecasts.items():
            self._date = forecast.line.column
            words = f"the latest rows by {self._date}"
            for number, outputs in forecast.outputs(blend).items():
                rows = material.training, forecast.places
                self._latest[number] = self._scored(words, number, *rows, outputs)
        self._results = [self._results_of(number) for number in range(len(model.targets))]

    def record(self) -> Record:
        """For the model to keep."""
        held_out, latest = {}, {}
        for target, results in zip(self._model.targets, self._results, strict=True):
            if results.is_held_out:
                held_out[target.name] = Measured.of(target, results.fairest)
            if results.latest:
                latest[target.name] = Measured.of(target, results.latest)
        date = self._date if latest else None
        return Record(held_out=held_out, latest=latest, date=date, past=self._material.past)

    def reviews(self, histories: Mapping[Member, History]) -> list[Review]:
        """Of each target."""
        reviews = []
        for number, (fairest, _, latest) in enumerate(self._results):
            contest = self._contest_of[number]
            own = {member: histories[member] for member in contest.winners()}
            scored = [fairest, latest] if latest else [fairest]
            found = review(scored, own, self._findings(number), contest.describe_winners())
            student = contest.student if isinstance(contest, Distillation) else None
            reviews.append(found._replace(student=student))
        return reviews

    def importances(self) -> dict[str, dict[str, float]]:
        """On held-out rows too, since a network leans on noise that it has learned by heart."""
        schema = self._model.schema
        found = {}
        for contest, blend in zip(self._contests, self._model.blends, strict=True):
            losses, sizes = [], []
            for own, rows, places in self._unseen_rows(contest, blend):
                features, actual = rows.features.take(places), rows.targets[places]
                losses.append(added_losses(schema, own, features, actual))
                sizes.append(len(places))
            for number, own in zip(blend.targets, np.average(losses, 0, sizes), strict=True):
                found[schema.targets[number].name] = ranked(schema, own)
        return found

    def _unseen_rows(
        self, contest: Source, blend: Blend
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

    def _results_of(self, number: int) -> _Results:
        latest = self._latest.get(number)
        if validation := self._material.validation:
            places = np.arange(len(validation.targets))
            outputs = self._validation_outputs[number]
            if scored := self._scored("the validation rows", number, validation, places, outputs):
                return _Results(scored, True, latest)
        if latest and self._material.recipe.time:
            return _Results(latest, True, None)
        contest, training = self._contest_of[number], self._material.training
        places = contest.folds.places(contest.folds.scored)
        mean = by_target(contest.targets, contest.held_out_outputs)[number]
        features = training.features.take(places)
        outputs = self._model.targets[number].outputs(mean, features)
        words = "each fold's held-out rows" if len(contest.folds.cuts) > 1 else "the held-out rows"
        scored = self._scored(words, number, training, places, outputs)
        if scored and contest.folds.holds_rows_out:
            return _Results(scored, True, latest)
        everything = training._replace(is_new=np.ones(len(training.targets), bool))
        scored = self._scored("the training rows", number, everything, places, outputs)
        assert scored
        return _Results(scored, False, None)

    def _scored(
        self, words: str, number: int, rows: Labelled, places: Array, outputs: Array
    ) -> Scored | None:
        """From the outputs for some places among `rows`. None if no row is left to score."""
        actual = rows.targets[places, number]
        is_scored = ~np.isnan(actual) & rows.is_new[places]
        if not is_scored.any():
            return None
        outcome = self._model.targets[number].outcome(outputs[is_scored], actual[is_scored])
        scored_places = places[is_scored]
        return Scored(words, outcome, lambda place: rows.row_name(int(scored_places[place])))

    def _findings(self, number: int) -> Iterator[Finding]:
        target, training = self._model.targets[number], self._material.training
        yield from giveaways(target, training.features, training.targets[:, number])
        fairest, _, latest = self._results[number]
        if latest:
            advice = (
                "Expect that of rows from a later time, and choose settings with "
                f"{setting('time', self._date)}"
            )
            if finding := against_the_latest(fairest.outcome, latest.outcome, advice):
                yield finding
        if target.trend:
            evidence = f"it explains over {TREND_FIT:.0%} of {target.name}"
            advice = "The networks learn only what it misses"
            yield Finding("nearly a straight line", evidence, advice)
