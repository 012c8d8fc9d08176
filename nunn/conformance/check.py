"""What a check is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

from nunn.backend import ComputeBackend

# Tiles are powers of two or small multiples of them, and faults gather at their edges.
EDGES = [edge + step for edge in (4, 8, 16, 24, 32, 48, 64, 96, 128, 256) for step in (-1, 0, 1)]
SIZES = st.integers(1, 12) | st.sampled_from(EDGES)
# Past these, device code runs out of threads in a group, of shared memory, or of a 16-bit index.
# The checks of tall data go on from the last.
THRESHOLDS = [2**power for power in range(9, 16)]
SEEDS = st.integers(0, 2**16)


class Skipped(Exception):  # noqa: N818 (an answer, not an error)
    """Raised by a test, with the reason, if a backend need not pass it."""


@dataclass(frozen=True)
class Check:
    """A test of (backend, dtype, case). It may return the path that ran."""

    area: str
    test: Callable[[ComputeBackend[Any], np.dtype[Any], Any], str | None]
    cases: st.SearchStrategy[Any] | None = None
    examples: int = 0  # how many of `cases` are drawn
    always: Sequence[Any] = ()  # cases that a short random search might miss
