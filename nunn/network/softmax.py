"""Softmax: the one activation in which each unit depends on the others."""

from collections.abc import Sequence
from typing import NamedTuple

from nunn.formulas import exp, log, trace
from nunn.formulas.matrices import Matrix
from nunn.graph.graph import Operation
from nunn.graph.operations import RowSoftmax
from nunn.network.activate import Activate
from nunn.network.algebra import DIVIDE, Algebra, Array

SHIFT_AND_EXP = trace(lambda z, top: (z - top, exp(z - top)), 2)
SUBTRACT_LOG = trace(lambda z, total: z - log(total), 2)
THROUGH_LOG_SOFTMAX = trace(lambda delta, p, total: delta - p * total, 3)


class SoftmaxTerms(NamedTuple):
    """The probabilities, and what their logarithms are made of."""

    probabilities: Matrix
    shifted: Matrix  # z less its row's largest, so that exp cannot overflow
    total: Matrix  # of each row's exp(shifted)

    def logarithms(self, algebra: Algebra) -> Matrix:
        """log p, finite even where p is too small to hold."""
        [logarithms] = algebra.map(SUBTRACT_LOG, self.shifted, self.total)
        return logarithms


def softmax(algebra: Algebra, z: Matrix) -> SoftmaxTerms:
    """p = exp(z) / Σ exp(z), for each row."""
    top = algebra.softmax_shift(z)
    shifted, powers = algebra.map(SHIFT_AND_EXP, z, top)
    total = algebra.reduce("sum", powers, 1)
    [probabilities] = algebra.map(DIVIDE, powers, total)
    return SoftmaxTerms(probabilities, shifted, total)


def through_log_softmax(algebra: Algebra, delta: Matrix, probabilities: Matrix) -> Matrix:
    """∂loss/∂z, from ∂loss/∂log p."""
    total = algebra.reduce("sum", delta, 1)
    [before] = algebra.map(THROUGH_LOG_SOFTMAX, delta, probabilities, total)
    return before


def through_softmax(algebra: Algebra, delta: Matrix, probabilities: Matrix) -> Matrix:
    """∂loss/∂z, from ∂loss/∂p."""
    by_logarithm = algebra.multiply(delta, probabilities)
    return through_log_softmax(algebra, by_logarithm, probabilities)


class SoftmaxStage(Activate):
    """Its elementwise formulas leave z as it is."""

    name = "softmax"

    def forward(self, algebra: Algebra, z: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        return softmax(algebra, z).probabilities

    def forward_keeping(
        self, algebra: Algebra, z: Matrix, parameters: Sequence[Matrix]
    ) -> tuple[Matrix, Matrix]:
        probabilities = self.forward(algebra, z, parameters)
        return probabilities, probabilities

    def backward(
        self, algebra: Algebra, delta: Matrix, probabilities: Matrix, parameters: Sequence[Matrix]
    ) -> Matrix:
        return through_softmax(algebra, delta, probabilities)

    def export(self, parameters: Sequence[Array]) -> list[Operation]:
        return [RowSoftmax()]
