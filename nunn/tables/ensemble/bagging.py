"""The entrants for some targets, from their first fold to the ensemble of those that are left."""

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property, partial

import numpy as np

from nunn.backend import Array
from nunn.errors import DivergenceError
from nunn.formulas import trace
from nunn.models.definition import Definition
from nunn.runs.job import FitJob, Labels, Split
from nunn.runs.nested_stopping import NestedStopping
from nunn.tables.columns.schema import Schema
from nunn.tables.ensemble.entrants import Entrant
from nunn.tables.ensemble.folds import Folds
from nunn.tables.ensemble.out_of_fold import FoldOutputs, OutOfFold
from nunn.tables.ensemble.selection import Answers, Judge
from nunn.tables.ensemble.weighted import WeightedEnsemble, term

# With more groups in a fold, the luck of the best epoch hardly shows in a loss. It does in an AUC,
# until the loss is well under a constant answer's.
MAX_LUCKY_GROUPS, GOOD_LOSS = 400, 0.9
MAX_FAIR_OUTPUTS, FAIR_PARTS = 40_000, 10
MAX_LEADERS = 2

Votes = dict[int, float]  # by entrant, of those that have any


class Contest:
    """It makes jobs, and judges them once a run has trained them.

    Entrants are known by their numbers. The first, the quick one, is 0.
    """

    def __init__(
        self, schema: Schema, targets: list[int], folds: Folds, entrants: Sequence[Entrant]
    ) -> None:
        self.targets = targets
        self.folds = folds
        self.entrants = entrants
        own = [schema.targets[number] for number in targets]
        names = [target.name for target in own]
        self.labels = Labels(", ".join(names), schema.encoder.names, own[0].classes or names)
        first = entrants[0]
        loss = trace(first.definition.loss.value, 2)
        self._judge = Judge(loss, bool(own[0].classes), first.geometric)
        self._width = first.definition.sizes[-1]
        self._running = list(range(len(entrants)))  # those that are not dropped
        self._screening_votes: Votes = {}
        self._jobs: dict[tuple[int, int], FitJob] = {}  # by entrant and fold

    @property
    def has_choice(self) -> bool:
        """Whether it has weighed, or will weigh, several entrants."""
        return len(self.entrants) > 1 and self.entrants[0].votes is None

    def definitions(self) -> list[Definition]:
        """Of every network that the ensemble could still have."""
        return [self.entrants[k].definition for k in self._running for _ in self.folds.numbers]

    def quick_jobs(self, folds: Iterable[int]) -> list[FitJob]:
        """The first entrant's jobs, on some folds."""
        return [self._job(0, fold) for fold in folds]

    def screening_jobs(self) -> list[FitJob]:
        """The jobs to train before `screen`. With no choice, there is no need to wait."""
        folds = self.folds.screening if self.has_choice else self.folds.numbers
        return self._jobs_of(self._running, folds)

    def all_jobs(self) -> list[FitJob]:
        """The jobs to train after `screen`, and before `winners`."""
        return self._jobs_of(self._running, self.folds.numbers)

    def leaders(self) -> Votes:
        """The few entrants that did best in `screen`. With no choice, it need not have run."""
        votes = self._screening_votes if self.has_choice else self._final_votes
        return dict(list(votes.items())[:MAX_LEADERS])

    def is_trained(self, finished: Set[str]) -> bool:
        """Whether every running entrant has finished every fold. `finished` has their names."""
        keys = [(number, fold) for number in self._running for fold in self.folds.numbers]
        return all(key in self._jobs and self._jobs[key].name in finished for key in keys)

    def best_so_far(self, finished: Set[str]) -> dict[FitJob, float]:
        """After an interruption: the jobs of the entrant that is best on the first fold.

        Those that have hardly started would only blur those that have finished. Saved networks
        are all of use, however far they have come.
        """
        if self.entrants[0].votes is not None:
            return self.winners()
        started = {key: each for key, each in self._jobs.items() if each.net.steps_trained}
        entrants = [number for number in self._running if (number, 0) in started] or [0]
        best = entrants[0]
        if len(entrants) > 1:
            best = entrants[self._judge.votes(self._answers(entrants, 0)).argmax()]
        jobs = [each for (number, _), each in started.items() if number == best]
        return dict.fromkeys([each for each in jobs if each.name in finished] or jobs, 1)

    def quick_losses(self) -> Array:
        """For values: the first entrant's losses on the screening folds, [rows, targets]."""
        rows = Answers.joined([self._answers([0], fold) for fold in self.folds.screening])
        return self._judge.losses(rows.terms[0], rows.y, rows.weights)

    def keep_quick_only(self) -> None:
        """Drop every other entrant, untried."""
        self.entrants = self.entrants[:1]
        self._running = [0]

    def screen(self) -> None:
        """Drop the entrants that add nothing on the screening folds, if others are to come."""
        if self.folds.screening == self.folds.numbers or not self.has_choice:
            self._screening_votes = self._final_votes
        else:
            answers = [self._answers(self._running, fold) for fold in self.folds.screening]
            votes = self._weigh(answers)
            self._running = list(votes)
            self._screening_votes = _most_first(votes)

    def winners(self) -> dict[FitJob, float]:
        """The jobs that are kept, with their votes. Those with the most come first."""
        kept = _without_failed(self._voted(self._final_votes, self.folds.numbers))
        if not kept:
            raise DivergenceError(
                f"every network for {self.labels.target:.100} diverged before it had learned "
                "anything: lower the optimizer's learning_rate"
            )
        return kept

    def describe_winners(self) -> str:
        """Each entrant's share of the ensemble, if there was a choice."""
        total = sum(self._final_votes.values())
        shares = (f"{self.entrants[k].name} {n / total:.0%}" for k, n in self._final_votes.items())
        return ", ".join(shares) if self.has_choice else ""

    def ensemble(self, votes: dict[FitJob, float]) -> WeightedEnsemble:
        """The ensemble of some of its jobs, each weighted by its votes.

        One that failed is left out, unless all did. Then they still give their first answer.
        """
        votes = _without_failed(votes) or votes
        networks = [job.net for job in votes]
        return WeightedEnsemble(
            self.targets, networks, [*map(float, votes.values())], self._judge.geometric
        )

    def fold_ensembles(self) -> Iterator[tuple[Array, WeightedEnsemble]]:
        """For each fold, a mask of the rows that it holds out, and the ensemble of its winners."""
        for fold, cut in enumerate(self.folds.cuts):
            yield cut.held, self.ensemble(self._voted(self._final_votes, [fold]))

    def job_name(self, kind: str, fold: str) -> str:
        """It starts with the first target's number, and how many more there are."""
        first, *others = self.targets
        targets = f"{first + 1}+{len(others)}" if others else str(first + 1)
        return f"{targets}-{kind}-{fold}"

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """For the `scored` rows, from networks that held it out or, if none did, from all."""
        if not self.folds.holds_rows_out:
            return OutOfFold(self.folds.outputs(self.ensemble(self.winners()).outputs, slice(None)))
        return OutOfFold.joined(self.folds, self.fold_outputs, has_classes=self._judge.has_classes)

    @cached_property
    def fold_outputs(self) -> list[FoldOutputs]:
        """Weights that were chosen on a row would flatter it, so each fold has the others'."""
        found = []
        for fold, cut in enumerate(self.folds.cuts):
            others = [other for other in self.folds.numbers if other != fold]
            jobs = _without_failed(self._voted(self._votes(others), [fold]))
            parts = np.zeros(cut.held.sum(), int)
            by_part = np.full((1, len(parts), self._width), np.nan)  # if all of them have failed
            if jobs:
                parts = next((each.nested.parts for each in jobs if each.nested), parts)
                outputs = (self._fair_outputs(job, cut.held) for job in jobs)
                by_part = self.ensemble(jobs).mix(outputs)
            found.append(FoldOutputs(by_part, parts))
        return found

    @cached_property
    def _final_votes(self) -> Votes:
        """Once all the folds are trained. The most come first."""
        return _most_first(self._votes(self.folds.numbers))

    @cached_property
    def _final_answers(self) -> list[Answers]:
        return [self._answers(self._running, fold) for fold in self.folds.numbers]

    def _fair_outputs(self, job: FitJob, held: Array) -> Array:
        if job.nested and job.nested.is_needed:
            return job.nested.outputs()
        return self.folds.outputs(job.net.predict, held)[None]

    def _votes(self, folds: Iterable[int]) -> Votes:
        """As the held-out rows of some folds give them, once all are trained."""
        if not self.has_choice or len(self._running) == 1:
            return {number: self.entrants[number].votes or 1 for number in self._running}
        return self._weigh([self._final_answers[fold] for fold in folds])

    def _weigh(self, by_fold: list[Answers]) -> Votes:
        votes = self._judge.votes(Answers.joined(by_fold)).tolist()
        return {number: count for number, count in zip(self._running, votes, strict=True) if count}

    def _voted(self, votes: Votes, folds: Sequence[int]) -> dict[FitJob, float]:
        return {self._job(k, fold): own for k, own in votes.items() for fold in folds}

    def _jobs_of(self, entrants: Iterable[int], folds: Sequence[int]) -> list[FitJob]:
        return [self._job(number, fold) for number in entrants for fold in folds]

    def _answers(self, entrants: Sequence[int], fold: int) -> Answers:
        rows = self.folds.compared(fold, self._width if self._judge.has_classes else 1).ready()
        outputs = (self._job(number, fold).net.predict(rows.x) for number in entrants)
        terms = np.array([term(each, geometric=self._judge.geometric) for each in outputs])
        return Answers(terms, *self._for_judge(rows))

    def _for_judge(self, rows: Split) -> tuple[Array, Array]:
        """The rows' targets, as [rows, outputs], and their weights."""
        _, y, weights = rows
        if self._judge.has_classes:
            y = (y[:, None] == np.arange(self._width)).astype(float)
        return y, np.ones(len(y)) if weights is None else weights

    def _job(self, number: int, fold: int) -> FitJob:
        """It is made when it is first needed."""
        if (number, fold) not in self._jobs:
            folds, entrant = self.folds, self.entrants[number]
            training = folds.training(fold)
            self._jobs[number, fold] = FitJob(
                self.job_name(entrant.name, str(fold + 1)),
                self.labels,
                entrant.network(fold, training),
                entrant.fit_arguments(len(training.y), validates=folds.holds_rows_out),
                partial(folds.training, fold),
                partial(folds.validation, fold) if folds.holds_rows_out else None,
                self._new_fair_outputs(fold),
                entrant.config.refine,
            )
        return self._jobs[number, fold]

    def _new_fair_outputs(self, fold: int) -> NestedStopping | None:
        held = self.folds.cuts[fold].held
        if not 0 < held.sum() <= max(MAX_LUCKY_GROUPS, MAX_FAIR_OUTPUTS // self._width):
            return None
        structure, rows = self.folds.structure.take(held), self.folds.validation(fold)
        y, weights = self._for_judge(rows)
        row_losses = partial(self._judge.row_losses, y=y, weights=weights)
        good_loss = -np.inf
        if structure.group_count > MAX_LUCKY_GROUPS:
            if not self._judge.has_classes:
                return None
            constant = np.broadcast_to(np.average(y, 0, weights), y.shape)
            good_loss = GOOD_LOSS * row_losses(constant).sum()
        # A part with more than its share of a class would get an epoch that predicts less of it.
        parts = structure.deal(FAIR_PARTS, rows.y if self._judge.has_classes else None, seed=0)
        return NestedStopping(parts, self._width, row_losses, good_loss)


def _without_failed(votes: dict[FitJob, float]) -> dict[FitJob, float]:
    """Without the jobs that diverged before they had learned anything."""
    return {job: own for job, own in votes.items() if not job.has_failed}


def _most_first(votes: Votes) -> Votes:
    return dict(sorted(votes.items(), key=lambda pair: -pair[1]))
