"""A single sigmoid neuron. It can learn whatever a straight line separates, and nothing else."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.models.definition import Definition
from nunn.models.layers import Layer
from nunn.models.snapshot import Document
from nunn.plugins.selection import BackendChoice
from nunn.settings import Settings, keywords_of, passes_keywords
from nunn.teaching.functions import binary_cross_entropy, sigmoid
from nunn.teaching.neuron_model import NeuronModel


class StepFunction(Settings):
    """`high` for an output above `threshold`, and `low` otherwise."""

    threshold: float
    low: float
    high: float

    def __init__(
        self, threshold: float = 0.5, low: float = 0.0, high: float = 1.0, **others: Any
    ) -> None:
        super().__init__(threshold=threshold, low=low, high=high, **others)

    def __call__(self, y: ArrayLike) -> Array:
        return np.where(np.asarray(y) > self.threshold, self.high, self.low)


class Perceptron(NeuronModel):
    """y = sigmoid(w · x + b), trained on `mse` or `cross_entropy`."""

    @passes_keywords(keywords_of(NeuronModel.__init__) - {"topology"})
    def __init__(self, inputs: int, *, step: StepFunction | None = None, **settings: Any) -> None:
        super().__init__([inputs, 1], **settings)
        if self.loss.name not in ("mse", "cross_entropy"):
            raise ConfigError(f"a Perceptron's loss is mse or cross_entropy, not {self.loss.name}")
        if not isinstance(step, StepFunction | None):
            raise ConfigError(f"step must be a nunn.StepFunction, not {step!r:.60}")
        self.step = step or StepFunction()
        [[self.neuron]] = self.neurons

    def forward(self, x: Sequence[float]) -> list[float]:
        self.neuron.output = sigmoid(self.neuron.weigh(x))
        return [self.neuron.output]

    def backward(self, targets: Sequence[float]) -> float:
        y, [t] = self.neuron.output, targets
        if self.loss.name == "mse":
            self.neuron.delta = (t - y) * y * (1 - y)
            return (t - y) * (t - y) / 2
        self.neuron.delta = t - y  # cross-entropy cancels the sigmoid's slope
        return binary_cross_entropy(self.neuron.z, t)

    def sharp(self, x: ArrayLike) -> Array:
        """`predict`, through the step function."""
        return self.step(self.predict(x))

    def _options(self) -> Document:
        return {"step": self.step.model_dump()}

    @classmethod
    def _build(cls, definition: Definition, options: Document, backend: BackendChoice) -> Self:
        step = options.get("step")
        if definition.topology != (Layer(1, "sigmoid"),) or not isinstance(step, dict):
            raise ConfigError("a Perceptron is one sigmoid neuron with a step function")
        return cls(definition.inputs, step=StepFunction(**step), loss=definition.loss)
