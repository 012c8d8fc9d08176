"""`max_parameters`: one small network, the student, learns to answer as a contest's blend does."""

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
from nunn.runs.member import FitArguments, Member, Split
from nunn.tables.blend import Blend, from_mean_term, term
from nunn.tables.contest import Contest
from nunn.tables.folds import Stock
from nunn.tables.holdout import Holdout
from nunn.tables.lessons import Lesson
from nunn.tables.out_of_fold import OutOfFold
from nunn.tables.portfolio import ADDITIVE_STUDENT, STUDENTS, Candidate
from nunn.tables.recipe import LEAST_EPOCHS, SCHEDULE, TableRecipe
from nunn.tables.schema import Schema

WIDTHS = range(2, 129)
NARROW = 8  # below this width, hidden layers may do more harm than good
ROWS_SEEN, BATCH_SIZE = 2_500_000, 256


class Distillation:
    """The blend teaches each kind of student that fits, and the closest one is kept.

    To score that one, each fold's own networks teach another of its kind.
    """

    def __init__(self, contest: Contest, stock: Stock, budget: int) -> None:
        self.targets = contest.targets
        self.folds = contest.folds
        self._contest = contest
        self._stock = stock
        self._teacher = contest.entrants[0].definition
        # A user's other settings are for the teacher.
        kept = {key: getattr(stock.recipe, key) for key in ("backend", "dtype", "seed", "epochs")}
        if not self._teacher.classes and target_units(self._teacher.loss) != "standardized":
            kept["loss"] = self._teacher.loss  # with the last layer and the units that it needs
        self._recipe = TableRecipe(**kept)
        self._candidates = self._candidates_within(budget)

    @cached_property
    def rivals(self) -> dict[Candidate, Member]:
        """The members to train first, once the contest has its winners."""
        contest = self._contest
        lesson = self._lesson(contest.blend(contest.winners()), self._stock, slice(None))
        training, test = lesson.training(), lesson.test()
        return {
            candidate: replace(
                self._student(candidate, lesson, self._stock, candidate.name),
                training=partial(Split, *training),
                validation=partial(Split, *test),
            )
            for candidate in self._candidates
        }

    @cached_property
    def fold_students(self) -> list[Member]:
        """The members to train next, if any rows are held out."""
        if not self.folds.holds_rows_out:
            return []
        students = []
        for fold, (_, teacher) in enumerate(self._contest.fold_blends()):
            lesson = self._lesson(teacher, self._stock, self.folds.cuts[fold].learned)
            students.append(self._student(self._best, lesson, self._stock, f"fold{fold + 1}"))
        return students

    def holdout_student(self, holdout: Holdout) -> Member:
        """One that a holdout's networks teach, from their own rows alone."""
        name, stock, cut = holdout.split
        lesson = self._lesson(holdout.blend(), stock, cut.learned[self.folds.is_known])
        return self._student(self._best, lesson, stock, name)

    def is_taught(self, finished: Set[str]) -> bool:
        """Whether there is a `student` yet. `finished` has the names of trained members."""
        return {self._name(each.name) for each in self._candidates} <= finished

    @property
    def student(self) -> Member:
        """The one that is kept."""
        return self.rivals[self._best]

    def blend(self, student: Member) -> Blend:
        """Of that one network, which any more training gives the loss that the teacher had."""
        snapshot = student.net.snapshot().with_loss(self._teacher.loss)
        network = MlpMatrixNN.from_snapshot(snapshot, SideBySide(self._recipe.backend))
        network.forget_moments()
        return Blend(self.targets, [network], [1.0], self._contest.entrants[0].geometric)

    def winners(self) -> dict[Member, float]:
        """The teacher's members, since only their curves say anything of the data."""
        return self._contest.winners()

    def describe_winners(self) -> str:
        """The student, in words."""
        count = self.student.net.parameter_count
        teachers = len(self._contest.winners())
        return f"one network of {count:,} parameters, taught by a blend of {teachers}"

    def fold_blends(self) -> Iterator[tuple[Array, Blend]]:
        """For each fold, a mask of the rows that it holds out, and its student."""
        for cut, student in zip(self.folds.cuts, self.fold_students, strict=True):
            yield cut.held, self.blend(student)

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """For the `scored` rows, from students that never saw them.

        A fold's teachers stopped at the epoch that suited its held-out rows, and their student
        inherits that luck. The contest's outputs have it taken out. So these are the contest's,
        plus the difference between each fold's student and its teachers.
        """
        folds = self.folds
        if not folds.holds_rows_out:
            return OutOfFold(folds.outputs(self.blend(self.student).outputs, slice(None)))
        contest, geometric = self._contest, self._contest.entrants[0].geometric
        as_term = partial(term, geometric=geometric)
        by_fold = []
        of_folds = zip(self.fold_blends(), contest.fold_blends(), contest.fold_outputs, strict=True)
        for (held, student), (_, teacher), fair in of_folds:
            own, taught = (
                as_term(folds.outputs(each.outputs, held)) for each in (student, teacher)
            )
            terms = as_term(fair.by_part) + (own - taught)
            by_fold.append(fair._replace(by_part=from_mean_term(terms, geometric=geometric)))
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
        return self._contest.member_name("student", role)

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
        return self._recipe.definition_for(candidate, schema.encoder, targets)

    def _lesson(self, teacher: Blend, stock: Stock, rows: Array | slice) -> Lesson:
        features, places = stock.examples.features, self.folds.places(rows)
        return Lesson(teacher, features, places, bool(self._teacher.classes), self._recipe.seed)

    def _student(self, candidate: Candidate, lesson: Lesson, stock: Stock, name: str) -> Member:
        """It starts by giving every row the same answer, as its teachers did."""
        recipe, schema = self._recipe, stock.examples.schema
        settings: dict[str, Any] = {"backend": SideBySide(recipe.backend)}
        net = MlpMatrixNN(**recipe.arguments(self._definition(candidate, schema)) | settings)
        *earlier, (last, bias) = net.get_weights()
        net.set_weights([*earlier, (0 * last, bias)])
        epochs = recipe.epochs or max(ROWS_SEEN // lesson.rows, LEAST_EPOCHS)
        return Member(
            self._name(name),
            self._contest.labels._replace(inputs=schema.encoder.names),
            net,
            FitArguments(epochs, BATCH_SIZE, True, SCHEDULE, patience=None, target_loss=None),
            lesson.training,
            None,
        )


def _of_width(kind: Candidate, width: int) -> Candidate:
    return kind._replace(hidden=(width,) * len(kind.hidden))
