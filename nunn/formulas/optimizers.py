"""The built-in optimizers."""

from collections.abc import Sequence

from pydantic import Field

from nunn.formulas.expression import Value, sqrt
from nunn.formulas.kinds import Optimizer, Step


class Sgd(Optimizer):
    """Gradient descent with momentum."""

    name = "sgd"
    state = ("velocity",)

    learning_rate: float = Field(default=0.01, gt=0)
    momentum: float = Field(default=0.0, ge=0, lt=1)

    def update(
        self, parameter: Value, gradient: Value, state: Sequence[Value], step: Step
    ) -> tuple[Value, Sequence[Value]]:
        velocity = self.momentum * state[0] - step.rate * gradient
        return parameter + velocity, [velocity]


class Adam(Optimizer):
    """Kingma and Ba's Adam, with bias correction and epsilon outside the root."""

    name = "adam"
    state = ("mean", "square")

    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.999, ge=0, lt=1)
    epsilon: float = Field(default=1e-8, gt=0)

    def update(
        self, parameter: Value, gradient: Value, state: Sequence[Value], step: Step
    ) -> tuple[Value, Sequence[Value]]:
        mean = self.beta1 * state[0] + (1 - self.beta1) * gradient
        square = self.beta2 * state[1] + (1 - self.beta2) * gradient * gradient
        # Both corrections are gathered into scalars, which leaves one division a parameter.
        correction = sqrt(1 - self.beta2**step.number)
        rate = step.rate * correction / (1 - self.beta1**step.number)
        return parameter - rate * mean / (sqrt(square) + self.epsilon * correction), [mean, square]


class AdamW(Adam):
    """Adam with decoupled decay of the weights, but not of the biases."""

    name = "adamw"

    weight_decay: float = Field(default=0.01, ge=0)

    def update(
        self, parameter: Value, gradient: Value, state: Sequence[Value], step: Step
    ) -> tuple[Value, Sequence[Value]]:
        decayed = parameter * (1 - step.rate * self.weight_decay * step.is_weight)
        return super().update(decayed, gradient, state, step)


OPTIMIZERS = (Sgd, Adam, AdamW)
