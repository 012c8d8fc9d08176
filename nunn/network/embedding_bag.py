"""A learned vector for a bag of ids, such as a text's tokens or a level of a large category.

It follows fastText (Joulin, Grave, Bojanowski and Mikolov, 2016).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from nunn.errors import ConfigError
from nunn.formulas import Value, maximum, sqrt, trace, where
from nunn.formulas.matrices import Matrix
from nunn.network.algebra import Algebra, Array, taken_where, with_columns
from nunn.network.embedding import MAX_VALUES, Count
from nunn.network.stage import KernelStage, Parameter

# Next to nothing, so that an id that training never used adds next to nothing. Not zero, since a
# table and the weights after it cannot both start there.
FIRST_SPREAD = 0.01
MAX_SLOTS = 8192  # of one bag

Slots = Annotated[int, Field(ge=1, le=MAX_SLOTS)]


def _is_id(x: Value, count: Value) -> Value:
    return where(x >= -0.5, where(x < count - 0.5, 1, 0), 0)


IS_ID = trace(_is_id, 2)
FACTOR = trace(lambda ids, gain: gain / sqrt(maximum(ids, 1)), 2)


class BagLookup(NamedTuple):
    """Some neighbouring inputs that hold the ids of one bag."""

    first_slot: int  # among the slots of all the bags
    slots: int
    output: int  # the place of the first of its values
    count: int  # type: ignore[assignment]  # of the rows of its table
    size: int  # its number of values
    gain: float
    offset: int  # of its table, [count, size], among the stage's parameters


class Kept(NamedTuple):
    """What the way back needs."""

    inputs: int
    ids: list[Matrix]  # of each bag
    factors: list[Matrix]


class EmbeddingBag(KernelStage):
    """Its last inputs are slots for each bag's ids. A bag gives the sum of its ids' rows, times
    its gain, over the root of their number. A slot with no row's number in it is empty.

    The outputs are each bag's values, and then the other inputs as they are. An update changes
    only the rows of a table that have a gradient.
    """

    name = "embedding_bag"

    slots: tuple[Slots, ...] = Field(min_length=1)  # of each bag
    counts: tuple[Count, ...]  # an id runs from 0 to below this count
    sizes: tuple[Annotated[int, Field(ge=1, le=MAX_VALUES)], ...]
    gains: tuple[Annotated[float, Field(ge=1e-3, le=1e3)], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.slots) == len(self.counts) == len(self.sizes) == len(self.gains):
            raise ValueError("each bag needs its slots, a count, a size and a gain")
        return self

    @cached_property
    def lookups(self) -> tuple[BagLookup, ...]:
        """One for each bag."""
        found = []
        first_slot = output = offset = 0
        settings = zip(self.slots, self.counts, self.sizes, self.gains, strict=True)
        for slots, count, size, gain in settings:
            found.append(BagLookup(first_slot, slots, output, count, size, gain, offset))
            first_slot += slots
            output += size
            offset += count * size
        return tuple(found)

    @property
    def parameter_count(self) -> int:
        return sum(lookup.count * lookup.size for lookup in self.lookups)

    def output_sources(self, inputs: int) -> Array:
        """The input that each output is made from. For a bag, that is its first slot."""
        others = inputs - sum(self.slots)
        first_slots = [others + lookup.first_slot for lookup in self.lookups]
        return np.append(np.repeat(first_slots, self.sizes), np.arange(others))

    def outputs(self, inputs: int) -> int:
        if inputs < sum(self.slots):
            raise ConfigError(f"the bags take {sum(self.slots)} inputs, but there are {inputs}")
        return inputs - sum(self.slots) + sum(self.sizes)

    def parameters(self, inputs: int) -> list[Parameter]:
        return [Parameter("bag", (each.count, each.size), is_weight=True) for each in self.lookups]

    def initialize(self, parameters: Sequence[Array], random: "np.random.Generator") -> None:
        for table in parameters:
            table[...] = FIRST_SPREAD * random.standard_normal(table.shape, np.float32)

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        output, _ = self.forward_keeping(algebra, x, parameters)
        return output

    def forward_keeping(
        self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]
    ) -> tuple[Matrix, Kept]:
        kept = Kept(x.shape[-1], [], [])
        others = kept.inputs - sum(self.slots)
        output = algebra.take(x, self.output_sources(kept.inputs)[None])
        for lookup, table in zip(self.lookups, parameters, strict=True):
            ids = algebra.take(x, others + lookup.first_slot + np.arange(lookup.slots)[None])
            [is_id] = algebra.map(IS_ID, ids, algebra.constant(np.full((1, 1), lookup.count)))
            gain = algebra.constant(np.full((1, 1), lookup.gain))
            [factor] = algebra.map(FACTOR, algebra.reduce("sum", is_id, 1), gain)
            values = algebra.multiply(algebra.gather_sum(table, ids), factor)
            output = with_columns(algebra, output, _outputs_of(lookup), values)
            kept.ids.append(ids)
            kept.factors.append(factor)
        return output, kept

    def backward(
        self, algebra: Algebra, delta: Matrix, kept: Kept, parameters: Sequence[Matrix]
    ) -> Matrix:
        """An id has no slope."""
        inputs = np.arange(kept.inputs)[None]
        is_other = inputs < kept.inputs - sum(self.slots)
        return taken_where(algebra, delta, sum(self.sizes) + inputs, is_other)

    def gradients(
        self, algebra: Algebra, delta: Matrix, kept: Kept, parameters: Sequence[Matrix]
    ) -> list[Matrix]:
        found = []
        for lookup, ids, factor in zip(self.lookups, kept.ids, kept.factors, strict=True):
            of_sum = algebra.multiply(algebra.take(delta, _outputs_of(lookup)[None]), factor)
            found.append(algebra.scatter_add(ids, of_sum, lookup.count))
        return found


def _outputs_of(lookup: BagLookup) -> Array:
    return lookup.output + np.arange(lookup.size)
