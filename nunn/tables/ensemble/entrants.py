"""Where a contest's networks come from: a candidate of the portfolio, or a saved ensemble."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formulas import Activation, Loss
from nunn.formulas.activations import Softmax
from nunn.formulas.loss_needs import target_units
from nunn.formulas.losses import CrossEntropy
from nunn.formulas.tracing import trace_activation
from nunn.models.definition import Definition
from nunn.models.matrix import MlpMatrixNN
from nunn.network.algebra import HOST
from nunn.plugins.selection import SideBySide
from nunn.runs.job import FitArguments, Split
from nunn.tables.columns.schema import Schema
from nunn.tables.config import TableConfig
from nunn.tables.ensemble.folds import Folds
from nunn.tables.ensemble.portfolio import QUICK, Candidate
from nunn.tables.ensemble.weighted import WeightedEnsemble

MIN_CLASS_SHARE = 1e-3  # in a network's first answer
# A saved network goes on at this share of its rate, and at less on fewer rows than so many. At
# more, a few dozen rows would make it a fifth worse.
WARM_START_PEAK, ROWS_FOR_THE_PEAK = 0.1, 400
STILL_PEAK = 1e-12


@dataclass(frozen=True)
class Entrant(ABC):
    """One kind of network, of which each fold gets its own."""

    name: str
    definition: Definition
    config: TableConfig
    geometric: bool  # whether its probabilities are averaged as logarithms
    votes: float | None  # in the ensemble, if they are settled already

    @abstractmethod
    def network(self, fold: int, training: Split) -> MlpMatrixNN:
        """One to train. It runs on one thread, which also gives the same bits on any worker."""

    @abstractmethod
    def fit_arguments(self, rows: int, *, validates: bool) -> FitArguments:
        """For so many training rows."""

    def for_schema(self, schema: Schema, numbers: list[int]) -> "Entrant":
        """For the same columns and the targets with these numbers, perhaps scaled otherwise."""
        return self


@dataclass(frozen=True)
class NewEntrant(Entrant):
    """Its networks start by answering the mean."""

    candidate: Candidate
    number: int  # of the candidate

    def network(self, fold: int, training: Split) -> MlpMatrixNN:
        config = self.config
        seed = 10_000 * config.seed + 100 * self.number + fold
        arguments = config.arguments(self.definition)
        arguments |= {"seed": seed, "backend": SideBySide(config.backend)}
        net = MlpMatrixNN(**arguments)
        if config.weight_range is None:
            *earlier, (last, bias) = net.get_weights()
            if self.geometric:
                counts = np.bincount(training.y, training.weights, len(bias))
                log_shares = np.log(counts / counts.sum() + MIN_CLASS_SHARE)
                bias = log_shares - log_shares.mean()
            elif not self.definition.classes and target_units(net.loss) != "standardized":
                bias = mean_as_logits(net.layers[-1].activation, training)
            net.set_weights([*earlier, (0 * last, bias)])
        return net

    def fit_arguments(self, rows: int, *, validates: bool) -> FitArguments:
        return self.config.fit_arguments_for(self.candidate, rows, validates=validates)

    def for_schema(self, schema: Schema, numbers: list[int]) -> Entrant:
        targets = [schema.targets[number] for number in numbers]
        definition = self.config.definition_for(self.candidate, schema.encoder, targets)
        return replace(self, definition=definition)


def mean_as_logits(activation: Activation, rows: Split) -> Array:
    """The z for which the activation comes nearest to each target's mean."""
    mean = np.average(rows.y, 0, rows.weights)
    tried = np.concatenate([mean, np.linspace(-20, 20, 4001)])
    [outputs] = HOST.map(trace_activation(activation), tried)
    return np.asarray(tried[np.nanargmin(np.abs(outputs - mean[:, None]), axis=1)])


@dataclass(frozen=True)
class SavedEntrant(Entrant):
    """Its networks go on from saved ones."""

    networks: list[MlpMatrixNN]  # one for each fold

    def network(self, fold: int, training: Split) -> MlpMatrixNN:
        snapshot = self.networks[fold].snapshot().with_loss(self.definition.loss)
        backend = SideBySide(self.config.backend)
        net = MlpMatrixNN.from_snapshot(snapshot, backend)
        return self.config.copy_for_warm_start(net, backend)

    def fit_arguments(self, rows: int, *, validates: bool) -> FitArguments:
        arguments = self.config.fit_arguments_for(QUICK, rows, validates=validates)
        if self.config.refine and not self.config.epochs:
            self.config.check_refinement(self.definition)
            # Epochs would only undo an earlier refinement, so this one just measures the start.
            return arguments._replace(epochs=1, schedule={"name": "cosine", "peak": STILL_PEAK})
        peak = WARM_START_PEAK * min(1, rows / ROWS_FOR_THE_PEAK)
        return arguments._replace(schedule=self.config.warm_start_schedule(peak))


def new_entrants(
    schema: Schema, numbers: list[int], folds: Folds, config: TableConfig
) -> list[NewEntrant]:
    """For the targets with these numbers. The first is the quick one."""
    targets = [schema.targets[number] for number in numbers]
    entrants = []
    can_compare = folds.holds_rows_out
    candidates = config.candidates(schema, len(folds.y), len(targets), can_compare=can_compare)
    for number, candidate in enumerate(candidates):
        definition = config.definition_for(candidate, schema.encoder, targets)
        is_softmax = isinstance(definition.layers[-1].activation, Softmax)
        geometric = is_softmax and isinstance(definition.loss, CrossEntropy)
        entrants.append(
            NewEntrant(candidate.name, definition, config, geometric, None, candidate, number)
        )
    return entrants


def saved_entrants(
    ensemble: WeightedEnsemble, schema: Schema, config: TableConfig
) -> list[SavedEntrant]:
    """An ensemble lists each candidate's networks together, and they differ only in their seeds."""
    pairs = zip(ensemble.networks, ensemble.weights, strict=True)
    alike = groupby(pairs, lambda pair: (pair[0].definition.changed(seed=0), pair[1]))
    folds = math.gcd(*(len(list(run)) for _, run in alike))
    entrants = []
    for number, start in enumerate(range(0, len(ensemble.networks), folds), 1):
        networks = ensemble.networks[start : start + folds]
        definition, votes = networks[0].definition, ensemble.weights[start]
        definition = definition.changed(loss=_warm_start_loss(definition.loss, ensemble, schema))
        entrants.append(
            SavedEntrant(f"saved{number}", definition, config, ensemble.geometric, votes, networks)
        )
    return entrants


def _warm_start_loss(loss: Loss, ensemble: WeightedEnsemble, schema: Schema) -> Loss:
    """Format 2 fitted a logarithm by squared error, and more of that would bias the mean."""
    targets = [schema.targets[number] for number in ensemble.targets]
    losses = [target.network_loss(loss) for target in targets]
    if any(each != losses[0] for each in losses):
        raise ConfigError(
            f"the targets {[target.name for target in targets]!r:.200} share networks that learned "
            "a logarithm, which more training would bias: train a new model on all the rows"
        )
    return losses[0]
