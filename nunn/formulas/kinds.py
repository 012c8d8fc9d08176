"""The three kinds of formula. Each is a pydantic class of settings with a function of scalars."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

from pydantic import Field

from nunn.formulas.derivative import derivative
from nunn.formulas.expression import Value
from nunn.settings import Settings


class Named(Settings):
    """Settings that a registry knows by `name`."""

    kind: ClassVar[str]
    name: ClassVar[str]


class Activation(Named):
    """The f of a layer a = f(W x + b)."""

    kind = "activation"
    initialization: ClassVar[Literal["glorot", "he"]] = "glorot"

    @abstractmethod
    def forward(self, z: Value) -> Value:
        """The activation of a weighted sum."""

    def slope(self, z: Value, a: Value) -> Value:
        """f'(z), where a = f(z). Override it only for stability or speed."""
        return derivative(a, z)


class Loss(Named):
    """The cost of one output. It is summed over a row's outputs and averaged over the rows."""

    kind = "loss"

    @abstractmethod
    def value(self, y: Value, t: Value) -> Value:
        """The cost of output `y` for target `t`."""

    def slope(self, y: Value, t: Value) -> Value:
        """The derivative of the cost by `y`. Override it only for stability or speed."""
        return derivative(self.value(y, t), y)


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
