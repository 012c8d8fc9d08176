"""Distillation, for `max_parameters`: a small student network learns to imitate an ensemble."""

from bisect import bisect_right
from dataclasses import replace
from functools import cached_property, partial

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formulas.loss_needs import target_units
from nunn.models.matrix import MlpMatrixNN
from nunn.plugins.selection import SideBySide
from nunn.runs.job import FitArguments, FitJob, Split
from nunn.tables.candidate import Candidate
from nunn.tables.columns.schema import Schema
from nunn.tables.config import MIN_EPOCHS, SCHEDULE, TableConfig
from nunn.tables.data import TableData
from nunn.tables.ensemble.bagging import Bag
from nunn.tables.ensemble.out_of_fold import OutOfFold
from nunn.tables.ensemble.selection import BaggedEnsemble, has_choice
from nunn.tables.ensemble.transfer_set import TransferSet
from nunn.tables.ensemble.weighted import WeightedEnsemble, from_averaging_space, to_averaging_space

WIDTHS = range(2, 129)
NARROW = 8  # below this width, hidden layers may do more harm than good
ROWS_SEEN, BATCH_SIZE = 2_500_000, 256


class Student(Candidate):
    """A teacher's predictions have no noise, so a student is hardly regularized."""

    name = "student"
    number_embedding_size: int = 1
    category_embedding_size: int = 2
    weight_decay: float = 0.0025
    epsilon: float = 1e-6


def student_config(bag: Bag) -> TableConfig:
    """The few settings that also hold for a student. The others are for its teacher."""
    kept = {key: getattr(bag.config, key) for key in ("backend", "dtype", "seed", "epochs")}
    teacher = bag.definition
    if not teacher.classes and target_units(teacher.loss) != "standardized":
        kept["loss"] = teacher.loss  # with the last layer and the units that it needs
    return TableConfig(**kept)


def students_within(budget: int, bag: Bag) -> dict[str, Candidate]:
    """By name, the shapes of student for a bag's targets, each as wide as the budget allows."""
    config = student_config(bag)

    def size(student: Candidate) -> int:
        return config.definition_for(student, bag.schema.encoder, bag.targets).chain.parameter_count

    by_width = {
        "deep": [Student(hidden=(width,) * 3) for width in WIDTHS],
        "lean": [Student(hidden=(width,) * 2, category_embedding_size=1) for width in WIDTHS],
        "smooth": [Student(hidden=(width,) * 2, number_embedding_size=0) for width in WIDTHS],
    }
    additive = Student(hidden=(), number_embedding_size=0, category_embedding_size=1)
    found: dict[str, Candidate] = {}
    for name, students in by_width.items():
        if fitting := bisect_right(students, budget, key=size):
            found[name] = students[fitting - 1]
    if all(each.hidden[0] < NARROW for each in found.values()) and size(additive) <= budget:
        found["additive"] = additive
    if not found:
        smallest = min(size(additive), *(size(students[0]) for students in by_width.values()))
        raise ConfigError(
            f"max_parameters leaves {budget:,} for {bag.labels.target:.100}, and the "
            f"smallest network has {smallest:,}: raise it, or set some columns to 'ignore'"
        )
    return found


