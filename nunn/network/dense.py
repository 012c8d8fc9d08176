"""The weighted sums of a layer."""

from collections.abc import Sequence

from nunn.formulas.matrices import Matrix
from nunn.graph.graph import Operation
from nunn.graph.operations import Affine
from nunn.network.algebra import Algebra, Array
from nunn.network.stage import KernelStage, Parameter


class Dense(KernelStage):
    """z = x Wᵀ + b."""

    name = "dense"
    is_implied = True

    size: int

    def outputs(self, inputs: int) -> int:
        return self.size

    def parameters(self, inputs: int) -> list[Parameter]:
        return [
            Parameter("W", (self.size, inputs), is_weight=True),
            Parameter("b", (self.size,), is_weight=False),
        ]

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        weights, bias = parameters
        return algebra.matmul(x, weights, transpose_b=True, plus=bias)

    def backward(
        self, algebra: Algebra, delta: Matrix, x: Matrix, parameters: Sequence[Matrix]
    ) -> Matrix:
        """δ_before = δ W."""
        weights, _ = parameters
        return algebra.matmul(delta, weights)

    def gradients(
        self, algebra: Algebra, delta: Matrix, x: Matrix, parameters: Sequence[Matrix]
    ) -> list[Matrix]:
        """∂W = δᵀ x, and ∂b is the sum of δ's rows."""
        return [algebra.matmul(delta, x, transpose_a=True), algebra.reduce("sum", delta, 0)]

    def export(self, parameters: Sequence[Array]) -> list[Operation]:
        return [Affine(*parameters)]
