"""What a stage is: a frozen description of one step from a network's inputs to its outputs."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from nunn.errors import PluginError
from nunn.formulas.kinds import Named
from nunn.formulas.matrices import Matrix, Shape
from nunn.graph.graph import Operation
from nunn.network.algebra import Algebra, Array

KERNEL_STAGES = frozenset(
    {"dense", "activation", "softmax", "dropout", "input_scaling", "output_scaling"}
    | {"embedding", "embedding_bag"}
)


class Parameter(NamedTuple):
    """An array that a stage learns. In a pass, a vector is a matrix of one row."""

    name: str
    shape: tuple[int] | tuple[int, int]
    is_weight: bool  # and not a bias, which an optimizer treats apart

    @property
    def matrix_shape(self) -> Shape:
        return (1, self.shape[0]) if len(self.shape) == 1 else self.shape


class Stage(Named):
    """Its fields are its settings. Each row of `x` is an example, and δ is ∂loss/∂(its output).

    Only `forward` is required. The backward pass and the export rule are derived from it.
    """

    kind = "stage"
    is_random: ClassVar[bool] = False  # such a stage has no parameters, and runs in training only
    is_implied: ClassVar[bool] = False  # by a layer or a setting, and never an item of a topology

    @classmethod
    def check_definition(cls) -> None:
        if cls.name in KERNEL_STAGES and not issubclass(cls, KernelStage):
            raise PluginError(f"the stage name '{cls.name}' is nunn's own: choose another")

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
        """Its output, and what `backward` and `gradients` get as `kept`: by default, its input."""
        return self.forward(algebra, x, parameters), x

    def backward(
        self, algebra: Algebra, delta: Matrix, kept: Matrix, parameters: Sequence[Matrix]
    ) -> Matrix:
        """∂loss/∂x, which is the δ of the stage before. With None, it is derived."""
        return None

    def gradients(
        self, algebra: Algebra, delta: Matrix, kept: Matrix, parameters: Sequence[Matrix]
    ) -> list[Matrix] | None:
        """∂loss/∂parameter, for each parameter. With None, they are derived."""
        return None

    def export(self, parameters: Sequence[Array]) -> list[Operation] | None:
        """`forward`, as operations that every format can write. With None, they are derived."""
        return None


class KernelStage(Stage):
    """One that programs know by its name, and may have kernels for.

    Its backward pass is written out, and it computes in any algebra without being traced.
    """
