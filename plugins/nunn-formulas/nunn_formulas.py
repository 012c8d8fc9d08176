"""An optimizer, an activation, two losses and a stage for nunn. Each runs on every backend."""

from collections.abc import Sequence

from pydantic import Field

from nunn import Activation, ConfigError, Loss, Optimizer, RowLoss, Stage, hookimpl
from nunn.formulas import (
    Matrix,
    Step,
    Value,
    exp,
    expm1,
    log,
    maximum,
    minimum,
    sigmoid,
    sign,
    softplus,
    sqrt,
)
from nunn.stages import Algebra

MIN_DOUBT = 1e-12  # so that a power below 1 keeps a finite slope


class Lion(Optimizer):
    """Steps by the sign of a blend of momentum and gradient (Chen and others, 2023)."""

    name = "lion"
    state = ("momentum",)

    learning_rate: float = Field(default=1e-4, gt=0)
    beta1: float = Field(default=0.9, ge=0, lt=1)
    beta2: float = Field(default=0.99, ge=0, lt=1)
    weight_decay: float = Field(default=0.0, ge=0)

    def update(
        self, parameter: Value, gradient: Value, state: Sequence[Value], step: Step
    ) -> tuple[Value, Sequence[Value]]:
        direction = sign(self.beta1 * state[0] + (1 - self.beta1) * gradient)
        decayed = parameter * (1 - step.rate * self.weight_decay * step.is_weight)
        momentum = self.beta2 * state[0] + (1 - self.beta2) * gradient
        return decayed - step.rate * direction, [momentum]


class Mish(Activation):
    """z tanh(softplus(z)) (Misra, 2019). Above `cutoff` the second factor has rounded to 1."""

    name = "mish"
    initialization = "he"

    cutoff: int = Field(default=20, ge=20, le=40)

    def forward(self, z: Value) -> Value:
        e = exp(minimum(z, self.cutoff))
        n = e * (e + 2)
        return z * (n * (1 / (n + 2)))  # the same function, with one exponential in place of three

    def slope(self, z: Value, a: Value) -> Value:
        e = exp(minimum(z, self.cutoff))  # repeated parts are computed once
        n = e * (e + 2)
        share = 1 / (n + 2)
        return n * share + 4 * minimum(z, self.cutoff) * share * (n - e) * share


class Focal(Loss):
    """Cross-entropy in which an example counts less the surer it is got right (Lin and others,
    2017). It reads the logits, so it stays finite where a probability rounds to 0."""

    name = "focal"
    outputs = ("softmax", "sigmoid")

    gamma: float = Field(default=2.0, ge=0, le=10)

    def value(self, y: Value, t: Value) -> Value:
        return self.of_log_probability(log(y), t)

    def of_log_probability(self, log_y: Value, t: Value) -> Value:
        doubt = maximum(-expm1(log_y), MIN_DOUBT)
        return -t * doubt**self.gamma * log_y

    def of_logit(self, z: Value, t: Value) -> Value:
        """A sigmoid's output is one of two classes."""
        yes, no = -softplus(-z), -softplus(z)
        return self.of_log_probability(yes, t) + self.of_log_probability(no, 1 - t)


class Cosine(RowLoss):
    """1 less the cosine of the angle between a row of outputs and its targets."""

    name = "cosine"

    epsilon: float = Field(default=1e-12, gt=0)  # so that a row of zeros has a finite slope

    def value(self, y: Matrix, t: Matrix) -> Matrix:
        y_length, t_length = (sqrt((each * each).sum(axis=1) + self.epsilon) for each in (y, t))
        return 1 - (y * t).sum(axis=1) / (y_length * t_length)


class Glu(Stage):
    """The first half of its inputs, gated by the second half (Dauphin and others, 2017)."""

    name = "glu"

    def outputs(self, inputs: int) -> int:
        if inputs % 2:
            raise ConfigError(f"glu needs an even number of inputs, not {inputs}")
        return inputs // 2

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        half = x.shape[1] // 2
        return x[:, :half] * sigmoid(x[:, half:])


@hookimpl
def nunn_optimizers() -> list[type[Optimizer]]:
    return [Lion]


@hookimpl
def nunn_activations() -> list[type[Activation]]:
    return [Mish]


@hookimpl
def nunn_losses() -> list[type[Loss]]:
    return [Focal, Cosine]


@hookimpl
def nunn_stages() -> list[type[Stage]]:
    return [Glu]
