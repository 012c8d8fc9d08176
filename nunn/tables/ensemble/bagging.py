"""Bagging: a candidate gets a network for each fold, which stops early on that fold's rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from nunn.backend import Array
from nunn.formulas import Activation, trace
from nunn.formulas.activations import Softmax
from nunn.formulas.loss_needs import target_units
from nunn.formulas.losses import CrossEntropy
from nunn.formulas.tracing import trace_activation
from nunn.models.definition import Definition
from nunn.models.matrix import MlpMatrixNN
from nunn.network.algebra import HOST
from nunn.plugins.selection import SideBySide
from nunn.runs.job import FitJob, Labels, Split
from nunn.runs.nested_stopping import NestedStopping
from nunn.tables.candidate import Candidate
from nunn.tables.columns.schema import Schema
from nunn.tables.columns.targets import Target
from nunn.tables.config import TableConfig
from nunn.tables.ensemble.folds import Folds
from nunn.tables.ensemble.greedy import HeldOutLoss
from nunn.tables.ensemble.portfolio import portfolio

MIN_CLASS_SHARE = 1e-3  # in a network's first prediction
# Each pair of a candidate and a fold has a seed of its own.
SEEDS_PER_RUN, SEEDS_PER_CANDIDATE = 10_000, 100

# With more groups in a fold, picking the best epoch hardly biases a loss. It biases an AUC,
# until the loss is under this share of a constant prediction's.
MAX_NESTED_STOPPING_GROUPS, GOOD_LOSS = 400, 0.9
MAX_NESTED_OUTPUTS, NESTED_PARTS = 40_000, 10


@dataclass(eq=False)
class Bag:
    """One candidate's networks, one for each fold. A job is made when it is first asked for."""

    name: str
    candidate: Candidate
    schema: Schema
    folds: Folds
    config: TableConfig
    seed: int = 0  # of the first fold's network
    fixed_weight: float | None = None  # in the ensemble, if there is nothing to select
    screening_weight: float = 0.0  # that ensemble selection gave it on the screening folds
    made_jobs: dict[int, FitJob] = field(default_factory=dict, init=False)  # by fold

    @cached_property
    def definition(self) -> Definition:
        """What all its networks have in common."""
        return self.config.definition_for(self.candidate, self.schema.encoder, self.targets)

    @property
    def targets(self) -> list[Target]:
        """What its networks predict."""
        return [self.schema.targets[number] for number in self.folds.targets]

    @property
    def is_geometric(self) -> bool:
        """Whether its outputs are probabilities that are averaged as logarithms."""
        is_softmax = isinstance(self.definition.layers[-1].activation, Softmax)
        return is_softmax and isinstance(self.definition.loss, CrossEntropy)

    @property
    def labels(self) -> Labels:
        """The names of its targets, its features and its outputs."""
        names = [target.name for target in self.targets]
        return Labels(", ".join(names), self.schema.encoder.names, self.targets[0].classes or names)

    def job(self, fold: int) -> FitJob:
        """The job that trains a fold's network."""
        if fold not in self.made_jobs:
            rows = int(self.folds.splits[fold].train.sum())
            job = self.new_job(str(fold + 1), fold, seed=self.seed + fold, rows=rows)
            self.made_jobs[fold] = replace(job, nested=self._nested_stopping(fold))
        return self.made_jobs[fold]

    def jobs(self, folds: Iterable[int] | None = None) -> list[FitJob]:
        """The jobs of some folds, or of all."""
        return list(map(self.job, self.folds.numbers if folds is None else folds))

    def new_job(self, suffix: str, fold: int, *, seed: int, rows: int) -> FitJob:
        """A job that the bag does not keep, with the batch size and epochs that suit `rows`."""
        folds = self.folds
        return self.config.fit_job(
            self.job_name(self.name, suffix),
            self.labels,
            self._network(fold, seed),
            self.config.default_fit_arguments(self.candidate, rows),
            partial(folds.training, fold),
            partial(folds.validation, fold) if folds.holds_rows_out else None,
        )

    def job_name(self, candidate: str, suffix: str) -> str:
        """A name such as 1-quick-3, or 1+2-quick-3 for the first target and two more."""
        first, *others = self.folds.targets
        targets = f"{first + 1}+{len(others)}" if others else str(first + 1)
        return f"{targets}-{candidate}-{suffix}"

    def loss_on(self, rows: Split) -> HeldOutLoss:
        """The training loss, as a function of the predictions for some rows."""
        y, classes = rows.y, self.targets[0].classes
        if classes:
            y = (y[:, None] == np.arange(len(classes))).astype(float)
        weights = np.ones(len(y)) if rows.weights is None else rows.weights
        return HeldOutLoss(trace(self.definition.loss.value, 2), y, weights, bool(classes))

    def _network(self, fold: int, seed: int) -> MlpMatrixNN:
        """An untrained network that predicts the mean. One thread gives the same bits anywhere."""
        config, training = self.config, self.folds.training(fold)
        backend = SideBySide(config.backend)
        net = MlpMatrixNN(**config.arguments(self.definition, seed=seed, backend=backend))
        if config.weight_range is None:
            *earlier, (last, bias) = net.get_weights()
            if self.is_geometric:
                counts = np.bincount(training.y, training.weights, len(bias))
                log_shares = np.log(counts / counts.sum() + MIN_CLASS_SHARE)
                bias = log_shares - log_shares.mean()
            elif not self.definition.classes and target_units(net.loss) != "standardized":
                bias = mean_as_logits(net.layers[-1].activation, training)
            net.set_weights([*earlier, (0 * last, bias)])
        return net

    def _nested_stopping(self, fold: int) -> NestedStopping | None:
        """None for a fold that is so large that the choice of an epoch cannot bias its score."""
        held, outputs = self.folds.splits[fold].test, self.definition.sizes[-1]
        if not 0 < held.sum() <= max(MAX_NESTED_STOPPING_GROUPS, MAX_NESTED_OUTPUTS // outputs):
            return None
        structure, rows = self.folds.structure.take(held), self.folds.validation(fold)
        loss = self.loss_on(rows)
        good_loss = -np.inf
        if structure.group_count > MAX_NESTED_STOPPING_GROUPS:
            if not loss.has_classes:
                return None
            constant = np.broadcast_to(np.average(loss.y, 0, loss.weights), loss.y.shape)
            good_loss = GOOD_LOSS * loss.by_row(constant).sum()
        # A part with more than its share of a class would get an epoch that predicts less of it.
        parts = structure.assign_folds(NESTED_PARTS, rows.y if loss.has_classes else None, seed=0)
        return NestedStopping(parts, outputs, loss.by_row, good_loss)


Bags = list[Bag]  # that compete for the same targets, on the same folds


def new_bags(schema: Schema, folds: Folds, config: TableConfig) -> Bags:
    """A bag for each candidate of the portfolio. With no rows to compare them on, there is one."""
    candidates = portfolio(config, schema, config.chosen_effort if folds.holds_rows_out else 0)
    fixed_weight = 1 if len(candidates) == 1 else None
    bags = []
    for number, (name, candidate) in enumerate(candidates.items()):
        adapted = candidate.adapted(len(folds.y), len(folds.targets))
        seed = SEEDS_PER_RUN * config.seed + SEEDS_PER_CANDIDATE * number
        bags.append(Bag(name, adapted, schema, folds, config, seed, fixed_weight))
    return bags


def mean_as_logits(activation: Activation, rows: Split) -> Array:
    """For each target, the z at which the activation comes nearest to the target's mean."""
    mean = np.average(rows.y, 0, rows.weights)
    tried = np.concatenate([mean, np.linspace(-20, 20, 4001)])
    [outputs] = HOST.map(trace_activation(activation), tried)
    return np.asarray(tried[np.nanargmin(np.abs(outputs - mean[:, None]), axis=1)])
