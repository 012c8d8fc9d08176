"""How a trained table model does on rows that its networks did not learn from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.notices import Notice
from nunn.remedies import column_setting, setting
from nunn.reports.findings import Finding
from nunn.reports.score_findings import against_the_latest, is_clearly_worse
from nunn.reports.score_text import in_a_line
from nunn.runs.job import FitJob
from nunn.runs.review import Review, Scored, review
from nunn.tables.columns.target_scaling import TREND_FIT
from nunn.tables.data import Labelled
from nunn.tables.ensemble.bagging import Contest
from nunn.tables.ensemble.distillation import Distillation
from nunn.tables.ensemble.weighted import WeightedEnsemble, by_target
from nunn.tables.evaluation.holdout import Holdout
from nunn.tables.evaluation.importance import MIN_ROWS, added_losses, ranked
from nunn.tables.evaluation.leakage import leaks
from nunn.tables.evaluation.record import HeldOutScores, Record
from nunn.tables.model import TableModel
from nunn.tables.preparation.long_tails import outliers
from nunn.tables.preparation.prepare import Material
from nunn.training.history import History

Source = Contest | Distillation  # of an ensemble, and of its outputs on held-out rows

CLEAR_KEY_EFFECT = 1.1  # the loss on new levels over that on known ones, from which both are given


class _Results(NamedTuple):
    """Of one target."""

    main: Scored
    is_held_out: bool = True
    known: Scored | None = None  # beside a result on new levels of a key
    latest: Scored | None = None  # beside a result on shuffled rows


class Assessment:
    """Each target is scored on the validation rows; or else, with `time`, on the latest rows; or
    else on each fold's held-out rows. A key adds a score on rows with new levels."""

    def __init__(
        self,
        model: TableModel,
        material: Material,
        contests: Sequence[Source],
        *,
        backtests: Mapping[Holdout, WeightedEnsemble],
        on_new_levels: Mapping[str, Mapping[Holdout, WeightedEnsemble]],
    ) -> None:
        """Each holdout comes with the networks that answer for it. The last are by key."""
        self._model = model
        self._material = material
        self._contests = contests
        self._contest_of = {number: each for each in contests for number in each.targets}
        self._validation_outputs = []
        if material.validation:
            self._validation_outputs = model.outputs(material.validation.features)
        self._line = material.timeline
        self._date = self._line.column if self._line else None
        self._keys = {number: key.column for number, key in material.keys.items()}
        self._latest = self._of_holdouts(f"the latest rows by {self._date}", backtests)
        self._new = {key: self._on_new_levels(key, own) for key, own in on_new_levels.items()}
        self._results = [self._results_of(number) for number in range(len(model.targets))]

    def record(self) -> Record:
        """For the model to keep."""
        held_out, known, latest = {}, {}, {}
        for target, results in zip(self._model.targets, self._results, strict=True):
            if results.is_held_out:
                held_out[target.name] = HeldOutScores.of(target, results.main)
            if results.known:
                known[target.name] = HeldOutScores.of(target, results.known)
            if results.latest:
                latest[target.name] = HeldOutScores.of(target, results.latest)
        return Record(
            held_out=held_out,
            known=known,
            keys={self._model.targets[k].name: key for k, key in self._keys.items()},
            latest=latest,
            date=self._date if latest else None,
            past=self._material.past,
        )

    def notices(self) -> Iterator[Notice]:
        """What makes the scores suspect, or limits the rows that they hold for."""
        training = self._material.training
        times = self._line.times if self._line else None
        pairs = zip(self._model.targets, training.targets.T, self._results, strict=True)
        for number, (target, actual, (main, _, known, latest)) in enumerate(pairs):
            findings = list(leaks(target, training.features, actual, times))
            if latest and (finding := self._drift(known or main, latest)):
                findings.append(finding)
            yield from (Notice(str(finding)) for finding in findings)
            if known:
                key = self._keys[number]
                yield Notice(
                    f"{target.name} is predicted worse for a new {key} than for a known one, "
                    f"so it is scored both ways. If new rows will have known ones, set "
                    f"{column_setting(key, 'category')}. If they will have new ones, set "
                    f"{setting('group', key)}"
                )
        if self._material.start:
            yield self._warm_start_notice()

    def reviews(self, histories: Mapping[FitJob, History]) -> list[Review]:
        """Of each target."""
        reviews = []
        for number, (main, _, known, latest) in enumerate(self._results):
            contest = self._contest_of[number]
            own = {job: histories[job] for job in contest.winners()}
            # The curves are of known levels, and so the verdict is too.
            judged, findings = known or main, list(self._trend(number))
            if others := self._without_outliers(number, judged):
                judged = others
                evidence = f"the other rows have {in_a_line(others.outcome.scores)}"
                advice = "Correct the outliers if they are mistakes, and train again"
                findings.append(Finding("outliers decide the scores", evidence, advice))
            found = review([judged], own, findings, contest.describe_winners())
            scored = [each for each in (main, known, latest) if each]
            student = contest.student if isinstance(contest, Distillation) else None
            reviews.append(found._replace(scored=scored, student=student))
        return reviews

    def importances(self) -> dict[str, dict[str, float]]:
        """On held-out rows too, since a network leans on noise that it has learned by heart."""
        schema = self._model.schema
        found = {}
        for contest, ensemble in zip(self._contests, self._model.ensembles, strict=True):
            losses, sizes = [], []
            for own, rows, places in self._unseen_rows(contest, ensemble):
                features, actual = rows.features.take(places), rows.targets[places]
                losses.append(added_losses(schema, own, features, actual))
                sizes.append(len(places))
            for number, own in zip(ensemble.targets, np.average(losses, 0, sizes), strict=True):
                found[schema.targets[number].name] = ranked(schema, own)
        return found

    def _unseen_rows(
        self, contest: Source, ensemble: WeightedEnsemble
    ) -> Iterator[tuple[WeightedEnsemble, Labelled, Array]]:
        """Enough rows, by their places, each with networks that did not learn from them."""
        folds, training = contest.folds, self._material.training
        if validation := self._material.validation:
            yield ensemble, validation, np.arange(len(validation.targets))
        elif not folds.holds_rows_out:
            yield ensemble, training, folds.places(slice(None))
        else:
            count = 0
            for is_held, own in contest.fold_ensembles():
                if count < MIN_ROWS:
                    yield own, training, folds.places(is_held)
                count += is_held.sum()

    def _results_of(self, number: int) -> _Results:
        material, latest, key = self._material, self._latest.get(number), self._keys.get(number)
        if latest and material.config.time:
            return _Results(latest)
        is_held_out = self._contest_of[number].folds.holds_rows_out and not material.start
        if validation := material.validation:
            places = np.arange(len(validation.targets))
            outputs = self._validation_outputs[number]
            usual = self._scored("the validation rows", number, validation, places, outputs)
            if not (key and is_held_out):
                return _Results(usual, latest=latest)
            new = usual._replace(rows=f"the validation rows, each with a new {key}")
            known = self._of_folds(number, is_held_out=True)
        else:
            usual = known = self._of_folds(number, is_held_out=is_held_out)
            new = self._new.get(key or "", {}).get(number, usual)
        if new is not known and is_clearly_worse(new.outcome, known.outcome, CLEAR_KEY_EFFECT):
            return _Results(new, True, known._replace(rows=f"rows with a known {key}"), latest)
        return _Results(usual, is_held_out or bool(validation), latest=latest)

    def _of_folds(self, number: int, *, is_held_out: bool) -> Scored:
        """From the out-of-fold predictions or, if no rows are held out, from all the networks'."""
        contest, training = self._contest_of[number], self._material.training
        folds = contest.folds
        places = folds.places(folds.scored)
        means, ranks = contest.out_of_fold
        mean = by_target(contest.targets, means)[number]
        outputs = self._model.targets[number].outputs(mean, training.features.take(places))
        if not is_held_out:
            return self._scored("the training rows", number, training, places, outputs)
        words = "each fold's held-out rows" if len(folds.cuts) > 1 else "the held-out rows"
        return self._scored(words, number, training, places, outputs, ranks)

    def _on_new_levels(
        self, key: str, ensembles: Mapping[Holdout, WeightedEnsemble]
    ) -> dict[int, Scored]:
        """Of each target for which new levels are harder than known ones, for the same networks.

        Those learn from fewer rows than the folds' do, which alone would make them look worse.
        """
        new = self._of_holdouts(f"rows with a new {key}", ensembles)
        known = self._of_holdouts("", ensembles, rows_of=attrgetter("stopping_places"))
        return {
            number: scored
            for number, scored in new.items()
            if is_clearly_worse(scored.outcome, known[number].outcome, CLEAR_KEY_EFFECT)
        }

    def _of_holdouts(
        self,
        words: str,
        ensembles: Mapping[Holdout, WeightedEnsemble],
        rows_of: Callable[[Holdout], Array] = attrgetter("places"),
    ) -> dict[int, Scored]:
        """Of each target that has holdouts, on the rows of all of them together."""
        parts: dict[int, list[tuple[Array, Array]]] = defaultdict(list)
        for holdout, ensemble in ensembles.items():
            places = rows_of(holdout)
            for number, outputs in holdout.outputs(ensemble, holdout.features(places)).items():
                parts[number].append((places, outputs))
        found = {}
        for number, own in parts.items():
            places, outputs = map(np.concatenate, zip(*own, strict=True))
            found[number] = self._scored(words, number, self._material.training, places, outputs)
        return found

    def _scored(
        self,
        words: str,
        number: int,
        rows: Labelled,
        places: Array,
        outputs: Array,
        ranks: Array | None = None,
    ) -> Scored:
        """From the outputs for some places among `rows`, where both sides are known."""
        actual = rows.targets[places, number]
        is_scored = ~(np.isnan(actual) | np.isnan(outputs[:, 0]))
        outcome = self._model.targets[number].outcome(outputs[is_scored], actual[is_scored])
        if ranks is not None:
            outcome = replace(outcome, ranks=ranks[is_scored])
        scored_places = places[is_scored]
        return Scored(words, outcome, lambda place: rows.row_name(int(scored_places[place])))

    def _without_outliers(self, number: int, scored: Scored) -> Scored | None:
        """The other rows, if training left outliers out. Those would hide what it has learned."""
        outcome = scored.outcome
        if not self._material.stock.examples.is_outlier[:, number].any():
            return None
        if (is_other := ~outliers(outcome.truth)).all():
            return None
        predicted, actual = outcome.predicted[is_other], outcome.truth[is_other]
        return scored._replace(outcome=replace(outcome, predicted=predicted, actual=actual))

    def _drift(self, shuffled: Scored, latest: Scored) -> Finding | None:
        advice = (
            "Expect that of rows from a later time, and choose settings with "
            f"{setting('time', self._date)}"
        )
        return against_the_latest(shuffled.outcome, latest.outcome, advice)

    def _warm_start_notice(self) -> Notice:
        if self._material.validation:
            text = "The score holds only if the saved model never learned the validation rows"
        else:
            text = (
                "The saved model may have learned some of these rows, so no held-out score is "
                "claimed. To get one, give rows that it has never met as validation"
            )
        return Notice(text, is_warning=False)

    def _trend(self, number: int) -> Iterator[Finding]:
        target = self._model.targets[number]
        if target.trend:
            evidence = f"it explains over {TREND_FIT:.0%} of {target.name}"
            advice = "The networks learn only what it misses"
            yield Finding("nearly a straight line", evidence, advice)
