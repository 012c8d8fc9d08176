"""A network's shape and dtype, and its first weights."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, field_validator

from nunn.backend.plan import Weights
from nunn.errors import ConfigError
from nunn.formulas import Activation
from nunn.formulas.activations import Softmax
from nunn.limits import MAX_LAYER_SIZE, MAX_LAYERS, MAX_PARAMETERS
from nunn.plugins.registry import resolve
from nunn.settings import Settings, whole_number


class Layer(Settings):
    """`size` neurons with an activation: a name, a mapping of name and settings, or an object."""

    size: int = Field(ge=1, le=MAX_LAYER_SIZE)
    activation: Activation

    def __init__(self, size: int | None = None, activation: Any = "sigmoid", **others: Any) -> None:
        super().__init__(size=size, activation=activation, **others)

    @field_validator("activation", mode="before")
    @classmethod
    def _resolve(cls, choice: object) -> Activation:
        return resolve(Activation, choice)


def read_topology(topology: Iterable[Any]) -> tuple[int, tuple[Layer, ...]]:
    """The input size and the layers of a list such as `[784, Layer(300, "relu"), 10]`."""
    items = list(topology) if isinstance(topology, Iterable) else []
    if not 2 <= len(items) <= MAX_LAYERS + 1:
        raise ConfigError(
            f"give the input size and then 1 to {MAX_LAYERS} layers, as in [2, Layer(4, 'tanh'), 1]"
        )
    inputs = whole_number("the input size", items[0], 1, MAX_LAYER_SIZE)
    layers = tuple(item if isinstance(item, Layer) else Layer(item) for item in items[1:])
    if any(isinstance(layer.activation, Softmax) for layer in layers[:-1]):
        raise ConfigError("softmax is for the output layer only: use relu or tanh before it")
    if isinstance(layers[-1].activation, Softmax) and layers[-1].size == 1:
        raise ConfigError("softmax of one output is always 1: use sigmoid, or two outputs")
    fans_in = [inputs, *(layer.size for layer in layers[:-1])]
    count = sum((fan_in + 1) * layer.size for fan_in, layer in zip(fans_in, layers, strict=True))
    if count > MAX_PARAMETERS:
        raise ConfigError(f"{count:,} parameters are over the limit of {MAX_PARAMETERS:,}")
    return inputs, layers


def draw_weights(
    weights: Weights, layers: Sequence[Layer], seed: int, weight_range: tuple[float, float] | None
) -> None:
    """Fill zeroed weights: He or Glorot by activation, or all uniform in `weight_range`."""
    random, weight_range = np.random.default_rng([seed, 0]), _read_range(weight_range)
    for (matrix, bias), layer in zip(weights, layers, strict=True):
        outputs, inputs = matrix.shape
        fan = inputs if layer.activation.initialization == "he" else inputs + outputs
        bound = (6 / fan) ** 0.5
        low, high = weight_range or (-bound, bound)
        matrix[...] = random.uniform(low, high, matrix.shape)
        if weight_range:
            bias[...] = random.uniform(low, high, outputs)


def _read_range(weight_range: Any) -> tuple[float, float] | None:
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
    for name in ("float32", "float64"):
        if dtype in (name, np.dtype(name).type) or dtype is np.dtype(name):
            return name
    raise ConfigError(f"dtype must be 'float32' or 'float64', not {dtype!r:.60}")
