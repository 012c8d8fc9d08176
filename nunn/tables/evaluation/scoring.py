"""Decides which held-out rows each target is scored on, and scores it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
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
from nunn.tables.columns.features import Features
from nunn.tables.columns.outliers import outliers
from nunn.tables.columns.target_scaling import TREND_FIT
from nunn.tables.data import TableData
from nunn.tables.ensemble.bagging import Bags
from nunn.tables.ensemble.distillation import Distillation
from nunn.tables.ensemble.selection import BaggedEnsemble
from nunn.tables.ensemble.weighted import WeightedEnsemble, by_target
from nunn.tables.evaluation.high_cardinality import HighCardinality
from nunn.tables.evaluation.holdout import Holdout, backtests, new_level_holdouts
from nunn.tables.evaluation.importance import MIN_ROWS, permutation_importances, ranked
from nunn.tables.evaluation.leakage import leaks
from nunn.tables.evaluation.record import HeldOutScores, TrainingRecord
from nunn.tables.evaluation.timeline import Timeline, timeline
from nunn.training.history import History

SelectedEnsemble = BaggedEnsemble | Distillation

# If the loss on new levels is over this many times that on known ones, both scores are given.
CLEAR_LEVEL_EFFECT = 1.1


class _Results(NamedTuple):
    """The scores of one target."""

    main: Scored
    is_held_out: bool = True
    known: Scored | None = None  # on known levels, if `main` is on new ones
    latest: Scored | None = None  # on the latest rows, if `main` is on shuffled ones


class Evaluation:
    """Plans the holdouts once the bags are pruned, and scores each target once all is trained.

    A target is scored on the validation rows; or else, with `time`, by a backtest on the latest
    rows; or else by cross-validation. A high-cardinality column adds a score on new levels.
    """

    def __init__(
        self,
        data: TableData,
        validation: TableData | None,
        high_cardinality: dict[int, HighCardinality],
        groups: list[Bags],
    ) -> None:
        self._data = data
        self._validation = validation
        self._level_columns = {number: each.column for number, each in high_cardinality.items()}
        self._timeline = timeline(data.features)
        if data.options.time and data.structure.times is not None:
            self._timeline = Timeline(data.options.time, data.structure.times)
        self._date = self._timeline.column if self._timeline else None
        self._tested = self._groups_to_test(groups)
        self._backtests: list[Holdout] = []
        if self._timeline:
            self._backtests = backtests(data, self._timeline.times, self._tested)
        self._on_new_levels: dict[str, list[Holdout]] = {}  # by column
        levels_by_column = {} if validation else dict(high_cardinality.values())
        for place, (column, levels) in enumerate(levels_by_column.items(), 1):
            numbers = {k for k, own in self._level_columns.items() if own == column}
            own = [bags for bags in self._tested if numbers.intersection(bags[0].folds.targets)]
            self._on_new_levels[column] = new_level_holdouts(data, levels, own, f"new{place}.")

    def _groups_to_test(self, groups: list[Bags]) -> list[Bags]:
        """The groups of targets that get holdouts."""
        options = self._data.options
        # A saved model may have learned any of the rows.
        if options.is_warm_start or (options.time and self._validation):
            return []
        # A single network gets none unasked, since that would double the time of its fit.
        return [bags for bags in groups if options.time or bags[0].folds.holds_rows_out]

    @property
    def holdouts(self) -> list[Holdout]:
        """All those whose jobs must be fitted before `score`."""
        return [*self._backtests, *chain(*self._on_new_levels.values())]

    def score(
        self, selected: Sequence[SelectedEnsemble], predict: Callable[[Features], list[Array]]
    ) -> None:
        """Score every target. `predict` gives the whole model's outputs for each target."""
        self._selected = selected
        self._selected_for = {k: each for each in selected for k in each.folds.targets}
        self._validation_outputs = predict(self._validation.features) if self._validation else []
        self._latest = self._on_holdouts(f"the latest rows by {self._date}", self._backtests)
        self._new = {column: self._where_new_is_harder(column) for column in self._on_new_levels}
        self._results = list(map(self._results_of, range(len(self._data.schema.targets))))

    def record(self) -> TrainingRecord:
        """The scores, for the model to keep."""
        targets = self._data.schema.targets

        def by_name(chosen: Iterable[Scored | None]) -> dict[str, HeldOutScores]:
            pairs = zip(targets, chosen, strict=True)
            return {target.name: HeldOutScores.of(target, own) for target, own in pairs if own}

        held_out = by_name(each.main if each.is_held_out else None for each in self._results)
        known = by_name(each.known for each in self._results)
        latest = by_name(each.latest for each in self._results)
        keys = {targets[k].name: column for k, column in self._level_columns.items()}
        date = self._date if latest else None
        return TrainingRecord(held_out=held_out, known=known, keys=keys, latest=latest, date=date)

    def notices(self) -> Iterator[Notice]:
        """What makes the scores suspect, or limits the rows that they hold for."""
        data = self._data
        backtested = [holdout.bags for holdout in self._backtests]
        for bags in self._tested if data.options.time else ():
            if bags not in backtested:
                text = "has too few rows, times or groups to be scored on the latest rows"
                yield Notice(f"{bags[0].labels.target:.100} {text}")
        times = self._timeline.times if self._timeline else None
        for number, (main, _, known, latest) in enumerate(self._results):
            target = data.schema.targets[number]
            findings = list(leaks(target, data.features, data.targets[:, number], times))
            if latest and (finding := self._drift(known or main, latest)):
                findings.append(finding)
            yield from (Notice(str(finding)) for finding in findings)
            if known:
                column = self._level_columns[number]
                [read_as] = [each for each in data.schema.columns if each.name == column]
                kind = "category" if read_as.type.has_separate_parts else read_as.kind
                yield Notice(
                    f"{target.name} is predicted worse for a new {column} than for a known one, "
                    f"so it is scored both ways. If you will predict for values of {column} that "
                    f"training saw, say so with {column_setting(column, kind)}. For unseen values, "
                    f"set {setting('group', column)}"
                )
        if data.options.is_warm_start:
            yield self._warm_start_notice()

    def reviews(self, histories: Mapping[str, History]) -> list[Review]:
        """The scores and the diagnosis of each target. `histories` is by job name."""
        reviews = []
        for number, (main, _, known, latest) in enumerate(self._results):
            selected = self._selected_for[number]
            # Only a teacher's curves say anything of the data.
            bagged = selected.teacher if isinstance(selected, Distillation) else selected
            own: dict[FitJob, History] = {job: job.history_in(histories) for job in bagged.jobs}
            # The curves are of known levels, and so the verdict is too.
            judged, findings = known or main, list(self._trend(number))
            if others := self._without_outliers(number, judged):
                judged = others
                evidence = f"the other rows have {in_a_line(others.outcome.scores)}"
                advice = "Correct the outliers if they are mistakes, and train again"
                findings.append(Finding("outliers decide the scores", evidence, advice))
            found = review([judged], own, findings, selected.describe())
            scored = [each for each in (main, known, latest) if each]
            reviews.append(found._replace(scored=scored, student=selected.student))
        return reviews

    def importances(self) -> dict[str, dict[str, float]]:
        """By target, each column's permutation importance on held-out rows."""
        schema = self._data.schema
        found: dict[str, dict[str, float]] = {}
        for selected in self._selected:
            losses, sizes = [], []
            for ensemble, data, rows in self._unseen_rows(selected):
                features, actual = data.features.take(rows), data.targets[rows]
                losses.append(permutation_importances(schema, ensemble, features, actual))
                sizes.append(len(rows))
            by_number = zip(selected.folds.targets, np.average(losses, 0, sizes), strict=True)
            found |= {schema.targets[k].name: ranked(schema, own) for k, own in by_number}
        return found

    def _unseen_rows(
        self, selected: SelectedEnsemble
    ) -> Iterator[tuple[WeightedEnsemble, TableData, Array]]:
        """Enough row numbers for an importance, each with networks that did not learn from them."""
        folds = selected.folds
        if self._validation:
            yield selected.ensemble, self._validation, np.arange(len(self._validation.targets))
        elif not folds.holds_rows_out:
            yield selected.ensemble, self._data, folds.places(slice(None))
        else:
            count = 0
            for masks, ensemble in zip(folds.splits, selected.fold_ensembles(), strict=True):
                if count < MIN_ROWS:
                    yield ensemble, self._data, folds.places(masks.test)
                count += masks.test.sum()

    def _results_of(self, number: int) -> _Results:
        options, validation = self._data.options, self._validation
        latest, column = self._latest.get(number), self._level_columns.get(number)
        if latest and options.time:
            return _Results(latest)
        is_held_out = self._selected_for[number].folds.holds_rows_out and not options.is_warm_start
        if validation:
            rows, outputs = np.arange(len(validation.targets)), self._validation_outputs[number]
            usual = self._scored("the validation rows", number, validation, rows, outputs)
            if not (column and is_held_out):
                return _Results(usual, latest=latest)
            new = usual._replace(rows=f"the validation rows, each with a new {column}")
            known = self._cross_validated(number, is_held_out=True)
        else:
            usual = known = self._cross_validated(number, is_held_out=is_held_out)
            new = self._new.get(column or "", {}).get(number, usual)
        if new is not known and is_clearly_worse(new.outcome, known.outcome, CLEAR_LEVEL_EFFECT):
            return _Results(new, True, known._replace(rows=f"rows with a known {column}"), latest)
        return _Results(usual, is_held_out or bool(validation), latest=latest)

    def _cross_validated(self, number: int, *, is_held_out: bool) -> Scored:
        """The score of the out-of-fold predictions or, if there are none, the training score."""
        data, selected = self._data, self._selected_for[number]
        folds = selected.folds
        rows = folds.places(folds.scored)
        means, ranks = selected.out_of_fold
        mean = by_target(folds.targets, means)[number]
        outputs = data.schema.targets[number].outputs(mean, data.features.take(rows))
        if not is_held_out:
            return self._scored("the training rows", number, data, rows, outputs)
        words = "the held-out rows"
        if len(folds.splits) > 1:
            words += f" of a {len(folds.splits)}-fold cross-validation"
        return self._scored(words, number, data, rows, outputs, ranks)

    def _where_new_is_harder(self, column: str) -> dict[int, Scored]:
        """By target number, the scores on new levels that are worse than those on known levels.

        Both come from the holdouts. Those learn from fewer rows than the folds' networks do, which
        alone would make them look worse.
        """
        holdouts = self._on_new_levels[column]
        new = self._on_holdouts(f"rows with a new {column}", holdouts)
        known = self._on_holdouts("", holdouts, rows_of=attrgetter("stopping_rows"))
        return {
            number: scored
            for number, scored in new.items()
            if is_clearly_worse(scored.outcome, known[number].outcome, CLEAR_LEVEL_EFFECT)
        }

    def _on_holdouts(
        self,
        words: str,
        holdouts: list[Holdout],
        rows_of: Callable[[Holdout], Array] = attrgetter("test_rows"),
    ) -> dict[int, Scored]:
        """By target number, the score on the rows of all its holdouts together."""
        parts: dict[int, list[tuple[Array, Array]]] = defaultdict(list)
        for holdout in (each for each in holdouts if not each.has_failed):
            rows = rows_of(holdout)
            for number, outputs in holdout.outputs(holdout.split.data.features.take(rows)).items():
                parts[number].append((rows, outputs))
        found = {}
        for number, own in parts.items():
            rows, outputs = map(np.concatenate, zip(*own, strict=True))
            found[number] = self._scored(words, number, self._data, rows, outputs)
        return found

    def _scored(
        self,
        words: str,
        number: int,
        data: TableData,
        rows: Array,
        outputs: Array,
        ranks: Array | None = None,
    ) -> Scored:
        """The score of `outputs` for some rows of `data`, where both sides are known."""
        actual = data.targets[rows, number]
        is_scored = ~(np.isnan(actual) | np.isnan(outputs[:, 0]))
        outcome = data.schema.targets[number].outcome(outputs[is_scored], actual[is_scored])
        if ranks is not None:
            outcome = replace(outcome, ranks=ranks[is_scored])
        scored_rows = rows[is_scored]
        return Scored(words, outcome, lambda place: data.row_name(int(scored_rows[place])))

    def _without_outliers(self, number: int, scored: Scored) -> Scored | None:
        """The score without the outliers, if training left them out."""
        outcome = scored.outcome
        if not self._data.is_outlier[:, number].any():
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
        if self._validation:
            text = (
                "The score holds only if the saved model was never trained on the validation rows"
            )
        else:
            text = (
                "There is no held-out score, since the saved model may have been trained on some "
                "of these rows. To get one, give unseen rows as validation"
            )
        return Notice(text, is_warning=False)

    def _trend(self, number: int) -> Iterator[Finding]:
        target = self._data.schema.targets[number]
        if target.trend:
            evidence = f"it explains over {TREND_FIT:.0%} of {target.name}"
            advice = "The networks learn only what it misses"
            yield Finding("nearly a straight line", evidence, advice)
