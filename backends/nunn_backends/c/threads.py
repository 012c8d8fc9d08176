"""How many threads a job is worth, and how a training step is cut up among them.

Costs are in vector multiply-adds, which took an eighth of a nanosecond where they were measured.
"""

import math
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

UPDATE_COST = 12  # of one vector of parameters
GATHER_COST = 20  # of one vector of inputs
TRANSPOSE_COST = 4  # of one vector of weights
UNIT_COST = 12  # of one vector of a row's hidden units: its activation, slope and bias
SUM_COST = 4  # of adding one vector of a part's terms
ROW_COST, OUTPUT_COST = 25, 14  # in the output layer: of a row, and of each of its outputs
LAYER_COST = 1000  # of the calls for one layer
NARROW_VECTORS = 3
WAKE_COST = 400_000
CACHED_ROWS = 1024
SPILL_COST = 0.2  # as a share, for each doubling of the rows beyond those
MAX_STORED = 4 << 20  # vectors, in the gradients of all row parts
TRIPS = 3  # signals that a barrier costs a step: it also waits for stores, and for the first load
UNEVEN = 1.05  # threads never arrive together
MIN_GAIN = 1.05  # for which a cut is preferred to one with fewer threads
MAX_LOSS = 1.2  # to one part, of a cut whose team proves slow and whose parts run in turn


class Link(NamedTuple):
    """What cores pay to work together, as tests/benchmarks/cores.c measures it."""

    signal: float  # a barrier of two
    crossing: float  # a vector that one writes and another reads


NEAR = Link(320, 16)  # they share a cache
FAR = Link(1800, 80)  # they are on different dies


class SplitMasks(NamedTuple):
    """The fields of C's `Network` that say who does what."""

    parts: int = 1
    slice_inputs: bool = False
    share_output: bool = False
    row_parts: int = 1
    turns: int = 1  # row parts that each thread takes, so that a part's rows stay in its cache

    @property
    def threads(self) -> int:
        return self.parts * self.row_parts // self.turns


