"""The kinds of thing that a plugin adds. Each is a pydantic class of settings with a function."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nunn.errors import ConfigError, PluginError
from nunn.formulas.derivative import derivative
from nunn.formulas.expression import Value
from nunn.formulas.matrices import Matrix
from nunn.settings import Settings

TargetUnits = Literal["standardized", "scaled", "raw"]
OutputUnit = Literal["value", "spread", "unitless"]


class Named(Settings):
    """Settings that a registry knows by `name`."""

    kind: ClassVar[str]
    name: ClassVar[str]
    learned_fields: ClassVar[tuple[str, ...]] = ()  # these come from the data, not from the user
    is_placeholder: ClassVar[bool] = False  # for a plugin's class that is not installed

    @classmethod
    def check_definition(cls) -> None:
        """Raise `PluginError` if the class cannot work. It is called when it is registered."""


class Activation(Named):
    """The f of a layer a = f(W x + b)."""

    kind = "activation"
    initialization: ClassVar[str] = "glorot"  # the name of an initializer

    @abstractmethod
    def forward(self, z: Value) -> Value:
        """The activation of a weighted sum."""

    def slope(self, z: Value, a: Value) -> Value:
        """f'(z), where a = f(z). Override it only for stability or speed."""
        return derivative(a, z)


class Loss(Named):
    """The cost of one output. It is summed over a row's outputs and averaged over the rows."""

    kind = "loss"
    outputs: ClassVar[tuple[str, ...]] = ()  # the last activations that it suits, if not all
    targets: ClassVar[TargetUnits | None] = None  # what a config may do to them
    least_target: ClassVar[float] = -math.inf

    @abstractmethod
    def value(self, y: Value, t: Value) -> Value:
        """The cost of output `y` for target `t`."""

    def slope(self, y: Value, t: Value) -> Value:
        """The derivative of the cost by `y`. Override it only for stability or speed."""
        return derivative(self.value(y, t), y)

    def of_logit(self, z: Value, t: Value) -> Value | None:
        """The same cost from the last layer's z, before any of `outputs` but softmax."""
        return None

    def of_log_probability(self, log_y: Value, t: Value) -> Value | None:
        """The same cost from the logarithm of a softmax's output."""
        return None

    def adjusted_target(self, t: Value, classes: int) -> Value:
        """What training takes in place of `t`. A sigmoid output has two classes."""
        return t

    def row_form(self) -> "RowLoss | None":
        """The loss over a row that these settings stand for, if they do."""
        return None


class RowLoss(Loss):
    """The cost of a whole row of outputs, whose columns may mean different things."""

    @classmethod
    def check_definition(cls) -> None:
        for method in ("slope", "of_logit", "of_log_probability", "adjusted_target"):
            if getattr(cls, method) is not getattr(Loss, method):
                raise PluginError(f"{cls.name} is a loss over a row, which takes no `{method}`")

    @abstractmethod
    def value(self, y: Matrix, t: Matrix) -> Matrix:
        """One row of costs for each row of predictions `y` and of targets `t`. It is summed."""

    def output_units(self) -> Sequence[OutputUnit]:
        """What each block of outputs is, where a block has one output for each target.

        If any block is in the targets' units, the first is their "value".
        """
        return ["unitless"]

    def target_columns(self, outputs: int) -> int:
        """How many columns the targets have, for a last layer of `outputs`."""
        blocks = len(self.output_units())
        if outputs % blocks:
            raise ConfigError(
                f"the loss {self.name} needs {blocks} outputs for each target, and the last layer "
                f"has {outputs}: for one target, end with Layer({blocks}, 'linear')"
            )
        return outputs // blocks

    def prediction(self, outputs: Matrix) -> Matrix:
        """What the network predicts, in the shape of its last layer's outputs."""
        return outputs

    def row_form(self) -> "RowLoss":
        return self


class Step(NamedTuple):
    """What an optimizer may know of an update. Arithmetic on these is done once, in float64."""

    rate: Value  # the learning rate, after the schedule
    number: Value  # 1 for the first update
    is_weight: Value  # 1 for a weight, 0 for a bias


class Optimizer(Named):
    """The update of one parameter."""

    kind = "optimizer"
    state: ClassVar[tuple[str, ...]] = ()  # the numbers kept for each parameter; they start at 0

    learning_rate: float = Field(default=1e-3, gt=0)

    @abstractmethod
    def update(
        self, parameter: Value, gradient: Value, state: Sequence[Value], step: Step
    ) -> tuple[Value, Sequence[Value]]:
        """The new parameter and the new state."""

    def update_matrix(
        self, weights: Matrix, gradient: Matrix, state: Sequence[Matrix], step: Step
    ) -> tuple[Matrix, Sequence[Matrix]] | None:
        """The same for a hidden layer's whole matrix. With None, `update` serves for it too."""
        return None


class Schedule(Named):
    """How the learning rate changes during training."""

    kind = "schedule"

    @abstractmethod
    def factors(self, position: NDArray[Any], step: float, run: range) -> NDArray[Any]:
        """Multipliers of the rate, for steps that start at `position` and last `step` epochs.

        Positions count epochs over the model's whole life, and `run` is the epochs of this `fit`.
        """


class Initializer(Named):
    """How a layer's first weights are drawn. Its biases start at zero."""

    kind = "initializer"

    @abstractmethod
    def weights(self, inputs: int, outputs: int, random: "np.random.Generator") -> NDArray[Any]:
        """[outputs, inputs], from nothing but `random`, so that a seed fixes them."""
