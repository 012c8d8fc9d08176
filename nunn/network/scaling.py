"""The fixed scalings between a user's units and the standard ones that a network learns in."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from nunn.formulas import Formula, trace
from nunn.formulas.matrices import Matrix
from nunn.graph.graph import Operation
from nunn.graph.operations import Elementwise
from nunn.network.algebra import Algebra, Array
from nunn.network.stage import KernelStage

TO_STANDARD = trace(lambda x, center, scale: (x - center) / scale, 3)
FROM_STANDARD = trace(lambda x, center, scale: x * scale + center, 3)


class Scaling(KernelStage):
    """A centre and a scale for each column."""

    is_implied = True
    formula: ClassVar[Formula]  # (x, center, scale) -> its output

    center: tuple[float, ...]
    scale: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.center) != len(self.scale):
            raise ValueError("each column needs a center and a scale")
        return self

    @classmethod
    def of(cls, center: Array, scale: Array) -> Self:
        """From its `vectors`."""
        return cls(center=tuple(center.tolist()), scale=tuple(scale.tolist()))

    def first_columns(self, count: int) -> Self:
        """The scaling of those alone."""
        return type(self)(center=self.center[:count], scale=self.scale[:count])

    def vectors(self) -> tuple[Array, Array]:
        """The centres and the scales."""
        return np.array(self.center), np.array(self.scale)

    def apply(self, algebra: Algebra, formula: Formula, x: Matrix) -> Matrix:
        """`TO_STANDARD` or `FROM_STANDARD`."""
        center, scale = (algebra.constant(vector[None]) for vector in self.vectors())
        [scaled] = algebra.map(formula, x, center, scale)
        return scaled

    def slopes(self) -> Array:
        """The derivative of each output by its input."""
        return np.array(self.scale)

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        return self.apply(algebra, self.formula, x)

    def backward(
        self, algebra: Algebra, delta: Matrix, x: Matrix, parameters: Sequence[Matrix]
    ) -> Matrix:
        return algebra.multiply(delta, algebra.constant(self.slopes()[None]))

    def export(self, parameters: Sequence[Array]) -> list[Operation]:
        return [Elementwise(self.formula, self.vectors())]


class InputScaling(Scaling):
    """The first stage: from the inputs' own units to standard ones."""

    name = "input_scaling"
    formula = TO_STANDARD

    def slopes(self) -> Array:
        return 1 / super().slopes()


class OutputScaling(Scaling):
    """The last stage: from standard units to the targets' own. The loss is taken before it."""

    name = "output_scaling"
    formula = FROM_STANDARD
