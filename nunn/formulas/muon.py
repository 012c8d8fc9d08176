"""Muon (Jordan and others, 2024), scaled to take AdamW's rate (Liu and others, 2025)."""

from collections.abc import Sequence

from pydantic import Field

from nunn.formulas.expression import sqrt
from nunn.formulas.kinds import Step
from nunn.formulas.matrices import Matrix
from nunn.formulas.optimizers import AdamW

NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # of x, x³ and x⁵: steep at 0, and near 1 thereafter
ADAMW_RMS = 0.2  # of a typical step of AdamW, over its rate
MIN_NORM = 1e-7


class Muon(AdamW):
    """Steps each hidden matrix by its orthogonalized momentum, and all else as AdamW does."""

    name = "muon"

    momentum: float = Field(default=0.95, ge=0, lt=1)
    iterations: int = Field(default=5, ge=1, le=20)

    def update_matrix(
        self, weights: Matrix, gradient: Matrix, state: Sequence[Matrix], step: Step
    ) -> tuple[Matrix, Sequence[Matrix]]:
        velocity, unused = state
        velocity = self.momentum * velocity + gradient
        direction = orthogonalized(gradient + self.momentum * velocity, self.iterations)  # Nesterov
        rate = step.rate * ADAMW_RMS * max(weights.shape) ** 0.5
        decayed = weights * (1 - step.rate * self.weight_decay)
        return decayed - rate * direction, [velocity, unused]


def orthogonalized(x: Matrix, iterations: int) -> Matrix:
    """The matrix with all its singular values moved close to 1."""
    a, b, c = NEWTON_SCHULZ
    is_tall = x.shape[0] > x.shape[1]
    x = x * (1 / (sqrt((x * x).sum()) + MIN_NORM))
    for _ in range(iterations):
        gram = x.T @ x if is_tall else x @ x.T  # the smaller of the two
        polynomial = b * gram + c * (gram.T @ gram)  # its square, in a form that shows symmetry
        x = a * x + (x @ polynomial if is_tall else polynomial @ x)
    return x
