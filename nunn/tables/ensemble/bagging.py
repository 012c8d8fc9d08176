"""Bagging: a candidate gets a network for each fold, which holds that fold's rows out."""

from collections.abc import Iterable, Iterator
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
from nunn.models.scores import one_hot
from nunn.models.snapshot import Snapshot
from nunn.network.algebra import HOST
from nunn.plugins.selection import SideBySide
from nunn.runs.job import FitJob, Labels
from nunn.runs.nested_stopping import NestedStopping
from nunn.runs.snapshots import EpochSnapshots
from nunn.tables.candidate import Candidate
from nunn.tables.columns.features import map_blocks
from nunn.tables.columns.schema import Schema
from nunn.tables.columns.targets import Target
from nunn.tables.config import TableConfig
from nunn.tables.ensemble.folds import Folds
from nunn.tables.ensemble.held_out_loss import HeldOutLoss
from nunn.tables.ensemble.portfolio import portfolio, portfolio_on_disk
from nunn.tables.ensemble.stored_folds import StoredFolds
from nunn.tables.ensemble.weighted import from_averaging_space, to_averaging_space

CHECKPOINTS = 8  # of each network, that ensemble selection chooses from
MIN_CLASS_SHARE = 1e-3  # in a network's first prediction
# Each pair of a candidate and a fold has a seed of its own.
SEEDS_PER_RUN, SEEDS_PER_CANDIDATE = 10_000, 100

# With more groups in a fold, picking the best epoch hardly biases a loss. It biases an AUC,
# until the loss is under this share of a constant prediction's.
MAX_NESTED_STOPPING_GROUPS, GOOD_LOSS = 400, 0.9
MAX_NESTED_OUTPUTS, NESTED_PARTS = 40_000, 10


@dataclass(eq=False, kw_only=True)
class BagJob(FitJob):
    """A fit job that knows the folds whose features its network reads."""

    folds: Folds


