"""Dropout (Srivastava and others, 2014), with masks that any backend can compute for itself."""

from collections.abc import Sequence

import numpy as np

from nunn.formulas.matrices import Matrix, Shape
from nunn.graph.graph import Operation
from nunn.network.algebra import Algebra, Array
from nunn.network.stage import KernelStage


def mix(numbers: Array) -> Array:
    """MurmurHash3's finalizer: each bit of a uint32 changes about half the bits of the result."""
    numbers = (numbers ^ (numbers >> 16)) * np.uint32(0x85EBCA6B)
    numbers = (numbers ^ (numbers >> 13)) * np.uint32(0xC2B2AE35)
    return np.asarray(numbers ^ (numbers >> 16))


class Dropout(KernelStage):
    """In a training step, zeroes a share `rate` of its inputs and raises the rest to make up."""

    name = "dropout"
    is_implied = True
    is_random = True

    rate: float
    key: int  # a uint32 that differs by seed and by layer

    @property
    def threshold(self) -> int:
        """A unit is dropped if its draw, a uint32, is below this."""
        return int(self.rate * 2**32)

    @property
    def gain(self) -> float:
        """What a unit that is kept is multiplied by."""
        return 1 / (1 - self.rate)

    def mask(self, shape: Shape, step: int) -> Array:
        """0 or `gain`, for each row of a batch and each unit. No generator has to be saved."""
        rows, units = (np.arange(count, dtype=np.uint32) for count in shape)
        step_key = mix(np.array([(self.key + step) % 2**32], np.uint32))
        row_keys = mix(step_key + rows)
        draws = mix(row_keys[:, None] + units)
        return np.asarray((draws >= self.threshold) * self.gain)

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        return x

    def forward_keeping(
        self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]
    ) -> tuple[Matrix, Matrix]:
        mask = algebra.mask(self, x.shape)
        masked = algebra.multiply(x, mask)
        return masked, mask

    def backward(
        self, algebra: Algebra, delta: Matrix, mask: Matrix, parameters: Sequence[Matrix]
    ) -> Matrix:
        return algebra.multiply(delta, mask)

    def export(self, parameters: Sequence[Array]) -> list[Operation]:
        return []