class Work(NamedTuple):
    """One step of a dense network."""

    sizes: tuple[int, ...]
    batch: int
    lanes: int

    def vectors(self) -> list[int]:
        """In each layer."""
        return [math.ceil(size / self.lanes) for size in self.sizes]

    def weight_vectors(self) -> int:
        """As one part holds them."""
        vectors = self.vectors()
        later = zip(self.sizes[2:], vectors[1:], strict=False)
        return self.sizes[0] * vectors[1] + sum(map(math.prod, later))

    def cut_by_rows(self, threads: int) -> list[SplitMasks]:
        """The one such cut, unless the rows are too few or the gradients too large."""
        most_parts = min(self.batch, MAX_STORED // self.weight_vectors())
        turns = min(math.ceil(self.batch / threads / CACHED_ROWS), most_parts // threads)
        return [SplitMasks(row_parts=threads * turns, turns=turns)] if turns else []

    def cost(self, cut: SplitMasks, link: Link) -> float:
        """For the slowest thread of a team."""
        own = self.arithmetic(cut) + self.overhead(cut)
        if cut.threads == 1:
            return own
        crossings, barriers = self._exchanges(cut)
        signals = TRIPS * barriers * math.ceil(math.log2(cut.threads))
        return UNEVEN * own + crossings * link.crossing + signals * link.signal

    def pooled_cost(self, cut: SplitMasks, link: Link) -> float:
        """The pool times the team, and one thread that runs its parts in turn."""
        in_turn = cut.threads * (self.arithmetic(cut) + self._calls()) + self._per_row(SplitMasks())
        return min(self.cost(cut, link), in_turn)

    def expected_cost(self, cut: SplitMasks) -> float:
        """Whether cores are near or far is not known, and can change while they run."""
        return fmean(self.pooled_cost(cut, link) for link in (NEAR, FAR))

    def arithmetic(self, cut: SplitMasks) -> float:
        """A thread's products, activations and updates."""
        rows = math.ceil(self.batch / cut.row_parts)
        sizes, vectors = self.sizes, self.vectors()
        own = [math.ceil(count / cut.parts) for count in vectors]
        update = UPDATE_COST if cut.row_parts == 1 else UPDATE_COST / cut.row_parts + SUM_COST
        cost: float = rows * UNIT_COST * sum(own[1:-1])
        if not cut.slice_inputs:
            cost += sizes[0] * own[1] * (2 * rows + update)
        for layer in range(0 if cut.slice_inputs else 1, len(sizes) - 1):
            own_units = min(own[layer] * self.lanes, sizes[layer])
            cost += own_units * vectors[layer + 1] * (rows + TRANSPOSE_COST)
            cost += rows * vectors[layer + 1] * SUM_COST if cut.parts > 1 else 0
            products = 2 if layer else 1  # nothing is passed back to the inputs
            cost += sizes[layer + 1] * own[layer] * (products * rows + update)
        spilling = 1 + SPILL_COST * math.log2(max(1, rows / CACHED_ROWS))
        return cut.turns * spilling * cost

    def overhead(self, cut: SplitMasks) -> float:
        """A thread's gathering, calls and loss, which parts may each have to do in full."""
        return self._calls() + self._per_row(cut)

    def _calls(self) -> float:
        return LAYER_COST * (len(self.sizes) - 1)

    def _per_row(self, cut: SplitMasks) -> float:
        inputs = math.ceil(self.vectors()[0] / (cut.parts if cut.slice_inputs else 1))
        gathering = self.batch * inputs * GATHER_COST
        loss = self._output_rows(cut) * (ROW_COST + OUTPUT_COST * self.sizes[-1])
        return (gathering + loss) * cut.turns / cut.row_parts

    def _output_rows(self, cut: SplitMasks) -> int:
        """Those whose output delta a part computes."""
        if not cut.share_output:
            return self.batch
        return min(self.batch, math.ceil(self.batch / cut.parts / self.lanes) * self.lanes)

    def _exchanges(self, cut: SplitMasks) -> tuple[float, int]:
        """The vectors that a thread reads from the others, and the barriers."""
        vectors = self.vectors()
        others = 1 - 1 / cut.threads
        if cut.row_parts > 1:  # a slice of every gradient, and then all the new parameters
            return (cut.turns + 1) * others * self.weight_vectors(), 2
        shared = vectors[1 if cut.slice_inputs else 2 : -1]  # their terms, and then their deltas
        crossings = 2 * others * self.batch * sum(shared)
        crossings += (cut.parts - 1) * self._output_rows(cut) * vectors[-1]
        if cut.share_output:
            crossings += (self.batch - self._output_rows(cut)) * vectors[-1]
        return crossings, 2 * len(shared) + 1 + cut.share_output


def threads_for(cost: float, most: int) -> int:
    """For a job whose threads wait for each other only at its end."""
    return min(most, 1 + int(cost / WAKE_COST))


def has_narrow_start(sizes: tuple[int, ...], lanes: int) -> bool:
    """Sliced inputs cannot skip their zeros, so they are for a layer too narrow to gain by that."""
    inputs, units = (math.ceil(size / lanes) for size in sizes[:2])
    return units <= NARROW_VECTORS and inputs >= 2 * NARROW_VECTORS


@lru_cache
def best_cut(
    work: Work, threads: int, *, by_inputs: bool = True, by_rows: bool = True
) -> SplitMasks:
    """The cheapest by the cost model. Timing has no say, since a cut fixes a result's bits."""
    slicings = [False] if len(work.sizes) > 2 else []
    if by_inputs and has_narrow_start(work.sizes, work.lanes):
        slicings.append(True)

    def cuts_for(count: int) -> list[SplitMasks]:
        cuts = [
            SplitMasks(parts=count, slice_inputs=slices, share_output=shares)
            for slices in slicings
            for shares in (False, True)
        ]
        return [*cuts, *work.cut_by_rows(count)] if by_rows else cuts

    best = min([SplitMasks(), *cuts_for(1)], key=work.expected_cost)
    worst_allowed = MAX_LOSS * work.expected_cost(best)
    for count in range(2, threads + 1):
        if count > 2 * best.threads + 2:  # twice the threads gained nothing, so no more will
            break
        safe = [cut for cut in cuts_for(count) if work.pooled_cost(cut, FAR) <= worst_allowed]
        cheapest = min(safe, key=work.expected_cost, default=best)
        if MIN_GAIN * work.expected_cost(cheapest) < work.expected_cost(best):
            best = cheapest
    return best
