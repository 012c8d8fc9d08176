"""What a stage is: a frozen description of one step from a network's inputs to its outputs."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nunn.errors import ConfigError, PluginError
from nunn.formulas.kinds import Named
from nunn.graph.graph import Operation
from nunn.network.algebra import Algebra, Array, Matrix

_STAGES: dict[str, type["Stage"]] = {}  # by the name under which a model file holds each


class Parameter(NamedTuple):
    """An array that a stage learns. In a pass, a vector is a matrix of one row."""

    name: str
    shape: tuple[int] | tuple[int, int]
    is_weight: bool  # and not a bias, which an optimizer treats apart

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return (1, self.shape[0]) if len(self.shape) == 1 else self.shape


class Stage(Named):
    """Its fields are its settings. Each row of `x` is an example, and δ is ∂loss/∂(its output)."""

    kind = "stage"
    is_random: ClassVar[bool] = False  # such a stage has no parameters, and runs in training only
    is_built_in: ClassVar[bool] = False  # and so known to programs by its name
    is_implied: ClassVar[bool] = False  # by a layer or a setting, and never an item of a topology

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "name" in vars(cls):
            register_stage(cls)

    def outputs(self, inputs: int) -> int:
        """The width of its output."""
        return inputs

    def parameters(self, inputs: int) -> list[Parameter]:
        """What it learns."""
        return []

    def initialize(self, parameters: Sequence[Array], random: "np.random.Generator") -> None:
        """Give the parameters, which are zero, their first values."""

    @abstractmethod
    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        """Its output."""

    def forward_keeping(
        self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]
    ) -> tuple[Matrix, Matrix]:
        """Its output, and what to keep for the way back: by default, its input."""
        return self.forward(algebra, x, parameters), x

    @abstractmethod
    def backward(
        self, algebra: Algebra, delta: Matrix, kept: Matrix, parameters: Sequence[Matrix]
    ) -> Matrix:
        """∂loss/∂x, which is the δ of the stage before."""

    def gradients(
        self, algebra: Algebra, delta: Matrix, kept: Matrix, parameters: Sequence[Matrix]
    ) -> list[Matrix]:
        """∂loss/∂parameter, for each parameter."""
        return []

    def export(self, parameters: Sequence[Array]) -> list[Operation]:
        """Its export rule: `forward`, as operations that every format can write."""
        raise ConfigError(
            f"the stage '{self.name}' has no export rule: keep the model file instead"
        )


def register_stage(kind: type[Stage]) -> None:
    """Programs and files know a stage by its name alone, so a built-in one's cannot be taken."""
    known = _STAGES.get(kind.name, kind)
    if known is not kind and known.is_built_in:
        raise PluginError(f"the stage name '{kind.name}' is nunn's own: choose another")
    _STAGES[kind.name] = kind


def own_stage(name: str) -> type[Stage] | None:
    """The stage of this name, if there is one that may stand in a topology on its own."""
    kind = _STAGES.get(name)
    return None if kind is None or kind.is_implied else kind
