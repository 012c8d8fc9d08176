"""A layer's activation."""

from collections.abc import Sequence
from typing import Self

from pydantic import SkipValidation

from nunn.formulas import Activation, Formula
from nunn.formulas.matrices import Matrix
from nunn.formulas.tracing import trace_activation, trace_activation_and_slope
from nunn.graph.graph import Operation
from nunn.graph.operations import Elementwise
from nunn.network.algebra import Algebra, Array
from nunn.network.stage import KernelStage


class Activate(KernelStage):
    """a = f(z), for each unit on its own."""

    name = "activation"
    is_implied = True

    activation: Activation
    formula: SkipValidation[Formula]  # z -> a
    with_slope: SkipValidation[Formula]  # z -> (a, f'(z))

    @classmethod
    def of(cls, activation: Activation) -> Self:
        """Trace an activation."""
        return cls(
            activation=activation,
            formula=trace_activation(activation),
            with_slope=trace_activation_and_slope(activation),
        )

    def forward(self, algebra: Algebra, z: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        [a] = algebra.map(self.formula, z)
        return a

    def forward_keeping(
        self, algebra: Algebra, z: Matrix, parameters: Sequence[Matrix]
    ) -> tuple[Matrix, Matrix]:
        a, slope = algebra.map(self.with_slope, z)
        return a, slope

    def backward(
        self, algebra: Algebra, delta: Matrix, slope: Matrix, parameters: Sequence[Matrix]
    ) -> Matrix:
        """δ_before = δ ⊙ f'(z)."""
        return algebra.multiply(delta, slope)

    def export(self, parameters: Sequence[Array]) -> list[Operation]:
        return [Elementwise(self.formula)]
