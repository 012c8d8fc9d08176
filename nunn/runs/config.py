"""The choices that a user may make about a training run. What is None is left to the data."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar, cast

import numpy as np
from pydantic import Field, field_serializer, field_validator

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.errors import ConfigError
from nunn.formulas import Activation, Initializer, Loss, Optimizer, Schedule
from nunn.formulas.activations import Gain
from nunn.formulas.loss_needs import regression_output, target_units
from nunn.formulas.tracing import refuse_row_loss
from nunn.models.definition import Definition, Safeguards
from nunn.models.layers import DropoutRate, Layer, describe_item, read_item
from nunn.models.matrix import MlpMatrixNN
from nunn.network.stage import Stage
from nunn.plugins.registry import resolve
from nunn.plugins.selection import BackendChoice
from nunn.runs.job import FitArguments, FitJob, Labels, SplitMaker
from nunn.runs.warm_start import KEPT_SETTINGS, KeptSettings
from nunn.settings import Settings, suggest
from nunn.training.numerical import GradientMethod

Trained = TypeVar("Trained", bound=MlpMatrixNN)

RAW_EPSILON = 1e-15  # of Adam

# The settings that a trained model has fixed.
FIXED_KEYS = {"layers", "weight_range", "loss", "gradient", "dtype", *Safeguards.model_fields}


def _label_key(label: object) -> str:
    """1 and 1.0 are one label, and so are True and a config file's true."""
    text = str(label).removesuffix(".0")
    return text.capitalize() if text.lower() in ("true", "false") else text


def _as_weight(label: object, weight: Any) -> float:
    with suppress(TypeError, ValueError):
        if 1e-9 <= float(weight) <= 1e9:
            return float(weight)
    raise ValueError(f"'{label}' needs a number greater than 0, such as 2.5, not {weight!r:.60}")


class LayerChoice(Settings):
    """A layer. The output layer may leave its size to the data."""

    size: int | None = Field(default=None, ge=1)
    activation: Any
    dropout: DropoutRate = 0.0
    initializer: Any = None

    @field_validator("activation")
    @classmethod
    def _check(cls, choice: object) -> object:
        resolve(Activation, choice)
        return choice

    @field_validator("initializer")
    @classmethod
    def _check_initializer(cls, choice: object) -> object:
        if choice is not None:
            resolve(Initializer, choice)
        return choice


def _layer_choice(number: int, given: object) -> LayerChoice | Stage:
    """A program may give objects, where a config file has tables."""
    try:
        if isinstance(given, Stage) or (isinstance(given, Mapping) and "stage" in given):
            return cast(Stage, read_item(given))
        if isinstance(given, Layer | LayerChoice | Mapping):
            return LayerChoice(**dict(given))
    except ConfigError as error:
        raise ValueError(f"in number {number + 1}, {error}") from None
    raise ValueError(
        f"each is a layer, such as {{size = 8, activation = 'relu'}}, or a stage, such as "
        f"{{stage = 'layer_norm'}}, not {given!r:.60}"
    )


