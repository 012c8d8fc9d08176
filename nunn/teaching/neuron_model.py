"""Connects neurons to the `fit`, files and conversions that all models share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from nunn.backend import DENSE_CHAIN, Array, Plan, Program, Rows, Steps, require_finite
from nunn.errors import ConfigError
from nunn.formulas.optimizers import Sgd
from nunn.models.definition import Definition
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Model
from nunn.models.snapshot import Document
from nunn.plugins.selection import BackendChoice
from nunn.settings import checks_keywords, require_type
from nunn.teaching.functions import ACTIVATIONS, LOSSES
from nunn.teaching.neuron import Neuron

DEFAULT_RATE = 0.1


class NeuronModel(Model):
    """A model of plain floats, trained by gradient descent one example at a time."""

    default_batch_size = 1

    @checks_keywords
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
                learning_rate=DEFAULT_RATE if learning_rate is None else learning_rate,
                momentum=0 if momentum is None else momentum,
            )
        elif (learning_rate, momentum) != (None, None):
            raise ConfigError("give learning_rate and momentum, or an optimizer, but not both")
        definition = Definition.read(
            topology, loss=loss, optimizer=optimizer, dtype=dtype, seed=seed, classes=classes
        )
        self.neurons = [
            [Neuron(inputs) for _ in range(size)] for inputs, size in pairwise(definition.sizes)
        ]
        super().__init__(definition, weight_range)

    @abstractmethod
    def forward(self, x: Sequence[float]) -> list[float]:
        """Set every neuron's output for one example, and return the last layer's."""

    @abstractmethod
    def backward(self, targets: Sequence[float]) -> float:
        """After `forward`, set every neuron's delta, and return the loss."""

    @checks_keywords
    def to_matrix(self, backend: BackendChoice = None) -> MlpMatrixNN:
        """The same network in matrix form, which goes on training where this one is."""
        snapshot = replace(self.snapshot(), options={"gradient": "backprop"})
        return MlpMatrixNN.from_snapshot(snapshot, backend)

    @classmethod
    def from_matrix(cls, net: MlpMatrixNN) -> Self:
        """The same network as neurons. Momentum carries over from `sgd`; any other optimizer is
        replaced by the default one."""
        require_type("net", net, Model, "a network")
        snapshot = net.snapshot()
        if type(net.optimizer) is not Sgd:
            snapshot = snapshot.with_optimizer(Sgd(learning_rate=DEFAULT_RATE))
        definition = snapshot.definition.changed(dtype="float64")
        return cls.from_snapshot(replace(snapshot, definition=definition, options={"step": {}}))

    def _compile(self, plan: Plan, definition: Definition) -> Program:
        if definition.dtype != "float64":
            raise ConfigError("Python floats are float64: for float32, use MlpMatrixNN")
        known = {*ACTIVATIONS, *LOSSES, "cross_entropy", "sgd"}
        unknown = [each.name for each in definition.plugins() if each.name not in known]
        if getattr(definition.loss, "label_smoothing", 0):
            unknown.append("label_smoothing")
        if definition.standardize:
            unknown.append("standardize")
        unknown += sorted(plan.needs - DENSE_CHAIN)
        if unknown:
            raise ConfigError(
                f"{type(self).__name__} has only plain layers, sgd and the classic activations "
                f"and losses: for {unknown[0]}, use MlpMatrixNN"
            )
        assert isinstance(definition.optimizer, Sgd)
        return NeuronProgram(plan, self, definition.optimizer.momentum)

    def _options(self) -> Document:
        return {}

    @classmethod
    def _build(cls, definition: Definition, options: Document, backend: BackendChoice) -> Self:
        return cls([definition.inputs, *definition.layers])


class NeuronProgram(Program):
    """Feeds rows to a model's `forward` and `backward`."""

    path = "plain Python"
    is_on_host = True

    def __init__(self, plan: Plan, model: NeuronModel, momentum: float) -> None:
        super().__init__(plan)
        self.model = model
        self.momentum = momentum
        self.neurons = [neuron for layer in model.neurons for neuron in layer]

    def _batch(self, data: Rows, numbers: Sequence[int] | Array) -> float:
        """Leaves the batch's mean pull in each neuron, and returns its summed loss."""
        model = self.model
        total = 0.0
        for neuron in self.neurons:
            neuron.forget()
        for number in numbers:
            x = data.x[number].tolist()
            weight = 1.0 if data.weights is None else float(data.weights[number])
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
            neuron.weights, neuron.bias = values
            neuron.weight_updates, neuron.bias_update = updates

    def _row(self, of_weights: str, of_bias: str) -> Array:
        weights = [value for neuron in self.neurons for value in getattr(neuron, of_weights)]
        return np.array(weights + [getattr(neuron, of_bias) for neuron in self.neurons], np.float64)

    def _by_neuron(self, row: Array) -> Iterator[tuple[list[float], float]]:
        for weights, biases in self.plan.split(row):
            yield from zip(weights.tolist(), biases.tolist(), strict=True)
