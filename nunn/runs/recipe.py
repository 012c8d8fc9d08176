"""The choices that a user may make about a training run. What is None is left to the data."""

from typing import Any

import numpy as np
from pydantic import Field, field_validator

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formulas import Activation, Loss, Optimizer
from nunn.models.definition import Definition, Safeguards
from nunn.models.layers import DropoutRate, Layer
from nunn.plugins.registry import resolve
from nunn.settings import Settings
from nunn.training.numerical import GradientMethod
from nunn.training.schedules import resolve_schedule


class LayerChoice(Settings):
    """A layer. The output layer may leave its size to the data."""

    size: int | None = Field(default=None, ge=1)
    activation: Any
    dropout: DropoutRate = 0.0

    @field_validator("activation")
    @classmethod
    def _check(cls, choice: object) -> object:
        resolve(Activation, choice)
        return choice


class Recipe(Safeguards):
    """Names and their settings are checked here, before any data is read."""

    backend: Any = None
    dtype: str = "float32"
    seed: int = Field(default=0, ge=0)
    layers: list[LayerChoice] | None = Field(default=None, min_length=1)
    weight_range: tuple[float, float] | None = None
    loss: Any = None
    optimizer: Any = None
    gradient: Any = "backprop"
    schedule: Any = None
    epochs: int | None = Field(default=None, ge=1)
    batch_size: int | None = Field(default=None, ge=1)
    shuffle: bool = True
    patience: int | None = Field(default=None, ge=1)
    target_loss: float | None = None

    @field_validator("layers", mode="before")
    @classmethod
    def _take_layers(cls, layers: object) -> object:
        """A program may give `Layer`s, where a config file has tables."""
        if not isinstance(layers, list | tuple):
            return layers
        return [dict(layer) if isinstance(layer, Layer) else layer for layer in layers]

    @field_validator("loss", "optimizer", "gradient", "schedule")
    @classmethod
    def _check(cls, choice: object, info: Any) -> object:
        if choice is not None:
            match info.field_name:
                case "loss":
                    resolve(Loss, choice)
                case "optimizer":
                    resolve(Optimizer, choice)
                case "gradient":
                    GradientMethod.of(choice)
                case _:
                    resolve_schedule(choice)
        return choice

    def definition(
        self, inputs: int, layers: list[Layer], optimizer: object, classes: list[Any] | None
    ) -> Definition:
        """A network for some data. `layers` and `optimizer` are the defaults for that data."""
        layers = self._chosen_layers(outputs=layers[-1].size) or layers
        gives_shares = classes and layers[-1].activation.name in ("softmax", "sigmoid")
        return Definition.read(
            [inputs, *layers],
            loss=self.loss or ("cross_entropy" if gives_shares else "mse"),
            optimizer=self.optimizer or optimizer,
            dtype=self.dtype,
            seed=self.seed,
            classes=classes,
            standardize=self.standardize,
            clip_norm=self.clip_norm,
        )

    def arguments(self, definition: Definition) -> dict[str, Any]:
        """All those of `MlpMatrixNN`."""
        own = {key: getattr(self, key) for key in ("backend", "weight_range", "gradient")}
        return definition.arguments() | own

    def _chosen_layers(self, outputs: int) -> list[Layer] | None:
        if self.layers is None:
            return None
        *hidden, last = self.layers
        if any(layer.size is None for layer in hidden):
            raise ConfigError("layers: each layer but the last needs a size")
        if last.size not in (None, outputs):
            raise ConfigError(
                f"layers: the last one has size {last.size}, but the data needs {outputs} "
                "outputs: end with the output layer, and leave its size out"
            )
        return [
            Layer(layer.size or outputs, layer.activation, dropout=layer.dropout)
            for layer in self.layers
        ]


def hold_out(rows: int, share: float, seed: int) -> tuple[Array, Array]:
    """Random row numbers to train on, and the others: at least one of each."""
    order = np.random.default_rng(seed).permutation(rows)
    count = min(max(1, round(share * rows)), rows - 1)
    held, kept = np.split(order, [count])
    return np.sort(kept), np.sort(held)
