"""A whole prediction as data, so that a backend can run it in one call.

Each row has a list of float64 numbers. It starts as the row's inputs, followed by zeros. Steps and
networks read some places in that list, and write to others.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nunn.backend.plan import Plan
from nunn.formulas import Formula
from nunn.graph.hash_lookup import HashLookup
from nunn.graph.operations import Interpolate
from nunn.network.algebra import HOST, Array

Predictor = Callable[[Array], Array]
"""A compiled routine: [rows, inputs] to [rows, outputs], in float64. Threads may share one."""


class Terms(NamedTuple):
    """Each term is a formula of some numbers and then of its settings, and is added to a place."""

    formula: Formula
    sources: Array  # [number, term]: places, which no term of this step adds to
    settings: Array  # [setting, term]
    places: Array  # [term]: those that are equal are added to in order

    def add(self, numbers: Array, sums: Array) -> None:
        """What the step means. Both are [place, row], and in a routine they are one."""
        [terms] = HOST.map(self.formula, *numbers[self.sources], *self.settings[:, :, None])
        np.add.at(sums, self.places, terms)


class Ranks(NamedTuple):
    """A number's rank is k at its knot number k, straight between knots, and flat beyond them."""

    sources: Array  # [rank]
    knots: Sequence[Sequence[float]]  # of each: two or more, and rising
    places: Array  # [rank]

    def add(self, numbers: Array, sums: Array) -> None:
        """As for `Terms`."""
        sums[self.places] += Interpolate(self.knots).apply(numbers[self.sources].T).T


class Lookups(NamedTuple):
    """A row from each of some hash tables, under the hash of some numbers."""

    sources: Array  # [number]
    lookup: HashLookup
    places: Array  # [tables × the size of a row]

    def add(self, numbers: Array, sums: Array) -> None:
        """As for `Terms`."""
        sums[self.places] += self.lookup.apply(numbers[self.sources].T).T


RoutineStep = Terms | Ranks | Lookups


class Routine(NamedTuple):
    """Steps, then networks of one dtype, and then more steps."""

    inputs: int
    width: int  # the length of a row's list
    before: Sequence[RoutineStep]
    features_at: int  # the first place that the networks read
    networks: Sequence[tuple[Plan, Array]]  # each with its parameters
    results_at: int  # their outputs are written from here, one network after another
    after: Sequence[RoutineStep]
    outputs: Array  # places
    offsets: Sequence[int] = ()  # of each network's first place from `features_at`, if they differ

    @property
    def needs(self) -> set[str]:
        """What a backend's `compiles` must have."""
        needs = {"routine"}.union(*(plan.needs for plan, _ in self.networks))
        if self.offsets:
            needs.add("feature_offsets")
        if any(isinstance(step, Lookups) for step in [*self.before, *self.after]):
            needs.add("hash_lookups")
        return needs