@dataclass(eq=False)
class Bag:
    """One candidate's networks, one for each fold. A job is made when it is first asked for.

    Where an ensemble is selected, each network offers checkpoints. Otherwise it stops early.
    """

    name: str
    candidate: Candidate
    schema: Schema
    folds: Folds
    config: TableConfig
    seed: int = 0  # of the first fold's network
    fixed_weight: float | None = None  # in the ensemble, if there is nothing to select
    screening_weight: float = 0.0  # that ensemble selection gave it on the screening folds
    made_jobs: dict[int, BagJob] = field(default_factory=dict, init=False)  # by fold
    known_terms: dict[int, Array] = field(default_factory=dict, init=False)  # likewise

    @cached_property
    def definition(self) -> Definition:
        """What all its networks have in common."""
        return self.config.definition_for(self.candidate, self.folds.encoder, self.targets)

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
        return Labels(", ".join(names), self.folds.encoder.names, self.targets[0].classes or names)

    @property
    def checkpoint_count(self) -> int:
        """A network that stops early has only one: its best epoch."""
        return CHECKPOINTS if self.fixed_weight is None and not self.config.patience else 1

    @property
    def is_trained(self) -> bool:
        """Whether all its jobs were asked for, and so have been fitted."""
        return len(self.made_jobs) == len(self.folds.splits)

    def job(self, fold: int) -> BagJob:
        """The job that trains a fold's network."""
        if fold not in self.made_jobs:
            rows = self.folds.training_rows(fold)
            job = self.new_job(str(fold + 1), fold, seed=self.seed + fold, rows=rows)
            if self.checkpoint_count > 1:
                job.arguments = job.arguments._replace(patience=None)
                job.snapshots = EpochSnapshots.spread_over(job.arguments.epochs, CHECKPOINTS)
            else:
                job.nested = self._nested_stopping(fold)
            self.made_jobs[fold] = job
        return self.made_jobs[fold]

    def jobs(self, folds: Iterable[int] | None = None) -> list[BagJob]:
        """The jobs of some folds, or of all."""
        return list(map(self.job, self.folds.numbers if folds is None else folds))

    def new_job(self, suffix: str, fold: int, *, seed: int, rows: int) -> BagJob:
        """A job that the bag does not keep, with the batch size and epochs that suit `rows`."""
        folds, config = self.folds, self.config
        job = config.fit_job(
            self.job_name(self.name, suffix),
            self.labels,
            self._network(fold, seed),
            config.default_fit_arguments(self.candidate, rows),
            partial(folds.training, fold),
            partial(folds.validation, fold) if folds.holds_rows_out else None,
        )
        job.arguments = job.arguments.in_parts(folds.epochs_per_pass)
        return BagJob(**vars(job), folds=folds)

    def kept_job(self, fold: int, checkpoint: int, temperature: float) -> BagJob:
        """A trained job, with a checkpoint as its network and its logits over `temperature`."""
        job = self.job(fold)
        if not job.snapshots and temperature == 1:
            return job
        snapshot = list(self._checkpoints(job))[checkpoint]
        for array in snapshot.definition.chain.split_layers(snapshot.state[0])[-1]:
            array /= temperature
        snapshot = snapshot.with_optimizer(snapshot.definition.optimizer)
        net = MlpMatrixNN.from_snapshot(snapshot, SideBySide(self.config.backend))
        return replace(job, net=net, kept_epoch=snapshot.epochs)

    def compared_rows(self, fold: int) -> Array:
        """The numbers of the held-out rows that ensemble selection looks at."""
        return self.folds.compared(fold, self.targets[0].width)

    def held_out_terms(self, fold: int) -> Array:
        """What an ensemble averages, for `compared_rows`: [checkpoints, rows, outputs]."""
        if fold not in self.known_terms:
            x = self.folds.inputs(fold, self.compared_rows(fold))[:]
            outputs = [net.predict(x) for net in self.at_checkpoints(fold)]
            terms = to_averaging_space(np.array(outputs), geometric=self.is_geometric)
            self.known_terms[fold] = terms.astype(self.definition.dtype)
        return self.known_terms[fold]

    def held_out_outputs(self, fold: int, checkpoint: int) -> Array:
        """For all of a fold's held-out rows: [parts of nested early stopping, rows, outputs]."""
        job, rows = self.job(fold), self.folds.validation(fold)
        if job.nested and job.nested.is_needed:
            return job.nested.outputs()
        if fold in self.known_terms and len(self.compared_rows(fold)) == len(rows.y):
            terms = self.known_terms[fold][checkpoint, None].astype(float)
            return from_averaging_space(terms, geometric=self.is_geometric)
        net = self.kept_job(fold, checkpoint, temperature=1).net
        return np.concatenate(map_blocks(rows.x, net.predict))[None]

    def at_checkpoints(self, fold: int) -> Iterator[MlpMatrixNN]:
        """One network that takes each checkpoint's weights in turn, so as to compile only once."""
        first, *others = self._checkpoints(self.job(fold))
        net = MlpMatrixNN.from_snapshot(first, SideBySide(self.config.backend))
        yield net
        for snapshot in others:
            net.restore(snapshot)
            yield net

    def _checkpoints(self, job: FitJob) -> Iterator[Snapshot]:
        """Each has no moments. One that training did not reach has the weights it stopped with."""
        last, definition = job.net.snapshot(), self.definition.changed(seed=job.net.seed)
        reached = job.snapshots.parameters if job.snapshots else {}
        for epoch in job.snapshots.epochs if job.snapshots else [last.epochs]:
            state = definition.first_state(reached.get(epoch, last.state[0]))
            epochs = epoch if epoch in reached else last.epochs
            yield replace(last, definition=definition, state=state, epochs=epochs, steps=0)

    def job_name(self, candidate: str, suffix: str) -> str:
        """A name such as 1-quick-3, or 1+2-quick-3 for the first target and two more."""
        first, *others = self.folds.targets
        targets = f"{first + 1}+{len(others)}" if others else str(first + 1)
        return f"{targets}-{candidate}-{suffix}"

    def loss_on(self, rows: Array) -> HeldOutLoss:
        """The training loss, as a function of the predictions for some of the folds' rows."""
        folds = self.folds
        y = one_hot(folds.y[rows], folds.classes) if folds.classes else folds.y[rows]
        weights = np.ones(len(y)) if folds.weights is None else folds.weights[rows]
        return HeldOutLoss(trace(self.definition.loss.value, 2), y, weights, bool(folds.classes))

    def _network(self, fold: int, seed: int) -> MlpMatrixNN:
        """An untrained network that predicts the mean. One thread gives the same bits anywhere."""
        config, folds, is_training = self.config, self.folds, self.folds.splits[fold].train
        y, weights = (
            folds.y[is_training],
            None if folds.weights is None else folds.weights[is_training],
        )
        backend = SideBySide(config.backend)
        average = config.average_for(self.candidate, folds.training_rows(fold))
        net = MlpMatrixNN(
            **config.arguments(self.definition, seed=seed, backend=backend, average=average)
        )
        if config.weight_range is None:
            *earlier, (last, bias) = net.get_weights()
            if self.is_geometric:
                counts = np.bincount(y, weights, len(bias))
                log_shares = np.log(counts / counts.sum() + MIN_CLASS_SHARE)
                bias = log_shares - log_shares.mean()
            elif not self.definition.classes and target_units(net.loss) != "standardized":
                bias = mean_as_logits(net.layers[-1].activation, np.average(y, 0, weights))
            net.set_weights([*earlier, (0 * last, bias)])
        return net

    def _nested_stopping(self, fold: int) -> NestedStopping | None:
        """None for a fold that is so large that the choice of an epoch cannot bias its score."""
        held, outputs = self.folds.splits[fold].test, self.definition.sizes[-1]
        if not 0 < held.sum() <= max(MAX_NESTED_STOPPING_GROUPS, MAX_NESTED_OUTPUTS // outputs):
            return None
        structure, loss = self.folds.structure.take(held), self.loss_on(held)
        good_loss = -np.inf
        if structure.group_count > MAX_NESTED_STOPPING_GROUPS:
            if not loss.has_classes:
                return None
            constant = np.broadcast_to(np.average(loss.y, 0, loss.weights), loss.y.shape)
            good_loss = GOOD_LOSS * loss.by_row(constant).sum()
        # A part with more than its share of a class would get an epoch that predicts less of it.
        classes = self.folds.y[held] if loss.has_classes else None
        parts = structure.assign_folds(NESTED_PARTS, classes, seed=0)
        return NestedStopping(parts, outputs, loss.by_row, good_loss)


Bags = list[Bag]  # that compete for the same targets, on the same folds


def new_bags(schema: Schema, folds: Folds, config: TableConfig) -> Bags:
    """A bag for each candidate of the portfolio. With no rows to compare them on, there is one."""
    effort = config.chosen_effort if folds.holds_rows_out else 0
    choose = portfolio_on_disk if isinstance(folds, StoredFolds) else portfolio
    candidates = choose(config, schema, effort)
    has_choice = len(candidates) > 1 or (config.metric and folds.holds_rows_out)
    fixed_weight = None if has_choice else 1
    bags = []
    for number, (name, candidate) in enumerate(candidates.items()):
        adapted = candidate.adapted(folds.rows, len(folds.targets))
        seed = SEEDS_PER_RUN * config.seed + SEEDS_PER_CANDIDATE * number
        bags.append(Bag(name, adapted, schema, folds, config, seed, fixed_weight))
    return bags


def mean_as_logits(activation: Activation, mean: Array) -> Array:
    """For each target, the z at which the activation comes nearest to the target's mean."""
    tried = np.concatenate([mean, np.linspace(-20, 20, 4001)])
    [outputs] = HOST.map(trace_activation(activation), tried)
    return np.asarray(tried[np.nanargmin(np.abs(outputs - mean[:, None]), axis=1)])