class RunConfig(Safeguards):
    """Names and their settings are checked here, before any data is read."""

    backend: Any = None
    dtype: str = "float32"
    seed: int = Field(default=0, ge=0)
    layers: list[Any] | None = Field(default=None, min_length=1)  # each a LayerChoice or a Stage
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
    class_weight: Any = None  # "balanced", or a weight by the text of each label

    @field_validator("class_weight")
    @classmethod
    def _take_weights(cls, choice: object) -> object:
        """A config file and a flag can only give a label as text."""
        if isinstance(choice, dict):
            return {_label_key(label): _as_weight(label, each) for label, each in choice.items()}
        if choice is None or (isinstance(choice, str) and choice == "balanced"):
            return choice
        raise ValueError(f"give 'balanced', or a weight for each label, not {choice!r:.60}")

    @field_validator("layers")
    @classmethod
    def _take_layers(cls, layers: list[Any] | None) -> list[LayerChoice | Stage] | None:
        if layers is None:
            return None
        choices = [_layer_choice(number, each) for number, each in enumerate(layers)]
        if isinstance(choices[-1], Stage):
            raise ValueError("the last one is the output layer, and cannot be a stage")
        return choices

    @field_serializer("layers")
    def _describe_layers(self, layers: list[Any] | None) -> list[Any] | None:
        return layers and [describe_item(x) if isinstance(x, Stage) else x for x in layers]

    @field_validator("loss", "optimizer", "gradient", "schedule")
    @classmethod
    def _check(cls, choice: object, info: Any) -> object:
        if choice is not None:
            match info.field_name:
                case "loss":
                    refuse_row_loss(resolve(Loss, choice), "a table or an image model")
                case "optimizer":
                    resolve(Optimizer, choice)
                case "gradient":
                    GradientMethod.of(choice)
                case _:
                    resolve(Schedule, choice)
        return choice

    @property
    def network_dtype(self) -> str:
        """The dtype of the networks."""
        return self.dtype

    @property
    def regression_loss(self) -> Loss:
        """The loss for regression: the user's, or else squared error."""
        return resolve(Loss, self.loss or "mse")

    def regression_layer(self, size: int) -> Layer:
        """The last layer for regression targets."""
        return Layer(size, regression_output(self.regression_loss))

    def definition(
        self,
        inputs: int,
        layers: Sequence[Layer | Stage],
        optimizer: object,
        classes: list[Any] | None,
    ) -> Definition:
        """A network for some data. `layers` and `optimizer` are the defaults for that data."""
        layers = self._chosen_layers(outputs=cast(Layer, layers[-1]).size) or layers
        gives_shares = classes and cast(Layer, layers[-1]).activation.name in ("softmax", "sigmoid")
        return Definition.read(
            [inputs, *layers],
            loss=self.loss or ("cross_entropy" if gives_shares else "mse"),
            optimizer=self.optimizer or optimizer,
            dtype=self.network_dtype,
            seed=self.seed,
            classes=classes,
            standardize=self.standardize,
            clip_norm=self.clip_norm,
            average=self.average,
        )

    def for_unscaled_targets(self, definition: Definition, size: float) -> Definition:
        """The definition, adapted if its loss needs unscaled targets of about `size`.

        A fixed gain saves the weights from growing to that size, and Adam's epsilon is lowered,
        since the gradients may be of any size too.
        """
        if target_units(definition.loss) != "raw":
            return definition
        *earlier, last = definition.topology
        if isinstance(last, Layer) and definition.is_linear and not definition.loss.outputs:
            last = last.model_copy(update={"activation": Gain(factor=size)})
        optimizer = definition.optimizer
        if not self.optimizer:
            optimizer = optimizer.model_copy(update={"epsilon": RAW_EPSILON})
        return definition.changed(topology=(*earlier, last), optimizer=optimizer)

    def arguments(self, definition: Definition, **changes: Any) -> dict[str, Any]:
        """The keyword arguments of `MlpMatrixNN`."""
        own = {key: getattr(self, key) for key in ("backend", "weight_range", "gradient")}
        return definition.arguments() | own | changes

    def fit_job(
        self,
        name: str,
        labels: Labels,
        net: MlpMatrixNN,
        defaults: FitArguments,
        training: SplitMaker,
        validation: SplitMaker | None,
    ) -> FitJob:
        """A job that fits `net`, with the user's settings in place of `defaults`."""
        arguments = FitArguments(
            epochs=self.epochs or defaults.epochs,
            batch_size=self.batch_size or defaults.batch_size,
            schedule=self.schedule or defaults.schedule,
            patience=(self.patience or defaults.patience) if validation else None,
            shuffle=self.shuffle,
            target_loss=self.target_loss,
        )
        return FitJob(name, labels, net, arguments, training, validation)

    def refuse(self, keys: set[str], kind: str) -> None:
        """Raise an error if one of `keys` is set, since it would have no effect."""
        given = {key for key in keys & self.model_fields_set if getattr(self, key) is not None}
        if given:
            raise ConfigError(f"'{min(given)}' does not apply to {kind}: leave it out")

    def for_warm_start(self, past: KeptSettings) -> Self:
        """A copy in which settings that are unset come from a model's earlier training."""
        own = {key: getattr(self, key) for key in self.model_fields_set}
        unset = [key for key in KEPT_SETTINGS if getattr(self, key, True) is None]
        if "refine" in own:  # False says to go on without it
            unset = [key for key in unset if key != "refine"]
        kept = {key: past.settings[key] for key in unset if key in past.settings}
        return type(self)(**own | kept) if kept else self

    def check_class_weight(self, labels: Collection[Label]) -> None:
        """Raise an error if `class_weight` names a class that is not among `labels`."""
        if self.class_weight and not labels:
            raise ConfigError("class_weight needs a classification target: leave it out")
        known = set(map(_label_key, labels))
        for label in self.class_weight if isinstance(self.class_weight, dict) else ():
            if label not in known:
                raise ConfigError(
                    f"class_weight: there is no class '{label}'. {suggest(label, known):.400}"
                )

    def row_weights(self, classes: Sequence[Label], numbers: Array) -> Array | None:
        """The weight of each row from `class_weight`, [rows], given its class number."""
        if not self.class_weight:
            return None
        if self.class_weight == "balanced":
            return np.asarray(1 / np.bincount(numbers)[numbers])
        by_class = [self.class_weight.get(_label_key(label), 1.0) for label in classes]
        return np.asarray(np.array(by_class)[numbers])

    def warm_start_schedule(self, peak: float) -> Any:
        """The default schedule of a warm start, which rises to `peak` times the learning rate.

        At the full rate, a new optimizer's first steps would undo what the network has learned.
        """
        return {"name": "cosine", "warmup": 0.1, "peak": 1.0 if self.optimizer else peak}

    def copy_for_warm_start(self, net: Trained, backend: BackendChoice) -> Trained:
        """A copy of a trained network, with a new optimizer."""
        optimizer = resolve(Optimizer, self.optimizer or net.optimizer)
        return net.from_snapshot(net.snapshot().with_optimizer(optimizer), backend)

    def _chosen_layers(self, outputs: int) -> list[Layer | Stage] | None:
        if self.layers is None:
            return None
        *hidden, last = self.layers
        if any(isinstance(layer, LayerChoice) and layer.size is None for layer in hidden):
            raise ConfigError("layers: each layer but the last needs a size")
        if last.size not in (None, outputs):
            raise ConfigError(
                f"layers: the last one has size {last.size}, but the data needs {outputs} "
                "outputs: end with the output layer, and leave its size out"
            )
        return [
            each
            if isinstance(each, Stage)
            else Layer(**dict(each) | {"size": each.size or outputs})
            for each in self.layers
        ]
