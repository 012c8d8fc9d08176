"""Everything that makes a model what it is, but for what it has learned."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from nunn.backend import Array, Plan
from nunn.backend.backpropagation import check_tracing
from nunn.data.dataset import Outputs
from nunn.data.labels import Label, read_classes
from nunn.errors import ConfigError
from nunn.formulas import Loss, Optimizer
from nunn.formulas.activations import Linear, Sigmoid, Softmax
from nunn.formulas.kinds import Named
from nunn.formulas.losses import Mse
from nunn.limits import MAX_PARAMETERS
from nunn.models.absent import Absent
from nunn.models.layers import Item, Layer, read_dtype, read_topology, read_weight_range
from nunn.models.nesting import Container, all_items, initialize, stages_of
from nunn.network.chain import Chain, ParameterPlace
from nunn.network.dense import Dense
from nunn.network.row_loss import prediction_stages
from nunn.network.scaling import InputScaling, OutputScaling
from nunn.plugins.registry import resolve
from nunn.settings import Settings, whole_number
from nunn.training.averaging import parameter_rows


class Scalings(Settings):
    """What `standardize` fixed at the first fit. Only linear outputs are scaled."""

    inputs: InputScaling
    outputs: OutputScaling | None


class Safeguards(Settings):
    """The checked arguments that keep training's numbers in a good range, and steady."""

    standardize: bool = False
    clip_norm: float | None = Field(default=None, gt=1e-18, lt=1e18)  # its square fits a float32
    average: float | None = Field(default=None, gt=0, lt=1)  # the decay of a step