class Distillation:
    """The teacher trains each shape of student, and the one that comes closest to it is kept.

    To score that student, each fold's networks teach another of the same shape.
    """

    def __init__(self, teacher: BaggedEnsemble, data: TableData, budget: int) -> None:
        self.teacher = teacher
        self.folds = teacher.folds
        self._data = data
        self._bag = teacher.bags[0]
        self._config = student_config(self._bag)
        self._shapes = students_within(budget, self._bag)
        transfer_set = self._transfer_set(teacher.ensemble, data, slice(None))
        training, self._test = partial(Split, *transfer_set.training()), transfer_set.test()
        self.trials = {}
        """The jobs to fit first, by shape."""
        for shape in self._shapes:
            job = self._job(shape, shape, transfer_set, data.schema)
            self.trials[shape] = replace(
                job, training=training, validation=partial(Split, *self._test)
            )

    @cached_property
    def _best_shape(self) -> str:
        return min(self.trials, key=lambda shape: self.trials[shape].net.cost(*self._test))

    @property
    def student(self) -> FitJob:
        """The trial that came closest to the teacher."""
        return self.trials[self._best_shape]

    @property
    def jobs(self) -> dict[FitJob, float]:
        """The one job whose network is kept."""
        return {self.student: 1}

    @cached_property
    def ensemble(self) -> WeightedEnsemble:
        """The student, for the model to keep."""
        return self.as_ensemble(self.student)

    @cached_property
    def fold_students(self) -> list[FitJob]:
        """The jobs to fit after the trials: a student for each fold that holds rows out."""
        pairs = zip(self.teacher.fold_ensembles(), self.folds.splits, strict=True)
        return [
            self.another_student(f"fold{number}", teacher, self._data, masks.train)
            for number, (teacher, masks) in enumerate(pairs, 1)
            if self.folds.holds_rows_out
        ]

    def another_student(
        self, name: str, teacher: WeightedEnsemble, data: TableData, rows: Array
    ) -> FitJob:
        """A job in which another teacher trains the best shape, on a mask of the folds' rows."""
        transfer_set = self._transfer_set(teacher, data, rows)
        return self._job(name, self._best_shape, transfer_set, data.schema)

    def as_ensemble(self, student: FitJob) -> WeightedEnsemble:
        """An ensemble of one student. It gets the teacher's loss, for any more training."""
        snapshot = student.net.snapshot().with_loss(self._bag.definition.loss)
        network = MlpMatrixNN.from_snapshot(snapshot, SideBySide(self._config.backend))
        network.forget_moments()
        return WeightedEnsemble(
            self.folds.targets, [network], [1.0], self._bag.is_geometric, [None]
        )

    def describe(self) -> str:
        """The student, in words."""
        count, teachers = self.student.net.parameter_count, len(self.teacher.jobs)
        return f"one network of {count:,} parameters, distilled from an ensemble of {teachers}"

    def fold_ensembles(self) -> list[WeightedEnsemble]:
        """For each fold, the student that did not learn from its rows."""
        return list(map(self.as_ensemble, self.fold_students))

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """Each row's prediction from a student that never saw it.

        A fold's teachers stopped at the epoch that suited its held-out rows, and their student
        inherits that bias. The teacher's out-of-fold predictions are free of it. So these are the
        teacher's, plus the difference between each fold's student and its teachers.
        """
        folds, geometric = self.folds, self._bag.is_geometric
        if not folds.holds_rows_out:
            return OutOfFold(self.ensemble.outputs(folds.features_of(slice(None))))
        as_term = partial(to_averaging_space, geometric=geometric)
        students, teachers = self.fold_ensembles(), self.teacher.fold_ensembles()
        by_fold = []
        for fold, unbiased in enumerate(self.teacher.fold_outputs):
            held = folds.features_of(folds.splits[fold].test)
            of_student = as_term(students[fold].outputs(held))
            of_teacher = as_term(teachers[fold].outputs(held))
            terms = as_term(unbiased.by_part) + (of_student - of_teacher)
            by_fold.append(
                unbiased._replace(by_part=from_averaging_space(terms, geometric=geometric))
            )
        return OutOfFold.joined(folds, by_fold, were_selected=has_choice(self.teacher.bags))

    def _transfer_set(
        self, teacher: WeightedEnsemble, data: TableData, rows: Array | slice
    ) -> TransferSet:
        has_classes = bool(self._bag.definition.classes)
        places = self.folds.places(rows)
        return TransferSet(teacher, data.features, places, has_classes, self._config.seed)

    def _job(self, name: str, shape: str, transfer_set: TransferSet, schema: Schema) -> FitJob:
        """A student's job. Its network starts by predicting a constant, as its teachers did."""
        config, bag = self._config, replace(self._bag, schema=schema)
        labels = bag.labels._replace(inputs=schema.encoder.names)
        definition = config.definition_for(self._shapes[shape], schema.encoder, bag.targets)
        net = MlpMatrixNN(**config.arguments(definition, backend=SideBySide(config.backend)))
        *earlier, (last, bias) = net.get_weights()
        net.set_weights([*earlier, (0 * last, bias)])
        defaults = FitArguments(
            max(ROWS_SEEN // transfer_set.rows, MIN_EPOCHS), BATCH_SIZE, SCHEDULE
        )
        name = bag.job_name(Student.name, name)
        return config.fit_job(name, labels, net, defaults, transfer_set.training, None)
