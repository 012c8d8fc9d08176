"""Connects neurons to the `fit`, files and conversions that all models share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from nunn.backend import Array, Plan, Program, Rows, Steps, require_finite
from nunn.errors import ConfigError
from nunn.formulas import Optimizer
from nunn.formulas.optimizers import Sgd
from nunn.models.layers import Layer, read_dtype
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Model
from nunn.models.model_file import Document
from nunn.plugins.selection import BackendChoice
from nunn.teaching.functions import ACTIVATIONS, LOSSES
from nunn.teaching.neuron import Neuron


class NeuronModel(Model):
    """A model of plain floats, trained by gradient descent one example at a time."""

    default_batch_size = 1

    def __init__(
        self,
        topology: Iterable[int | Layer],
        *,
        learning_rate: float | None = None,
        momentum: float | None = None,
        optimizer: object = None,
        loss: object = None,
        dtype: DTypeLike = "float64",
        seed: int | None = None,
        weight_range: tuple[float, float] | None = None,
        classes: Iterable[Any] | None = None,
    ) -> None:
        if optimizer is None:
            optimizer = Sgd(
                learning_rate=0.1 if learning_rate is None else learning_rate,
                momentum=momentum or 0,
            )
        elif (learning_rate, momentum) != (None, None):
            raise ConfigError("give learning_rate and momentum, or an optimizer, but not both")
        if read_dtype(dtype) != "float64":
            raise ConfigError("Python floats are float64: for float32, use MlpMatrixNN")
        self.neurons: list[list[Neuron]] = []
        super().__init__(
            topology,
            loss=loss,
            optimizer=optimizer,
            dtype=dtype,
            seed=seed,
            weight_range=weight_range,
            classes=classes,
        )

    @abstractmethod
    def forward(self, x: Sequence[float]) -> list[float]:
        """Set every neuron's output for one example, and return the last layer's."""

    @abstractmethod
    def backward(self, targets: Sequence[float]) -> float:
        """After `forward`, set every neuron's delta, and return the loss."""

    def to_matrix(self, backend: BackendChoice = None) -> MlpMatrixNN:
        """The same network in matrix form, which goes on training where this one is."""
        options = {"gradient": "backprop"}
        return MlpMatrixNN._from_document({**self._document(), "options": options}, backend)

    @classmethod
    def from_matrix(cls, net: MlpMatrixNN) -> Self:
        """The same network as neurons. Momentum carries over from `sgd`; any other optimizer is
        replaced by the default one."""
        optimizer = net.optimizer if type(net.optimizer) is Sgd else None
        common = {
            "loss": net.loss,
            "optimizer": optimizer,
            "seed": net.seed,
            "classes": net.classes,
        }
        model = cls._build([net.inputs, *net.layers], {"step": {}}, None, **common)
        model.set_weights(net.get_weights())
        model.notes, model._stepper.epochs = dict(net.notes), net.epochs_trained
        if optimizer:
            model._take_state(net)
        return model

    def _compile(self, plan: Plan, optimizer: Optimizer) -> Program:
        names = [layer.activation.name for layer in self.layers] + [self.loss.name, optimizer.name]
        known = {*ACTIVATIONS, *LOSSES, "cross_entropy", "sgd"}
        if unknown := [name for name in names if name not in known]:
            raise ConfigError(
                f"{type(self).__name__} has only sgd and the built-in activations and losses: "
                f"for {unknown[0]}, use MlpMatrixNN"
            )
        assert isinstance(optimizer, Sgd)
        if not self.neurons:
            self.neurons = [
                [Neuron(inputs) for _ in range(size)] for inputs, size in pairwise(self.sizes)
            ]
        return NeuronProgram(plan, self, optimizer.momentum)

    def _options(self) -> Document:
        return {}

    @classmethod
    def _build(cls, topology: list[Any], options: Document, backend: Any, **common: Any) -> Self:
        return cls(topology, **common)


class NeuronProgram(Program):
    """Feeds rows to a model's `forward` and `backward`."""

    path = "plain Python"

    def __init__(self, plan: Plan, model: NeuronModel, momentum: float) -> None:
        super().__init__(plan)
        self.model, self.momentum = model, momentum
        self.neurons = [neuron for layer in model.neurons for neuron in layer]

    def _batch(self, data: Rows, numbers: Sequence[int] | Array) -> float:
        """Leaves the batch's mean pull in each neuron, and returns its summed loss."""
        model, total = self.model, 0.0
        for neuron in self.neurons:
            neuron.forget()
        for number in numbers:
            x, weight = (
                data.x[number].tolist(),
                1.0 if data.weights is None else float(data.weights[number]),
            )
            model.forward(x)
            total += weight * model.backward(data.y[number].tolist())
            for layer in model.neurons:
                for neuron in layer:
                    neuron.remember(x, weight / len(numbers))
                x = [neuron.output for neuron in layer]
        return total

    def train(self, data: Rows, order: Array, batch_size: int, steps: Steps) -> Array:
        losses = []
        for step, rate in enumerate(steps.rates.tolist()):
            losses.append(self._batch(data, order[step * batch_size :][:batch_size]))
            for neuron in self.neurons:  # only now, so that every delta saw the old weights
                neuron.update(rate, self.momentum)
        return np.array(losses)

    def gradients(self, data: Rows) -> Array:
        self._batch(data, range(len(data.x)))
        return -self._row("weight_pulls", "bias_pull")

    def cost(self, data: Rows) -> float:
        return self._batch(data, range(len(data.x)))

    def predict(self, x: Array) -> Array:
        require_finite(x)
        return np.array([self.model.forward(row) for row in x.tolist()])

    def load(self, rows: Rows) -> Rows:
        require_finite(*rows)
        return rows

    def read(self) -> Array:
        return np.array([self._row("weights", "bias"), self._row("weight_updates", "bias_update")])

    def write(self, state: Array) -> None:
        for neuron, values, updates in zip(self.neurons, *map(self._by_neuron, state), strict=True):
            (neuron.weights, neuron.bias), (neuron.weight_updates, neuron.bias_update) = (
                values,
                updates,
            )

    def _row(self, of_weights: str, of_bias: str) -> Array:
        weights = [value for neuron in self.neurons for value in getattr(neuron, of_weights)]
        return np.array(weights + [getattr(neuron, of_bias) for neuron in self.neurons], np.float64)

    def _by_neuron(self, row: Array) -> Iterator[tuple[list[float], float]]:
        for weights, biases in self.plan.split(row):
            yield from zip(weights.tolist(), biases.tolist(), strict=True)
