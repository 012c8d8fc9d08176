"""The settings of a fit on a table, and the networks and fit jobs that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from nunn.errors import ConfigError
from nunn.formulas import Optimizer
from nunn.formulas.activations import Exp, Relu, Sigmoid, Softmax
from nunn.formulas.loss_needs import target_units
from nunn.formulas.optimizers import Adam
from nunn.models.definition import Definition
from nunn.models.layers import Layer
from nunn.models.metrics import METRIC_NAMES
from nunn.network.embedding import Embedding
from nunn.network.embedding_bag import EmbeddingBag
from nunn.plugins.registry import resolve
from nunn.remedies import setting
from nunn.runs.config import RunConfig
from nunn.runs.job import FitArguments, FitJob
from nunn.settings import suggest
from nunn.tables.candidate import Candidate
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.targets import Target
from nunn.tables.io.table import CellOptions, Table
from nunn.training.refining import RefineSettings

SCHEDULE = {"name": "cosine", "warmup": 0.05}
FOLDS = 5
MAX_EFFORT = 10

# An epoch has about so many batches, each of a power of two rows.
BATCHES_PER_EPOCH = 32
MIN_BATCH_SIZE = 8
# The largest batch, from each number of rows on. Over a long run, the noise of small batches makes
# a network lose its weaker effects.
MAX_BATCH_SIZES = {0: 128, 20_000: 256, 125_000: 512, 400_000: 1024}
# A small table gets more than the usual epochs, to reach the steps that it needs. In a large one
# they fall with the root of the rows, so that a network still sees more rows in all.
USUAL_EPOCHS, MIN_EPOCHS, MAX_EPOCHS = 64, 3, 256
MIN_STEPS, ROWS_AT_USUAL_EPOCHS = 4000, 62_500
PATIENCE = 0.35  # as a share of the epochs. With less, a network misses the cosine's late gains.
MIN_PATIENCE = 4

MAX_NUMBER_EMBEDDING_VALUES = 384  # of all the columns together
MAX_BAG_VALUES = 2**17  # of a table, unless it has more rows than that
GATE_GAIN = 4.0  # so that gates learn faster than weights


class TableConfig(RunConfig, CellOptions):
    """The keyword arguments of `fit_table`, which are also the keys of a config file."""

    task: str | dict[str, str] | None = None
    columns: dict[str, Any] = Field(default_factory=dict)
    group: str | None = Field(default=None, min_length=1)
    time: str | None = Field(default=None, min_length=1)
    effort: int | None = Field(default=None, ge=0, le=MAX_EFFORT)
    candidates: list[Any] | None = Field(default=None, min_length=1)
    metric: Any = None  # a name, or a function of the true and the predicted values
    folds: int | None = Field(default=None, ge=1, le=100)
    refine: RefineSettings | None = None
    max_parameters: int | None = Field(default=None, ge=1)
    n_jobs: int = -1

    @field_validator("refine", mode="before")
    @classmethod
    def _take_refinement(cls, choice: object) -> RefineSettings | None:
        return RefineSettings.of(choice)

    @field_validator("candidates")
    @classmethod
    def _check_candidates(cls, choices: list[Any] | None) -> list[Any] | None:
        for choice in choices or ():
            resolve(Candidate, choice)
        return choices

    @field_validator("metric")
    @classmethod
    def _check_metric(cls, metric: object) -> object:
        if (
            metric is None
            or callable(metric)
            or (isinstance(metric, str) and metric in METRIC_NAMES)
        ):
            return metric
        raise ValueError(f"{metric!r:.60} is not known. {suggest(str(metric), METRIC_NAMES)}")

    @field_validator("n_jobs")
    @classmethod
    def _check_workers(cls, n_jobs: int) -> int:
        if n_jobs == 0:
            raise ValueError("give a number of workers, or -1 for one a core")
        return n_jobs

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        if self.max_parameters and (self.layers or self.refine):
            raise ValueError(
                "max_parameters chooses the network: leave it out, or set no layers, sizes, "
                "activation or refine"
            )
        if self.metric and (self.patience or self.refine):
            raise ValueError(
                "metric chooses the epochs: leave it out, or set no patience or refine"
            )
        if self.candidates and self.describes_network:
            raise ValueError(
                "each candidate has its own layers and optimizer: leave out candidates, or set no "
                "layers, sizes, activation, optimizer, learning rate, weight_range or refine"
            )
        return self

    def tasks(self, table: Table, targets: Sequence[str]) -> dict[str, str | None]:
        """The task of each target, under the table's spelling of its name."""
        names = list(map(table.find, targets))
        if not isinstance(self.task, dict):
            return dict.fromkeys(names, self.task)
        given = {table.find(name): task for name, task in self.task.items()}
        return {name: given.get(name) for name in names}

    @property
    def describes_network(self) -> bool:
        """Whether the user has said what to train, so that there is nothing to try."""
        return bool(self.layers or self.optimizer or self.weight_range or self.refine)

    @property
    def network_dtype(self) -> str:
        """The dtype of the networks. A refined model is float64, so that its curves are smooth."""
        return "float64" if self.refine and "dtype" not in self.model_fields_set else self.dtype

    @property
    def chosen_effort(self) -> int:
        """`effort`, or its default. That is 0 if the settings describe how to train one network."""
        if self.describes_network:
            return 0
        if self.effort is not None:
            return self.effort
        training = self.epochs, self.batch_size, self.schedule, self.patience, self.target_loss
        describes_training = any(setting is not None for setting in training)
        return int(bool(self.candidates) or not (describes_training or self.gradient != "backprop"))

    def definition_for(
        self, candidate: Candidate, encoder: Encoder, targets: Sequence[Target]
    ) -> Definition:
        """A candidate's network for one classification target, or for some regression targets."""
        classes = targets[0].classes
        outputs = sum(target.width for target in targets)
        hidden = candidate.widened_layers(encoder.width)
        layers = [*hidden, Layer(outputs, "softmax") if classes else self.regression_layer(outputs)]
        numbers = list(range(outputs)) if classes else None
        definition = self.definition(encoder.width, layers, candidate.optimizer(), numbers)
        if not self.layers:
            _refuse_unsuited(definition, targets[0])
        if not classes:
            definition = self.for_unscaled_targets(definition, targets[0].size)
            definition = definition.changed(loss=targets[0].network_loss(definition.loss))
        last = definition.layers[-1].activation
        is_centred = not classes and target_units(definition.loss) == "standardized"
        if is_centred and isinstance(last, Exp | Relu | Sigmoid | Softmax):
            raise ConfigError(
                f"layers: {last.name} is never negative, but a regression target is "
                "standardized, so it can be: end with a linear layer"
            )
        topology = definition.topology
        if candidate.is_gated or encoder.ramps or encoder.levels or encoder.bags:
            topology = *self._lookup_stages(candidate, encoder), *topology
        # The encoding has scaled the inputs already, and a level's number must stay as it is.
        definition = definition.changed(topology=topology, standardize=False)
        self.check_refinement(definition)
        return definition

    def check_refinement(self, definition: Definition) -> None:
        """Raise an error now, and not after the epochs, if `refine` cannot run on the network."""
        if self.refine:
            self.refine.solver(definition.loss, definition.chain.parameter_count)

    def _lookup_stages(self, candidate: Candidate, encoder: Encoder) -> list[Any]:
        """The embedding, after any embedding bags."""
        bags = _embedding_bags(candidate, encoder)
        affordable = MAX_NUMBER_EMBEDDING_VALUES // max(1, len(encoder.ramps))
        # A step of Adam grows with the gain, but a step of plain descent with its square.
        is_adam = isinstance(resolve(Optimizer, self.optimizer or candidate.optimizer()), Adam)
        embedding = Embedding(
            columns=gate_columns(encoder, bags),
            ramps=encoder.ramps,
            levels=encoder.levels,
            rank_size=min(candidate.number_embedding_size, affordable),
            level_size=candidate.category_embedding_size,
            gate_gain=GATE_GAIN if is_adam else 1,
        )
        return [bags, embedding] if bags else [embedding]

    def default_fit_arguments(self, candidate: Candidate, rows: int) -> FitArguments:
        """The batch size, epochs and patience that suit a candidate on so many training rows."""
        batch_size = self.batch_size or _batch_size_for(rows)
        needed = min(MAX_EPOCHS, MIN_STEPS // math.ceil(rows / batch_size))
        affordable = min(USUAL_EPOCHS, round(USUAL_EPOCHS * (ROWS_AT_USUAL_EPOCHS / rows) ** 0.5))
        epochs = max(round(candidate.epoch_share * max(needed, affordable)), MIN_EPOCHS)
        # A user who sets the epochs gets them all.
        patience = self.epochs or max(round(PATIENCE * epochs), MIN_PATIENCE)
        return FitArguments(epochs, candidate.batch_factor * batch_size, SCHEDULE, patience)

    def average_for(self, candidate: Candidate, rows: int) -> float | None:
        """The decay of the moving average of a network's weights, if it has one."""
        if self.average or not candidate.average_share:
            return self.average
        epochs, batch_size, *_ = self.default_fit_arguments(candidate, rows)
        steps = (self.epochs or epochs) * math.ceil(rows / (self.batch_size or batch_size))
        span = candidate.average_share * steps
        # Rounded, so that the folds, whose sizes differ a little, have the same.
        return 1 - 2.0 ** -round(math.log2(span)) if span >= 2 else None

    def fit_job(self, *arguments: Any, **keywords: Any) -> FitJob:
        job = super().fit_job(*arguments, **keywords)
        if self.refine:
            self.refine.require_validation(job.validation is not None)
        return replace(job, refinement=self.refine)


def _embedding_bags(candidate: Candidate, encoder: Encoder) -> EmbeddingBag | None:
    if not encoder.bags:
        return None
    slots, counts, gains = zip(*encoder.bags, strict=True)
    affordable = (2 ** max(0, math.floor(math.log2(MAX_BAG_VALUES / count))) for count in counts)
    sizes = tuple(min(candidate.category_embedding_size, size) for size in affordable)
    return EmbeddingBag(slots=slots, counts=counts, sizes=sizes, gains=gains)


def gate_columns(encoder: Encoder, bags: EmbeddingBag | None) -> tuple[int, ...]:
    """The column of each input of the embedding."""
    sources = bags.output_sources(encoder.width) if bags else slice(None)
    return tuple(encoder.feature_columns[sources].tolist())


def _batch_size_for(rows: int) -> int:
    power_of_two: float = 2 ** round(math.log2(rows / BATCHES_PER_EPOCH))
    largest = max(size for first, size in MAX_BATCH_SIZES.items() if rows >= first)
    return int(min(max(power_of_two, MIN_BATCH_SIZE), largest))


def _refuse_unsuited(definition: Definition, target: Target) -> None:
    loss = definition.loss
    if loss.outputs and definition.layers[-1].activation.name not in loss.outputs:
        other_task = "regression" if target.classes else "classification"
        raise ConfigError(
            f"the loss {loss.name} does not suit '{target.name}' ({target.describe()}): choose "
            f"another, train that target on its own, or set {setting('task', other_task)}"
        )
