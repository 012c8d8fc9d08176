"""Layer normalization (Ba and others, 2016) and RMS normalization (Zhang and Sennrich, 2019)."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from nunn.formulas import Matrix, sqrt
from nunn.stages import Algebra, Array, Parameter, Stage


class RmsNorm(Stage):
    """Scales each row to a root mean square of 1, and then each unit by a learned gain."""

    name = "rms_norm"

    epsilon: float = Field(default=1e-5, ge=1e-20, le=1)

    def parameters(self, inputs: int) -> list[Parameter]:
        return [Parameter("gain", (inputs,), is_weight=False)]  # so that it does not decay

    def initialize(self, parameters: Sequence[Array], random: "np.random.Generator") -> None:
        parameters[0][...] = 1

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        [gain] = parameters
        factor = 1 / sqrt((x * x).mean(axis=1) + self.epsilon)
        return x * factor * gain


class LayerNorm(RmsNorm):
    """Scales each row to a mean of 0 and a variance of 1. A learned gain and bias follow."""

    name = "layer_norm"

    def parameters(self, inputs: int) -> list[Parameter]:
        return [*super().parameters(inputs), Parameter("bias", (inputs,), is_weight=False)]

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        gain, bias = parameters
        return super().forward(algebra, x - x.mean(axis=1), [gain]) + bias
