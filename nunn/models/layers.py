"""A network's topology as a user gives it, and the stages that it stands for."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, field_validator

from nunn.backend import Array
from nunn.backend.interface import DTYPES
from nunn.errors import ConfigError
from nunn.formulas import Activation, Initializer
from nunn.formulas.activations import Softmax
from nunn.limits import MAX_LAYER_SIZE, MAX_LAYERS
from nunn.network.chain import layer_stages
from nunn.network.dropout import Dropout
from nunn.network.stage import Stage, own_stage
from nunn.plugins.registry import resolve
from nunn.settings import Settings, whole_number

DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class Layer(Settings):
    """`size` neurons with an activation: a name, a mapping of name and settings, or an object.

    In each training step, a share `dropout` of their outputs is zeroed. `initializer` draws
    the first weights, in place of the one that the activation names.
    """

    size: int = Field(ge=1, le=MAX_LAYER_SIZE)
    activation: Activation
    dropout: DropoutRate = 0.0
    initializer: Initializer | None = None

    def __init__(self, size: int | None = None, activation: Any = "sigmoid", **others: Any) -> None:
        super().__init__(size=size, activation=activation, **others)

    @field_validator("activation", mode="before")
    @classmethod
    def _resolve(cls, choice: object) -> Activation:
        return resolve(Activation, choice)

    @field_validator("initializer", mode="before")
    @classmethod
    def _resolve_initializer(cls, choice: object) -> Initializer | None:
        return None if choice is None else resolve(Initializer, choice)

    def first_weights(self, inputs: int, random: "np.random.Generator") -> Array:
        """[size, inputs]."""
        initializer = self.initializer or resolve(Initializer, self.activation.initialization)
        weights = np.asarray(initializer.weights(inputs, self.size, random), float)
        if weights.shape != (self.size, inputs) or not np.isfinite(weights).all():
            raise ConfigError(
                f"the initializer {initializer.name} must give finite weights of the shape "
                f"(outputs, inputs), here {self.size, inputs}, and gave {weights.shape}"
            )
        return weights


def stages_of(topology: Sequence[Layer | Stage], seed: int) -> list[Stage]:
    """The stages of each layer. Any other item is a stage already."""
    stages: list[Stage] = []
    for number, item in enumerate(topology):
        if isinstance(item, Stage):
            stages.append(item)
            continue
        stages += layer_stages(item.size, item.activation)
        if item.dropout:
            [key] = np.random.SeedSequence(seed, spawn_key=[number]).generate_state(1)
            stages.append(Dropout(rate=item.dropout, key=int(key)))
    return stages


def read_topology(topology: Iterable[Any]) -> tuple[int, tuple[Layer | Stage, ...]]:
    """The input size and the rest of a list such as `[784, Layer(300, "relu"), 10]`."""
    given = list(topology) if isinstance(topology, Iterable) else []
    if not 2 <= len(given) <= MAX_LAYERS + 1:
        raise ConfigError(
            f"give the input size and then 1 to {MAX_LAYERS} layers, as in [2, Layer(4, 'tanh'), 1]"
        )
    inputs = whole_number("the input size", given[0], 1, MAX_LAYER_SIZE)
    items = tuple(item if isinstance(item, Layer | Stage) else Layer(item) for item in given[1:])
    for item in items:
        if isinstance(item, Stage) and own_stage(getattr(item, "name", "")) is not type(item):
            raise ConfigError(f"the stage {type(item).__name__} needs a `name` of its own")
    if isinstance(items[-1], Stage):
        raise ConfigError("a topology ends with a layer, whose outputs the loss reads")
    *hidden, output = (item for item in items if isinstance(item, Layer))
    if any(isinstance(layer.activation, Softmax) for layer in hidden):
        raise ConfigError("softmax is for the output layer only: use relu or tanh before it")
    if isinstance(output.activation, Softmax) and output.size == 1:
        raise ConfigError("softmax of one output is always 1: use sigmoid, or two outputs")
    if output.dropout:
        raise ConfigError("dropout is for hidden layers: take it off the output layer")
    return inputs, items


def read_weight_range(weight_range: Any) -> tuple[float, float] | None:
    """The bounds of the first weights, or None to leave them to each activation."""
    if weight_range is None:
        return None
    try:
        low, high = map(float, weight_range)
    except (TypeError, ValueError):
        low = high = np.nan
    if not -1e30 < low <= high < 1e30:
        raise ConfigError(f"weight_range must be (low, high), not {weight_range!r:.60}")
    return low, high


def read_dtype(dtype: DTypeLike) -> str:
    """The name of a supported dtype."""
    for name in DTYPES:
        is_named = isinstance(dtype, str) and dtype == name
        if is_named or dtype is np.dtype(name).type or dtype is np.dtype(name):
            return name
    raise ConfigError(f"dtype must be 'float32' or 'float64', not {dtype!r:.60}")
