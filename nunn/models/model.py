"""What all networks share: fitting, predicting, weights and saving."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nunn.backend import Array, Plan, Program
from nunn.backend.plan import Weights
from nunn.drawing.network_svg import network_svg
from nunn.drawing.sketch import Column, sketch
from nunn.errors import ConfigError, DataError, NotFiniteError
from nunn.examples import arrays
from nunn.examples.dataset import Dataset, blocks
from nunn.examples.labels import as_labels, predicted_numbers, read_classes
from nunn.formulas import Loss, Optimizer
from nunn.formulas.activations import Sigmoid, Softmax
from nunn.models import host, model_file
from nunn.models.layers import Layer, draw_weights, read_dtype, read_topology
from nunn.models.model_file import Document, Place, SavedNetwork, describe
from nunn.plugins.registry import register, resolve
from nunn.settings import whole_number
from nunn.training.history import History
from nunn.training.loop import Training, train
from nunn.training.schedules import resolve_schedule
from nunn.training.stepper import Stepper

Callback = Callable[[Any, History], object]
"""Called with the model and its history after each epoch. Returning True stops training."""


class Model(ABC):
    """A feedforward network. Calls from several threads take turns."""

    default_batch_size: ClassVar[int]

    def __init__(
        self,
        topology: Iterable[int | Layer],
        *,
        loss: object,
        optimizer: object,
        dtype: DTypeLike,
        seed: int | None,
        weight_range: tuple[float, float] | None,
        classes: Iterable[Any] | None,
    ) -> None:
        self.inputs, self.layers = read_topology(topology)
        output = self.layers[-1]
        if loss is None:
            loss = "cross_entropy" if isinstance(output.activation, Softmax) else "mse"
        self.loss: Loss = resolve(Loss, loss)
        self.dtype = read_dtype(dtype)
        self.seed = int.from_bytes(os.urandom(4)) if seed is None else whole_number("seed", seed, 0)
        self.classes = None if classes is None else read_classes(classes, output.size)
        self.notes: Document = {}
        """A dict of anything that JSON can hold. It is saved with the model."""
        self._outputs_are_shares = isinstance(output.activation, Softmax | Sigmoid)
        self._row_shape = (self.inputs,)
        self._fits = 0  # that are running
        self._lock = threading.RLock()
        self._start(resolve(Optimizer, optimizer), epochs=0)
        state = np.zeros(self._plan.state_shape, self.dtype)
        draw_weights(self._plan.split(state[0]), self.layers, self.seed, weight_range)
        self._program.write(state)

    @abstractmethod
    def _compile(self, plan: Plan, optimizer: Optimizer) -> Program:
        """The program that does this model's arithmetic."""

    @abstractmethod
    def _options(self) -> Document:
        """The saved settings that only this kind of model has."""

    @classmethod
    @abstractmethod
    def _build(cls, topology: list[Any], options: Document, backend: Any, **common: Any) -> Self:
        """A new model from saved settings."""

    def _adopt(self, values: object) -> Any:
        return None

    def _start(self, optimizer: Optimizer, epochs: int) -> None:
        activations = [layer.activation for layer in self.layers]
        plan = Plan.of(self.sizes, activations, self.loss, optimizer, self.dtype)
        self._program, self._plan = self._compile(plan, optimizer), plan
        self._optimizer = optimizer
        self._stepper = Stepper(self._program, optimizer.learning_rate, epochs)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then each layer's size."""
        return self.inputs, *(layer.size for layer in self.layers)

    @property
    def parameter_count(self) -> int:
        """The number of weights and biases."""
        return self._plan.parameter_count

    @property
    def optimizer(self) -> Optimizer:
        """The optimizer's settings. Change them with `set_optimizer`."""
        return self._optimizer

    @property
    def epochs_trained(self) -> int:
        """Epochs over the model's whole life, saves included."""
        return self._stepper.epochs

    @property
    def is_classifier(self) -> bool:
        """Whether class labels are accepted as targets."""
        return self._outputs_are_shares or self.classes is not None

    def fit(
        self,
        x: ArrayLike | arrays.LazyRows,
        y: ArrayLike,
        *,
        epochs: int = 1,
        batch_size: int | None = None,
        shuffle: bool = True,
        sample_weight: ArrayLike | None = None,
        validation: Sequence[Any] | None = None,
        patience: int | None = None,
        target_loss: float | None = None,
        schedule: object = "constant",
        callbacks: Iterable[Callback] = (),
        progress: bool | None = None,
        resume: History | None = None,
    ) -> History:
        """Train for `epochs` more epochs.

        `validation` is `(x, y)` or `(x, y, sample_weight)`. With `patience`, training stops that
        many epochs after the lowest validation loss, and that epoch's weights are restored.
        `target_loss` stops it once an epoch's mean loss is lower. `resume` is the history of
        a stopped call with the same arguments, which this call then finishes.
        """
        training = Training(
            epochs=epochs,
            batch_size=self.default_batch_size if batch_size is None else batch_size,
            shuffle=shuffle,
            schedule=resolve_schedule(schedule),
            patience=patience,
            target_loss=target_loss,
        )
        calls = list(callbacks) if isinstance(callbacks, Iterable) else None
        if calls is None or not all(map(callable, calls)):
            raise ConfigError("callbacks must be a list of functions of (model, history)")

        def after_epoch(history: History) -> bool:
            answers = [call(self, history) for call in calls]
            return any(answer is True or answer is np.True_ for answer in answers)

        with self._lock:
            dataset = self._dataset(x, y, sample_weight)
            if self._outputs_are_shares:
                dataset.warn_of_unreachable_targets()
            held_out = None if validation is None else self._validation(validation, dataset)
            classes, steps = self.classes, self._stepper.steps
            self.classes, self._fits = dataset.classes, self._fits + 1
            try:
                return train(
                    self._stepper,
                    training,
                    dataset,
                    held_out,
                    seed=self.seed,
                    after_epoch=after_epoch,
                    progress=progress,
                    resume=resume,
                )
            finally:
                self._fits -= 1
                if self._stepper.steps == steps:  # a refused call must not fix the labels
                    self.classes = classes

    def train_batch(
        self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """One update, averaged over these rows. Returns their mean loss before it."""
        with self._lock:
            dataset = self._dataset(x, y, sample_weight)
            loss = self._stepper.step(dataset)
            self.classes = dataset.classes
            return loss

    def predict(self, x: ArrayLike | arrays.LazyRows) -> Array:
        """The output activations: [rows, outputs], or one row for one row."""
        plan = self._plan
        with self._lock:
            try:
                if type(x) is np.ndarray and x.shape == self._row_shape and x.dtype is plan.dtype:
                    return self._program.predict_row(x.copy())
                given = (
                    x if isinstance(x, arrays.LazyRows) else arrays.as_array(x, "x", self._adopt)
                )
                rows = arrays.as_inputs(given, self.inputs, self._adopt)
                converted = (
                    arrays.convert(rows[block], plan.dtype) for block in blocks(plan, rows)
                )
                parts = [self._program.predict(block) for block in converted]
            except NotFiniteError:
                arrays.refuse_not_finite(
                    arrays.as_inputs(x, self.inputs, self._adopt), "x", plan.dtype
                )
                raise
        outputs = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return outputs[0] if len(given.shape) < 2 and len(rows) == 1 else outputs

    def classify(self, x: ArrayLike | arrays.LazyRows) -> Any:
        """The label of each row's largest output. A single output means class 1 above 0.5."""
        numbers = predicted_numbers(arrays.to_host(self.predict(x)))
        return numbers[()] if self.classes is None else as_labels(self.classes)[numbers]

    def cost(
        self, x: ArrayLike | arrays.LazyRows, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The loss, summed over a row's outputs and averaged over the rows."""
        with self._lock:
            dataset = self._dataset(x, y, sample_weight)
            dataset.refuse_not_finite()
            return self._stepper.cost(dataset)

    def gradients(
        self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Weights:
        """The gradient of `cost`, as (dW, db) for each layer."""
        with self._lock:
            dataset = self._dataset(x, y, sample_weight)
            dataset.refuse_not_finite()
            return self._plan.split(self._program.gradients(self._program.load(dataset.rows())))

    def jacobian(self, x: ArrayLike) -> Array:
        """∂output/∂input: [rows, outputs, inputs], or one matrix for one row."""
        given = arrays.as_array(x, "x", lambda _: None)
        rows = arrays.as_inputs(given, self.inputs, lambda _: None)[:]
        arrays.refuse_not_finite(rows, "x", self._plan.dtype)
        found = host.jacobian(self.get_weights(), self.layers, rows)
        return found.reshape(found.shape[1:]) if given.ndim < 2 and len(rows) == 1 else found

    def get_weights(self) -> Weights:
        """A copy of (W, b) for each layer. W is [outputs, inputs]."""
        with self._lock:
            return self._plan.split(self._program.read()[0].copy())

    def set_weights(self, weights: Iterable[tuple[ArrayLike, ArrayLike]]) -> None:
        """Replace every (W, b). The optimizer's state is kept."""
        with self._lock:
            state = self._program.read()
            arrays.fill_weights(self._plan.split(state[0]), weights)
            self._program.write(state)

    def set_optimizer(self, optimizer: object) -> None:
        """Change the optimizer. Its moments and the step count start again from zero."""
        with self._lock:
            if self._fits:
                raise ConfigError(
                    "the optimizer cannot change during fit: use a schedule, "
                    "or stop from the callback and call fit again"
                )
            parameters = self._program.read()[0]
            self._start(resolve(Optimizer, optimizer), self._stepper.epochs)
            state = np.zeros(self._plan.state_shape, self.dtype)
            state[0] = parameters
            self._program.write(state)

    def save(self, place: Place) -> None:
        """Write a model file to a path, atomically, or to an open stream."""
        model_file.write_model(self._kind(), self._document(), place)

    def __repr__(self) -> str:
        layers = ", ".join(f"{layer.size} {layer.activation.name}" for layer in self.layers)
        return f"<{type(self).__name__} {self.inputs} inputs, {layers}; {self.loss.name}>"

    def _repr_svg_(self) -> str:
        return network_svg(self._sketch())

    def _sketch(self) -> list[Column]:
        names = [layer.activation.name for layer in self.layers]
        return sketch(self.get_weights(), names, None, self.classes)

    def __reduce__(self) -> tuple[Any, ...]:
        # The formulas' classes travel too, for a process in which no script has registered them.
        kinds = [type(formula) for formula in self._formulas()]
        return _unpickle, (type(self), self._document(), self._backend_to_pickle(), kinds)

    def _backend_to_pickle(self) -> object:
        return None

    @classmethod
    def _kind(cls) -> str:
        """The name of nunn's own class, also for a user's subclass of it."""
        return next(kind.__name__ for kind in cls.__mro__ if kind.__module__.startswith("nunn."))

    def _take_state(self, other: "Model") -> None:
        """Go on from where a model of the same shape and optimizer is."""
        self._program.write(other._program.read())
        self._stepper.epochs, self._stepper.steps = other._stepper.epochs, other._stepper.steps

    def _formulas(self) -> list[Any]:
        return [*(layer.activation for layer in self.layers), self.loss, self.optimizer]

    def _dataset(self, x: object, y: object, weights: object) -> Dataset:
        return Dataset(
            (x, y, weights),
            self._plan,
            self._adopt,
            classes=self.classes,
            classifier=self.is_classifier,
        )

    def _validation(self, examples: Sequence[Any], training: Dataset) -> Dataset:
        if not isinstance(examples, tuple | list) or len(examples) not in (2, 3):
            raise ConfigError("validation must be (x, y) or (x, y, sample_weight)")
        x, y, weights = (*examples, None)[:3]
        try:
            dataset = Dataset(
                (x, y, weights),
                self._plan,
                self._adopt,
                classes=training.classes,
                classifier=self.is_classifier,
            )
            dataset.refuse_not_finite()
        except DataError as error:
            raise DataError(f"in the validation set, {error}") from None
        return dataset

    def _document(self) -> Document:
        with self._lock:
            return {
                "dtype": self.dtype,
                "inputs": self.inputs,
                "loss": describe(self.loss),
                "optimizer": describe(self.optimizer),
                "plugins": model_file.plugin_owners(self._formulas()),
                "seed": self.seed,
                "epochs": self._stepper.epochs,
                "steps": self._stepper.steps,
                "classes": self.classes and list(self.classes),
                "notes": model_file.checked_notes(self.notes),
                "options": self._options(),
                "layers": model_file.saved_layers(self.layers, self._plan, self._program.read()),
            }

    @classmethod
    def _from_document(cls, document: Document, backend: object) -> Self:
        saved = SavedNetwork(**document)
        saved.require_plugins()
        saved.require_sizes(read_dtype(saved.dtype))
        model = cls._build(
            [saved.inputs, *(Layer(layer.size, layer.activation) for layer in saved.layers)],
            saved.options,
            backend,
            loss=saved.loss,
            optimizer=saved.optimizer,
            dtype=saved.dtype,
            seed=saved.seed,
            classes=saved.classes,
        )
        model._program.write(saved.state(model._plan))
        model._stepper.epochs, model._stepper.steps = saved.epochs, saved.steps
        model.notes = saved.notes
        return model


def _unpickle(
    kind: type[Model], document: Document, backend: object, formulas: list[type]
) -> Model:
    for formula in formulas:
        register(formula)
    return kind._from_document(document, backend)
