"""How many threads a job is worth."""

import math
from typing import NamedTuple

# Costs are in vector multiply-adds, which take about a cycle each.
UPDATE_COST = 12  # of one vector of parameters
GATHER_COST = 16  # of one vector of inputs
TRANSPOSE_COST = 4  # of one vector of weights
NARROW_VECTORS = 3
BARRIER_COST = 2_500
CROSSING_COST = 12  # of one vector that moves from one core's cache to another's
WAKE_COST = 400_000


class Cut(NamedTuple):
    """Into how many parts a network is sliced, and whether its inputs are too."""

    parts: int
    slice_inputs: bool


def threads_for(cost: float, most: int) -> int:
    """For a job whose threads wait for each other only at its end."""
    return min(most, 1 + int(cost / WAKE_COST))


def has_narrow_start(sizes: tuple[int, ...], lanes: int) -> bool:
    """Sliced inputs cannot skip their zeros, so they are for a layer too narrow to gain by that."""
    inputs, units = (math.ceil(size / lanes) for size in sizes[:2])
    return units <= NARROW_VECTORS and inputs >= 2 * NARROW_VECTORS


def best_cut(
    sizes: tuple[int, ...], batch: int, lanes: int, threads: int, *, is_sparse: bool = False
) -> Cut:
    """The cheapest by a cost model. It never depends on timing, since it fixes a result's bits."""
    vectors = [-(-size // lanes) for size in sizes]

    def step_cost(cut: Cut) -> float:
        parts = cut.parts
        first = int(not cut.slice_inputs)
        own = [-(-count // parts) for count in vectors]
        cost: float = batch * GATHER_COST * (own[0] if cut.slice_inputs else vectors[0])
        cost += 0 if cut.slice_inputs else sizes[0] * own[1] * (2 * batch + UPDATE_COST)
        for layer in range(first, len(sizes) - 1):
            forward = own[layer] * lanes * vectors[layer + 1] * (batch + TRANSPOSE_COST)
            cost += forward + sizes[layer + 1] * own[layer] * (
                (2 if layer else 1) * batch + UPDATE_COST
            )
        if parts == 1:
            return cost
        shared = vectors[first + 1 : -1]
        crossing = (2 * sum(shared) + parts * vectors[-1]) * batch * (parts - 1) / parts
        barriers = (2 * len(shared) + 1) * math.log2(parts)
        return 1.1 * (cost + crossing * CROSSING_COST + barriers * BARRIER_COST)

    cuts = [Cut(parts, False) for parts in range(1, (threads if len(sizes) > 2 else 1) + 1)]
    if has_narrow_start(sizes, lanes) and not is_sparse:
        cuts += [Cut(parts, True) for parts in range(1, threads + 1)]
    return min(cuts, key=step_cost)
