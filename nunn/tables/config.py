"""The config for tables: which networks to try, and how each is built and trained."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from nunn.errors import ConfigError
from nunn.formulas import Optimizer
from nunn.formulas.activations import Exp, Relu, Sigmoid, Softmax
from nunn.formulas.loss_needs import target_units
from nunn.formulas.optimizers import Adam
from nunn.models.definition import Definition
from nunn.models.layers import Layer
from nunn.network.embedding import Embedding
from nunn.plugins.registry import resolve
from nunn.remedies import setting
from nunn.runs.config import RunConfig
from nunn.runs.job import FitArguments
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.scaling import is_wide
from nunn.tables.columns.schema import Schema
from nunn.tables.columns.targets import Target
from nunn.tables.ensemble.portfolio import MAX_EFFORT, SURROGATE, Candidate, portfolio
from nunn.tables.io.table import CellOptions, Table
from nunn.training.refining import RefineSettings

SCHEDULE = {"name": "cosine", "warmup": 0.05}
EPOCHS, MIN_STEPS, MAX_ROWS_SEEN = 64, 4000, 4_000_000
MIN_EPOCHS = 3
PATIENCE = 0.35  # as a share of the epochs. With less, a network misses the cosine's late gains.
MIN_PATIENCE = 4
LARGE_TABLE = 20_000  # rows, from which batches are larger
MAX_RANK_VALUES = 384  # of all the numbers' embeddings together
FOLDS = 5
GATE_GAIN = 4.0  # so that gates learn faster than weights


class TableConfig(RunConfig, CellOptions):
    """`task` is one for all targets, or one for each. `columns` overrides their kinds. `group` and
    `time` name the columns that say how rows are related."""

    task: str | dict[str, str] | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    group: str | None = Field(default=None, min_length=1)
    time: str | None = Field(default=None, min_length=1)
    effort: int | None = Field(default=None, ge=0, le=MAX_EFFORT)
    folds: int | None = Field(default=None, ge=1, le=100)
    refine: RefineSettings | None = None
    max_parameters: int | None = Field(default=None, ge=1)
    n_jobs: int = -1

    @field_validator("refine", mode="before")
    @classmethod
    def _take_refinement(cls, choice: object) -> RefineSettings | None:
        return RefineSettings.of(choice)

    @field_validator("n_jobs")
    @classmethod
    def _check_workers(cls, n_jobs: int) -> int:
        if n_jobs == 0:
            raise ValueError("give a number of workers, or -1 for one a core")
        return n_jobs

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.max_parameters and (self.layers or self.refine):
            raise ValueError(
                "max_parameters chooses the network: leave it out, or set no layers, sizes, "
                "activation or refine"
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
        """Rounding to float32 would make small steps in a refined model's curves."""
        return "float64" if self.refine and "dtype" not in self.model_fields_set else self.dtype

    def candidates(
        self, schema: Schema, rows: int, targets: int, *, can_compare: bool
    ) -> list[Candidate]:
        """For networks that so many targets share. A user's own settings go into the quick one."""
        if self.refine:
            return [SURROGATE]
        usual = portfolio(self._effort() if can_compare else 0, is_wide=is_wide(schema.columns))
        return [candidate.for_rows(rows).shared_by(targets) for candidate in usual]

    def _effort(self) -> int:
        if self.describes_network:
            return 0
        if self.effort is not None:
            return self.effort
        training = self.epochs, self.batch_size, self.schedule, self.patience, self.target_loss
        describes_training = any(setting is not None for setting in training)
        return 0 if describes_training or self.gradient != "backprop" else 1

    def definition_for(
        self, candidate: Candidate, encoder: Encoder, targets: Sequence[Target]
    ) -> Definition:
        """The network of each fold, but for its seed. Several targets are all values."""
        classes = targets[0].classes
        outputs = sum(target.width for target in targets)
        hidden = candidate.layers()
        layers = [*hidden, Layer(outputs, "softmax") if classes else self.value_layer(outputs)]
        numbers = list(range(outputs)) if classes else None
        definition = self.definition(encoder.width, layers, candidate.optimizer(), numbers)
        if not self.layers:
            _refuse_unsuited(definition, targets[0])
        if not classes:
            definition = self.for_raw_values(definition, targets[0].size)
            definition = definition.changed(loss=targets[0].network_loss(definition.loss))
        last = definition.layers[-1].activation
        is_centred = not classes and target_units(definition.loss) == "standardized"
        if is_centred and isinstance(last, Exp | Relu | Sigmoid | Softmax):
            raise ConfigError(
                f"layers: {last.name} is never negative, but a value is learned as its distance "
                "from the mean: end with a linear layer"
            )
        topology = definition.topology
        if candidate.is_gated or encoder.ramps or encoder.levels:
            topology = self._embedding(candidate, encoder), *topology
        # The encoding has scaled the inputs already, and a level's number must stay as it is.
        definition = definition.changed(topology=topology, standardize=False)
        self.check_refinement(definition)
        return definition

    def check_refinement(self, definition: Definition) -> None:
        """So that one that cannot run is refused before the epochs."""
        if self.refine:
            self.refine.solver(definition.loss, definition.chain.parameter_count)

    def _embedding(self, candidate: Candidate, encoder: Encoder) -> Embedding:
        affordable = MAX_RANK_VALUES // max(1, len(encoder.ramps))
        # A step of Adam grows with the gain, but a step of plain descent with its square.
        is_adam = isinstance(resolve(Optimizer, self.optimizer or candidate.optimizer()), Adam)
        return Embedding(
            columns=encoder.feature_columns.tolist(),
            ramps=encoder.ramps,
            levels=encoder.levels,
            rank_size=min(candidate.rank_size, affordable),
            level_size=candidate.level_size,
            gate_gain=GATE_GAIN if is_adam else 1,
        )

    def fit_arguments_for(
        self, candidate: Candidate, rows: int, *, validates: bool
    ) -> FitArguments:
        """The batch size and the epochs are scaled to the rows."""
        if self.refine:
            self.refine.require_validation(validates)
        largest_batch = 128 if rows < LARGE_TABLE else 256
        scaled_batch = int(np.clip(2 ** np.round(np.log2(rows / 32)), 8, largest_batch))
        batch_size = self.batch_size or scaled_batch
        enough = min(4 * EPOCHS, MIN_STEPS // math.ceil(rows / batch_size))
        affordable = min(EPOCHS, MAX_ROWS_SEEN // rows)
        epochs = max(round(candidate.length * max(enough, affordable)), MIN_EPOCHS)
        # A user who sets the epochs gets them all.
        patience = self.patience or self.epochs or max(round(PATIENCE * epochs), MIN_PATIENCE)
        return FitArguments(
            epochs=self.epochs or epochs,
            batch_size=batch_size,
            shuffle=self.shuffle,
            schedule=self.schedule or SCHEDULE,
            patience=patience if validates else None,
            target_loss=self.target_loss,
        )


def _refuse_unsuited(definition: Definition, target: Target) -> None:
    loss = definition.loss
    if loss.outputs and definition.layers[-1].activation.name not in loss.outputs:
        other_task = "regression" if target.classes else "classification"
        raise ConfigError(
            f"the loss {loss.name} does not suit '{target.name}' ({target.describe()}): choose "
            f"another, train that target on its own, or set {setting('task', other_task)}"
        )
