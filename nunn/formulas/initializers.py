"""The built-in ways to draw a layer's first weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nunn.formulas.kinds import Initializer


class Glorot(Initializer):
    """Uniform, with a variance of 2 / (inputs + outputs)."""

    name = "glorot"

    def weights(self, inputs: int, outputs: int, random: "np.random.Generator") -> NDArray[Any]:
        bound = (6 / (inputs + outputs)) ** 0.5
        return random.uniform(-bound, bound, (outputs, inputs))


class He(Initializer):
    """Uniform, with a variance of 2 / inputs."""

    name = "he"

    def weights(self, inputs: int, outputs: int, random: "np.random.Generator") -> NDArray[Any]:
        bound = (6 / inputs) ** 0.5
        return random.uniform(-bound, bound, (outputs, inputs))


INITIALIZERS = (Glorot, He)
