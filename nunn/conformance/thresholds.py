"""Checks on both sides of the sizes at which device code changes its path.

Each dimension climbs through the thresholds alone. Then several grow together, so that the bytes of
a matrix or of a network pass those of shared memory and of the caches.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from nunn.backend import ComputeBackend
from nunn.conformance import array_checks
from nunn.conformance.cases import ALL_STAGES, ENDINGS, OPTIMIZERS, Case
from nunn.conformance.check import THRESHOLDS, Check
from nunn.conformance.program_checks import Trial, gradients, one_step
from nunn.conformance.recorded_checks import EveryCall
from nunn.formulas.activations import Relu, Tanh

SMALL = [2, 3, 5, 8, 17]
# Squares of 4 KiB to 8 MiB. Tiled code often has a path of its own for whole tiles.
SIDES = [32, 45, 64, 91, 112, 128, 181, 256, 363, 512, 725, 1024]
MAX_LAYER_SIDE = 725
MAX_VARIED = 100_000  # numbers in a matrix. Larger networks get formulas with a quick reference.


def _ladder(dimensions: int) -> Iterator[list[int]]:
    """Sizes with one dimension just past a threshold or, for the lower ones, also on it."""
    random = np.random.default_rng(dimensions)
    for size in [*THRESHOLDS[:4], *(each + 1 for each in THRESHOLDS)]:
        for dimension in range(dimensions):
            sizes = random.choice(SMALL, dimensions).tolist()
            sizes[dimension] = size
            yield sizes


def _array_cases() -> Iterator[array_checks.Case]:
    sizes = [*_ladder(3), *([side] * 3 for side in SIDES[:-2])]
    sizes += [[1024, 1025, 3], [3, 1025, 1024], [1025, 3, 1024], [1449, 1449, 1]]
    for number, (rows, depth, columns) in enumerate(sizes):
        yield array_checks.Case(rows, depth, columns, number % 2 == 1, number % 4 > 1, number)


def _network_cases() -> Iterator[Case]:
    shapes = list(_ladder(4))
    shapes += [[min(side, 256), side, side, 16] for side in SIDES if side <= MAX_LAYER_SIDE]
    shapes += [[1025, 1025, 9, 3], [1025, 9, 1025, 3], [1025, 3, 9, 513], [3, 9, 1025, 1025]]
    for number, (batch, *sizes) in enumerate(shapes):
        # The periods have no common factor, so that each dimension meets each choice.
        hidden = Relu() if number % 7 < 3 else Tanh()
        stages = ALL_STAGES if number % 5 < 2 else {}
        is_large = max(map(math.prod, combinations([batch, *sizes], 2))) > MAX_VARIED
        choice = 0 if is_large else number % 3
        yield Case(sizes, hidden, ENDINGS[choice], OPTIMIZERS[choice], batch, seed=number, **stages)
    for batch, inputs in [(2, 70_001), (4097, 3), (2, 4097), (257, 300)]:  # as recorded steps
        yield Case([inputs, 2], Tanh(), ENDINGS[0], OPTIMIZERS[0], batch, stages=(EveryCall(),))
    yield Case([3, *[2] * 70, 2], Tanh(), ENDINGS[0], OPTIMIZERS[0], 2)


def thresholds(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Any) -> str | None:
    """The array methods, or a network's prediction, gradient and step."""
    if isinstance(case, array_checks.Case):
        array_checks.memory(backend, dtype, case)
        array_checks.products(backend, dtype, case)
        return None
    gradients(backend, dtype, case)
    trial = Trial(backend, dtype, case)
    return one_step(trial, trial.rows, trial.order[: case.batch])


CHECKS = [Check("thresholds", thresholds, always=[*_array_cases(), *_network_cases()])]
