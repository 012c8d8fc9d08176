"""A model at one moment. Files, pickles, checkpoints, conversions and exports see only this."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formulas import Loss, Optimizer
from nunn.models.definition import Definition
from nunn.models.nesting import Container
from nunn.network.network import Network
from nunn.network.scaling import Scaling
from nunn.network.stage import Stage
from nunn.training.averaging import parameter_rows

Document = dict[str, Any]  # of what JSON can hold


@dataclass(frozen=True, eq=False)
class Snapshot:
    """It shares no array with the model, which may go on training."""

    definition: Definition
    state: Array  # a row of parameters, then a row for each of the optimizer's moments
    epochs: int = 0
    steps: int = 0
    notes: Document = field(default_factory=dict)
    kind: str = ""  # the name of the model's class
    options: Document = field(default_factory=dict)  # what only that kind of model has

    def network(self) -> Network:
        """The stages and their parameters."""
        chain = self.definition.chain
        return Network(chain.inputs, chain.stages, self.state[0])

    def with_optimizer(self, optimizer: Optimizer) -> "Snapshot":
        """The same parameters, with the moments and the step count at zero."""
        definition = self.definition.changed(optimizer=optimizer)
        state = definition.first_state(self.state[0])
        return replace(self, definition=definition, state=state, steps=0)

    def with_loss(self, loss: Loss) -> "Snapshot":
        """The same state, for more training toward another loss."""
        return replace(self, definition=self.definition.changed(loss=loss))

    def moved_toward(self, other: "Snapshot", share: float) -> "Snapshot":
        """With the parameters (1 − share)·own + share·other's, and its own moments."""
        definition = _definition_for_copy(self.definition, other.definition, share)
        if share == 0:
            return self
        mixed = (1 - share) * self.state[0].astype(float) + share * other.state[0].astype(float)
        if np.abs(mixed).max() > np.finfo(self.state.dtype).max:
            raise ConfigError(f"the other network's weights are too large for {self.state.dtype}")
        state = self.state.copy()
        state[parameter_rows(definition.average)] = mixed
        return replace(self, definition=definition, state=state)


def _shape(stages: Iterable[Stage]) -> list[object]:
    """What must be equal for two models' weights to mean the same. Dropout may differ."""
    return [
        (stage.name, stage.model_dump(exclude={"layers"}), _shape(stage.stages))
        if isinstance(stage, Container)
        else stage
        for stage in stages
        if not (stage.is_random or isinstance(stage, Scaling))
    ]


def _definition_for_copy(own: Definition, other: Definition, share: float) -> Definition:
    """Weights are of no use without the labels and the scaling that they were learned with."""
    if own.inputs != other.inputs or _shape(own.chain.stages) != _shape(other.chain.stages):
        raise ConfigError(
            f"copy_from needs the same sizes and activations, but this network has "
            f"{own.describe_layers()}, and the other {other.describe_layers()}"
        )
    if own.classes and other.classes and own.classes != other.classes:
        raise ConfigError("copy_from needs the same classes, in the same order")
    if own.standardize != other.standardize:
        raise ConfigError("copy_from needs `standardize` on both networks, or on neither")
    if own.scalings and own.scalings != other.scalings and share < 1:
        raise ConfigError(
            "the two networks were standardized on different data, or one not yet, so their "
            "weights cannot be mixed: copy with share=1 first"
        )
    return own.changed(
        classes=own.classes or other.classes,
        multilabel=other.multilabel if own.multilabel is None else own.multilabel,
        scalings=other.scalings,
    )
