"""Distillation, for `max_parameters`: a small student network learns to imitate an ensemble."""

from bisect import bisect_right
from collections.abc import Iterator, Set
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formulas.loss_needs import target_units
from nunn.models.definition import Definition
from nunn.models.matrix import MlpMatrixNN
from nunn.plugins.selection import SideBySide
from nunn.runs.job import FitArguments, FitJob, Split
from nunn.tables.columns.schema import Schema
from nunn.tables.config import MIN_EPOCHS, SCHEDULE, TableConfig
from nunn.tables.ensemble.bagging import Contest
from nunn.tables.ensemble.folds import Stock
from nunn.tables.ensemble.out_of_fold import OutOfFold
from nunn.tables.ensemble.portfolio import ADDITIVE_STUDENT, STUDENTS, Candidate
from nunn.tables.ensemble.transfer_set import TransferSet
from nunn.tables.ensemble.weighted import WeightedEnsemble, from_mean_term, term
from nunn.tables.evaluation.holdout import Holdout

WIDTHS = range(2, 129)
NARROW = 8  # below this width, hidden layers may do more harm than good
ROWS_SEEN, BATCH_SIZE = 2_500_000, 256


class Distillation:
    """The ensemble teaches each kind of student that fits, and the closest one is kept.

    To score that one, each fold's own networks teach another of its kind.
    """

    def __init__(self, contest: Contest, stock: Stock, budget: int) -> None:
        self.targets = contest.targets
        self.folds = contest.folds
        self._contest = contest
        self._stock = stock
        self._teacher = contest.entrants[0].definition
        # A user's other settings are for the teacher.
        kept = {key: getattr(stock.config, key) for key in ("backend", "dtype", "seed", "epochs")}
        if not self._teacher.classes and target_units(self._teacher.loss) != "standardized":
            kept["loss"] = self._teacher.loss  # with the last layer and the units that it needs
        self._config = TableConfig(**kept)
        self._candidates = self._candidates_within(budget)

    @cached_property
    def rivals(self) -> dict[Candidate, FitJob]:
        """The jobs to train first, once the contest has its winners."""
        contest = self._contest
        transfer_set = self._transfer_set(
            contest.ensemble(contest.winners()), self._stock, slice(None)
        )
        training, test = transfer_set.training(), transfer_set.test()
        return {
            candidate: replace(
                self._student(candidate, transfer_set, self._stock, candidate.name),
                training=partial(Split, *training),
                validation=partial(Split, *test),
            )
            for candidate in self._candidates
        }

    @cached_property
    def fold_students(self) -> list[FitJob]:
        """The jobs to train next, if any rows are held out."""
        if not self.folds.holds_rows_out:
            return []
        students = []
        for fold, (_, teacher) in enumerate(self._contest.fold_ensembles()):
            transfer_set = self._transfer_set(teacher, self._stock, self.folds.cuts[fold].learned)
            students.append(self._student(self._best, transfer_set, self._stock, f"fold{fold + 1}"))
        return students

    def holdout_student(self, holdout: Holdout) -> FitJob:
        """One that a holdout's networks teach, from their own rows alone."""
        name, stock, cut = holdout.split
        transfer_set = self._transfer_set(
            holdout.ensemble(), stock, cut.learned[self.folds.is_known]
        )
        return self._student(self._best, transfer_set, stock, name)

    def is_taught(self, finished: Set[str]) -> bool:
        """Whether there is a `student` yet. `finished` has the names of trained jobs."""
        return {self._name(each.name) for each in self._candidates} <= finished

    @property
    def student(self) -> FitJob:
        """The one that is kept."""
        return self.rivals[self._best]

    def ensemble(self, student: FitJob) -> WeightedEnsemble:
        """Of that one network, which any more training gives the loss that the teacher had."""
        snapshot = student.net.snapshot().with_loss(self._teacher.loss)
        network = MlpMatrixNN.from_snapshot(snapshot, SideBySide(self._config.backend))
        network.forget_moments()
        return WeightedEnsemble(self.targets, [network], [1.0], self._contest.entrants[0].geometric)

    def winners(self) -> dict[FitJob, float]:
        """The teacher's jobs, since only their curves say anything of the data."""
        return self._contest.winners()

    def describe_winners(self) -> str:
        """The student, in words."""
        count = self.student.net.parameter_count
        teachers = len(self._contest.winners())
        return f"one network of {count:,} parameters, taught by a blend of {teachers}"

    def fold_ensembles(self) -> Iterator[tuple[Array, WeightedEnsemble]]:
        """For each fold, a mask of the rows that it holds out, and its student."""
        for cut, student in zip(self.folds.cuts, self.fold_students, strict=True):
            yield cut.held, self.ensemble(student)

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """For the `scored` rows, from students that never saw them.

        A fold's teachers stopped at the epoch that suited its held-out rows, and their student
        inherits that luck. The contest's outputs have it taken out. So these are the contest's,
        plus the difference between each fold's student and its teachers.
        """
        folds = self.folds
        if not folds.holds_rows_out:
            return OutOfFold(folds.outputs(self.ensemble(self.student).outputs, slice(None)))
        contest, geometric = self._contest, self._contest.entrants[0].geometric
        as_term = partial(term, geometric=geometric)
        by_fold = []
        of_folds = zip(
            self.fold_ensembles(), contest.fold_ensembles(), contest.fold_outputs, strict=True
        )
        for (held, student), (_, teacher), nested in of_folds:
            own, taught = (
                as_term(folds.outputs(each.outputs, held)) for each in (student, teacher)
            )
            terms = as_term(nested.by_part) + (own - taught)
            by_fold.append(nested._replace(by_part=from_mean_term(terms, geometric=geometric)))
        return OutOfFold.joined(folds, by_fold, has_classes=bool(self._teacher.classes))

    @cached_property
    def _best(self) -> Candidate:
        """Once the rivals are trained."""

        def loss(candidate: Candidate) -> float:
            rival = self.rivals[candidate]
            assert rival.validation
            return rival.net.cost(*rival.validation())

        return min(self._candidates, key=loss)

    def _name(self, role: str) -> str:
        return self._contest.job_name("student", role)

    def _candidates_within(self, budget: int) -> list[Candidate]:
        """Each as wide as it can be."""

        def size(candidate: Candidate) -> int:
            return self._definition(candidate, self._stock.examples.schema).chain.parameter_count

        found = []
        for kind in STUDENTS:
            by_width = [_of_width(kind, width) for width in WIDTHS]
            if fitting := bisect_right(by_width, budget, key=size):
                found.append(by_width[fitting - 1])
        if all(each.hidden[0] < NARROW for each in found) and size(ADDITIVE_STUDENT) <= budget:
            found.append(ADDITIVE_STUDENT)
        if not found:
            narrowest = [_of_width(kind, WIDTHS[0]) for kind in STUDENTS]
            least = min(map(size, [*narrowest, ADDITIVE_STUDENT]))
            raise ConfigError(
                f"max_parameters leaves {budget:,} for {self._contest.labels.target:.100}, and the "
                f"smallest network has {least:,}: raise it, or set some columns to 'ignore'"
            )
        return found

    def _definition(self, candidate: Candidate, schema: Schema) -> Definition:
        targets = [schema.targets[number] for number in self.targets]
        return self._config.definition_for(candidate, schema.encoder, targets)

    def _transfer_set(
        self, teacher: WeightedEnsemble, stock: Stock, rows: Array | slice
    ) -> TransferSet:
        features, places = stock.examples.features, self.folds.places(rows)
        return TransferSet(
            teacher, features, places, bool(self._teacher.classes), self._config.seed
        )

    def _student(
        self, candidate: Candidate, transfer_set: TransferSet, stock: Stock, name: str
    ) -> FitJob:
        """It starts by giving every row the same answer, as its teachers did."""
        config, schema = self._config, stock.examples.schema
        settings: dict[str, Any] = {"backend": SideBySide(config.backend)}
        net = MlpMatrixNN(**config.arguments(self._definition(candidate, schema)) | settings)
        *earlier, (last, bias) = net.get_weights()
        net.set_weights([*earlier, (0 * last, bias)])
        epochs = config.epochs or max(ROWS_SEEN // transfer_set.rows, MIN_EPOCHS)
        return FitJob(
            self._name(name),
            self._contest.labels._replace(inputs=schema.encoder.names),
            net,
            FitArguments(epochs, BATCH_SIZE, True, SCHEDULE, patience=None, target_loss=None),
            transfer_set.training,
            None,
        )


def _of_width(kind: Candidate, width: int) -> Candidate:
    return kind._replace(hidden=(width,) * len(kind.hidden))
