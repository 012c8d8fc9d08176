"""A layer's activation."""

from collections.abc import Sequence
from typing import Self

from pydantic import SkipValidation

from nunn.formulas import Activation, Formula, trace
from nunn.formulas.matrices import Matrix
from nunn.formulas.tracing import trace_activation, trace_activation_and_slope
from nunn.graph.graph import Operation
from nunn.graph.operations import Elementwise
from nunn.network.algebra import Algebra, Array
from nunn.network.stage import KernelStage

_IDENTITY_AND_SLOPE = trace(lambda z: (z, 1), 1)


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

    @property
    def _is_identity(self) -> bool:
        """Then a recording needs no call for it."""
        return self.with_slope == _IDENTITY_AND_SLOPE

    def forward(self, algebra: Algebra, z: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        return z if self._is_identity else algebra.map(self.formula, z)[0]

    def forward_keeping(
        self, algebra: Algebra, z: Matrix, parameters: Sequence[Matrix]
    ) -> tuple[Matrix, Matrix]:
        a, slope = algebra.map(self.with_slope, z)
        return z if self._is_identity else a, slope

    def backward(
        self, algebra: Algebra, delta: Matrix, slope: Matrix, parameters: Sequence[Matrix]
    ) -> Matrix:
        """δ_before = δ ⊙ f'(z)."""
        return delta if self._is_identity else algebra.multiply(delta, slope)

    def export(self, parameters: Sequence[Array]) -> list[Operation]:
        return [Elementwise(self.formula)]
