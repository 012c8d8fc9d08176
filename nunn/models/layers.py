"""A network's topology as a user gives it."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, field_validator

from nunn.backend import Array
from nunn.backend.interface import DTYPES
from nunn.errors import ConfigError
from nunn.formulas import Activation, Initializer
from nunn.formulas.activations import Softmax
from nunn.formulas.kinds import Named
from nunn.limits import MAX_LAYER_SIZE, MAX_LAYERS
from nunn.network.stage import Stage
from nunn.plugins.registry import resolve
from nunn.settings import Settings, name_and_options, whole_number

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


Item = Layer | Stage
"""What a topology lists after its input size."""


def read_item(given: Any) -> Item:
    """From an object, a bare size, a stage's name, or a mapping as a config file has it."""
    if isinstance(given, Layer):
        return given
    if isinstance(given, Mapping):
        settings = dict(given)
        if "stage" not in settings:
            return Layer(**settings)
        name, listed = name_and_options(settings.pop("stage"))
        return resolve(Stage, {**listed, **settings, "name": name})
    if isinstance(given, Stage | type):
        kind = given if isinstance(given, type) else type(given)
        if getattr(kind, "is_implied", False) or "name" not in vars(kind):
            raise ConfigError(f"the stage {kind.__name__} needs a `name` of its own")
        return resolve(Stage, given)
    is_name = isinstance(given, str) and not given.strip().isdigit()
    return resolve(Stage, given) if is_name else Layer(given)


def describe(named: Named) -> dict[str, Any]:
    """The name and settings of a formula or a stage."""
    return {"name": named.name, **named.model_dump(mode="json")}


def describe_item(item: Item) -> dict[str, Any]:
    """In what JSON can hold, and without the way that its first weights were drawn."""
    if isinstance(item, Stage):
        return {"stage": describe(item)}
    layer = {"size": item.size, "activation": describe(item.activation)}
    return layer | ({"dropout": item.dropout} if item.dropout else {})


def require_hidden(items: Iterable[Item]) -> None:
    """Raise an error if one of them can only end a network."""
    if any(isinstance(each, Layer) and isinstance(each.activation, Softmax) for each in items):
        raise ConfigError("softmax is for the output layer only: use relu or tanh before it")


def read_topology(topology: Iterable[Any]) -> tuple[int, tuple[Item, ...]]:
    """The input size and the rest of a list such as `[784, Layer(300, "relu"), 10]`."""
    given = list(topology) if isinstance(topology, Iterable) else []
    if not 2 <= len(given) <= MAX_LAYERS + 1:
        raise ConfigError(
            f"give the input size and then 1 to {MAX_LAYERS} layers, as in [2, Layer(4, 'tanh'), 1]"
        )
    inputs = whole_number("the input size", given[0], 1, MAX_LAYER_SIZE)
    *hidden, output = items = tuple(map(read_item, given[1:]))
    if isinstance(output, Stage):
        raise ConfigError("a topology ends with a layer, whose outputs the loss reads")
    require_hidden(hidden)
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