@dataclass(frozen=True)
class Definition:
    """A model replaces its definition whole when one of the parts changes."""

    inputs: int
    topology: tuple[Item, ...]
    loss: Loss
    optimizer: Optimizer
    dtype: str
    seed: int
    classes: tuple[Label, ...] | None
    standardize: bool = False
    clip_norm: float | None = None
    scalings: Scalings | None = None
    multilabel: bool | None = None  # whether each output is a yes or no; None until it is known
    signed: bool = False  # whether its one output has learned the labels −1 and +1
    average: float | None = None

    @classmethod
    def read(
        cls,
        topology: Iterable[Any],
        *,
        loss: object,
        optimizer: object,
        dtype: DTypeLike,
        seed: int | None,
        classes: Iterable[Any] | None,
        standardize: bool = False,
        clip_norm: float | None = None,
        multilabel: bool | None = None,
        average: float | None = None,
    ) -> Self:
        """From a user's arguments, which are checked."""
        inputs, items = read_topology(topology)
        output = items[-1]
        assert isinstance(output, Layer)
        if loss is None:
            loss = "cross_entropy" if isinstance(output.activation, Softmax) else "mse"
        safeguards = Safeguards(standardize=standardize, clip_norm=clip_norm, average=average)
        definition = cls(
            inputs=inputs,
            topology=items,
            loss=resolve(Loss, loss),
            optimizer=resolve(Optimizer, optimizer),
            dtype=read_dtype(dtype),
            seed=int.from_bytes(os.urandom(4)) if seed is None else whole_number("seed", seed, 0),
            classes=None if classes is None else read_classes(classes, output.size),
            standardize=safeguards.standardize,
            clip_norm=safeguards.clip_norm,
            multilabel=multilabel,
            average=safeguards.average,
        )
        if (count := definition.chain.parameter_count) > MAX_PARAMETERS:
            raise ConfigError(f"{count:,} parameters are over the limit of {MAX_PARAMETERS:,}")
        _require_distinct_names(definition.plugins())
        return definition

    def __post_init__(self) -> None:
        if not isinstance(self.multilabel, bool | None):
            raise ConfigError(
                f"multilabel must be True, False or None, not {self.multilabel!r:.60}"
            )
        if self.multilabel and not self.has_independent_outputs:
            raise ConfigError("multilabel needs a last layer of two or more sigmoid outputs")
        if self.scalings is None:
            return
        inputs, outputs = self.scalings.inputs, self.scalings.outputs
        outputs_fit = not outputs or (self.is_linear and len(outputs.center) == self.sizes[-1])
        if not (self.standardize and len(inputs.center) == self.inputs and outputs_fit):
            raise ConfigError("its scaling does not fit its layers")
        info = np.finfo(self.dtype)
        for center, scale in (each.vectors() for each in (inputs, outputs) if each):
            if scale.min() < info.tiny or max(scale.max(), np.abs(center).max()) > info.max:
                raise ConfigError(f"its scaling is beyond what {self.dtype} holds")

    def changed(self, **changes: Any) -> Self:
        """A copy with some parts replaced."""
        is_same = all(value is getattr(self, name) for name, value in changes.items())
        return self if is_same else replace(self, **changes)  # a copy traces its stages again

    def arguments(self) -> dict[str, Any]:
        """What `read` was given."""
        return {
            "topology": [self.inputs, *self.topology],
            "loss": self.loss,
            "optimizer": self.optimizer,
            "dtype": self.dtype,
            "seed": self.seed,
            "classes": self.classes,
            "standardize": self.standardize,
            "clip_norm": self.clip_norm,
            "multilabel": self.multilabel,
            "average": self.average,
        }

    def describe_layers(self) -> str:
        """The sizes and activations, in a few words."""
        return f"{self.inputs} inputs, {_in_words(self.topology)}"

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        return tuple(item for item in self.topology if isinstance(item, Layer))

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then each layer's size."""
        return self.inputs, *(layer.size for layer in self.layers)

    @cached_property
    def gives_shares(self) -> bool:
        """Whether the outputs run from 0 to 1."""
        return isinstance(self.layers[-1].activation, Softmax | Sigmoid)

    @property
    def has_independent_outputs(self) -> bool:
        """Whether it ends in several probabilities that need not sum to 1."""
        return isinstance(self.layers[-1].activation, Sigmoid) and self.sizes[-1] > 1

    @property
    def is_linear(self) -> bool:
        """Whether the outputs are the last weighted sums as they are."""
        return isinstance(self.layers[-1].activation, Linear)

    @property
    def lacks_scalings(self) -> bool:
        """Whether `standardize` is still waiting for its first examples."""
        return self.standardize and self.scalings is None

    @property
    def is_classifier(self) -> bool:
        """Whether class labels are accepted as targets."""
        return self.gives_shares or self.classes is not None

    @cached_property
    def outputs(self) -> Outputs:
        """What targets must fit."""
        may_be_multilabel = self.multilabel is None and self.has_independent_outputs
        width = self.sizes[-1]
        if (row_loss := self.loss.row_form()) and row_loss.target_columns(width) != width:
            noun = f"target columns for the loss {self.loss.name}"
            return Outputs(row_loss.target_columns(width), None, False, False, False, noun)
        return Outputs(width, self.classes, self.is_classifier, may_be_multilabel, self.signed)

    def plugins(self) -> list[Named]:
        """Its formulas and stages, which are known by name."""
        items = all_items(self.topology)
        in_layers = [item.activation if isinstance(item, Layer) else item for item in items]
        return [*in_layers, self.loss, self.optimizer]

    def require_loss(self) -> None:
        """Raise an error if the model was opened without the plugin of its loss."""
        if self.loss.is_placeholder:
            cast(Absent, self.loss).refuse()

    def require_training(self) -> None:
        """Raise an error if it was opened without the plugin of its loss or its optimizer."""
        self.require_loss()
        if self.optimizer.is_placeholder:
            cast(Absent, self.optimizer).refuse()

    @cached_property
    def chain(self) -> Chain:
        """Its stages."""
        stages = [*stages_of(self.topology, self.seed), *prediction_stages(self.loss)]
        if self.scalings:
            stages.insert(0, self.scalings.inputs)
        if self.scalings and self.scalings.outputs:
            stages.append(self.scalings.outputs)
        return Chain(self.inputs, tuple(stages))

    def places_by_item(self) -> list[list[ParameterPlace]]:
        """For each item of the topology, where its parameters lie."""
        by_stage = zip(self.chain.stages, self.chain.places, strict=True)
        return [own for stage, own in by_stage if isinstance(stage, Dense) or not stage.is_implied]

    def plan(self) -> Plan:
        """What a backend compiles. Without its loss, a network still predicts."""
        loss = Mse() if self.loss.is_placeholder else self.loss
        settings = self.dtype, self.clip_norm, self.average
        plan = Plan.of(self.inputs, self.chain.stages, loss, self.optimizer, *settings)
        check_tracing(plan)
        return plan

    @property
    def state_shape(self) -> tuple[int, int]:
        """A row of parameters, then a row for each of the optimizer's moments.

        With `average`, the first row is that average, and a last one has the weights in training.
        """
        return 1 + len(self.optimizer.state) + bool(self.average), self.chain.parameter_count

    def first_state(self, parameters: Array) -> Array:
        """The state with these parameters, before the optimizer's first step."""
        state = np.zeros(self.state_shape, self.dtype)
        state[parameter_rows(self.average)] = parameters
        return state

    def first_parameters(self, weight_range: object) -> Array:
        """A row of parameters, drawn from the seed. `weight_range` overrides each layer's way."""
        row = np.zeros(self.chain.parameter_count, self.dtype)
        parameters = [place.view(row) for place in self.chain.all_places()]
        random = np.random.default_rng([self.seed, 0])
        initialize(self.topology, self.inputs, parameters, random, read_weight_range(weight_range))
        if not np.isfinite(row).all():
            raise ConfigError("a stage's `initialize` must give finite parameters")
        return row


def _in_words(topology: Iterable[Item]) -> str:
    def words(item: Item) -> str:
        if isinstance(item, Layer):
            return f"{item.size} {item.activation.name}"
        return (
            f"{item.name} ({_in_words(item.layers)})" if isinstance(item, Container) else item.name
        )

    return ", ".join(map(words, topology))


def _require_distinct_names(plugins: Iterable[Named]) -> None:
    """A model file has one owner for each name."""
    classes: dict[tuple[str, str], type] = {}
    for each in plugins:
        if classes.setdefault((each.kind, each.name), type(each)) is not type(each):
            raise ConfigError(
                f"the network has two different classes for the {each.kind} '{each.name}': use one"
            )
