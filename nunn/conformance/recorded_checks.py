"""Checks of recorded steps: stages, losses and optimizers that no program has kernels for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

from nunn.backend import ComputeBackend
from nunn.conformance import cases
from nunn.conformance.cases import ALL_STAGES, ENDINGS, OPTIMIZERS, Case, Delayed
from nunn.conformance.check import Check
from nunn.conformance.program_checks import bad_numbers, stages
from nunn.formulas import Matrix, RowLoss, Step, concatenate, exp, sqrt, tanh, where
from nunn.formulas.activations import Linear, Relu, Softmax, Tanh
from nunn.formulas.losses import Quantile
from nunn.formulas.muon import Muon
from nunn.formulas.optimizers import Adam
from nunn.formulas.row_losses import Gaussian
from nunn.stages import Algebra, Parameter, Stage
from nunn.stages.normalization import LayerNorm, RmsNorm


class EveryCall(Stage):
    """Has each kind of call, in each of its forms."""

    name = "every_call"

    def outputs(self, inputs: int) -> int:
        return inputs + 3

    def parameters(self, inputs: int) -> list[Parameter]:
        return [Parameter("mix", (inputs, 3), is_weight=True), Parameter("shift", (1,), False)]

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        mix, shift = parameters
        scale = exp(mix.max(axis=0)) + mix.T.mean(axis=1).T
        mixed: Matrix = tanh(x @ mix * scale - x.max(axis=1)) + x[:, [0, -1, 0]]
        return concatenate([where(x > shift, x[:, ::-1], x * shift), mixed])


class Angle(RowLoss):
    name = "angle"

    def value(self, y: Matrix, t: Matrix) -> Matrix:
        return -(y * t).sum(axis=1) / sqrt((y * y).sum(axis=1) + 0.1)


class Factored(Delayed):
    """Its state for a matrix changes places, and its step needs a row's and a column's sums."""

    name = "factored"

    def update_matrix(
        self, weights: Matrix, gradient: Matrix, state: Sequence[Matrix], step: Step
    ) -> tuple[Matrix, Sequence[Matrix]]:
        squares = gradient * gradient + 0.01
        size = sqrt(squares.mean(axis=0) + squares.mean(axis=1))
        rate = step.rate / (1 + 1 / step.number)
        return weights - rate * (gradient + state[2]) / size, [weights, state[2], state[1]]


NORMS = LayerNorm(), RmsNorm()
FIXED = [
    Case([7, 19, 3], Tanh(), ENDINGS[1], Factored(), 5, weighted=True, stages=(EveryCall(),)),
    Case([33, 70, 2], Relu(), ENDINGS[0], Adam(), 129, residual=True, stages=NORMS, **ALL_STAGES),
    Case([130, 257, 3], Tanh(), ENDINGS[0], OPTIMIZERS[0], 100, residual=True, average=0.9),
    Case([5, 1100, 2], Tanh(), ENDINGS[0], OPTIMIZERS[0], 3, stages=NORMS),
    Case([3, 5, 2], Tanh(), ENDINGS[0], OPTIMIZERS[0], 1100, stages=NORMS),
    Case([40, 70, 20, 4], Tanh(), (Linear(), Gaussian()), Muon(iterations=2), 64, scaled=True),
    Case([129, 170, 200, 2], Tanh(), ENDINGS[0], Muon(iterations=1), 9),
    Case([4, 6, 6], Tanh(), (Linear(), Quantile(quantile=(0.1, 0.5, 0.9))), Adam(), 1),
    Case([40, 9, 5], Tanh(), (Softmax(), Angle()), Factored(), 33, seed=1, embedded=(4, 8)),
]
FEATURES = st.fixed_dictionaries(
    {"stages": st.sampled_from([NORMS[1:], NORMS[:1]]), "residual": st.booleans()}
)
PLAIN = cases.dense(cases.HIDDEN[:1], ENDINGS[:1], OPTIMIZERS[:1])
CASES = st.builds(lambda case, more: case._replace(**more), PLAIN, FEATURES)


def recorded_steps(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """All that holds for any other network."""
    bad_numbers(backend, dtype, case)
    return stages(backend, dtype, case)


CHECKS = [Check("recorded steps", recorded_steps, CASES, 6, FIXED)]
