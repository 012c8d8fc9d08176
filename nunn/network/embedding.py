"""A learned step for each column of a table, in front of the first layer.

The embedding of numbers follows Gorishniy, Rubachev and Babenko (2022), and the gates follow
RealMLP's scaling layer (Holzmüller, Grinsztajn and Steinwart, 2024).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from nunn.errors import ConfigError
from nunn.formulas.matrices import Matrix
from nunn.graph.graph import Operation
from nunn.graph.operations import Embed
from nunn.network.algebra import Algebra, Array, taken_where, with_columns
from nunn.network.lookups import Lookup, LookupGroup
from nunn.network.stage import KernelStage, Parameter

FIRST_SPREAD = 0.4  # of an embedding's random values, so that a column starts as mostly its number
RAMP_GAIN = 4.0  # over the root of their count, so that many ramps learn no faster than few
MAX_VALUES = 64  # of one lookup

Count = Annotated[int, Field(ge=1, le=2**22)]  # a float32 holds each half up to there


class Kept(NamedTuple):
    """What the way back needs."""

    x: Matrix
    ramps: Matrix | None  # the ranks' pieces. A category's are too many to keep.
    ungated: Matrix


class Embedding(KernelStage):
    """Its inputs are plain ones, then a rank for each of `ramps`, then a level's number for each
    of `levels`. A plain input stays one value, and each of the others becomes several learned
    ones. Every value is then multiplied by the learned gate of its column."""

    name = "embedding"

    columns: tuple[NonNegativeInt, ...] = Field(min_length=1)  # of each input
    ramps: tuple[Count, ...] = ()  # a rank runs from 0 to this count
    levels: tuple[Count, ...] = ()  # a level's number runs from 0 to below this count
    rank_size: int = Field(default=4, ge=0, le=MAX_VALUES)  # with 0, the ranks are not read
    level_size: int = Field(default=8, ge=1, le=MAX_VALUES)
    gate_gain: float = Field(default=1.0, ge=1e-3, le=1e3)  # a gate over its parameter

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.plain < 0 or not (self.plain or self.lookups):
            raise ValueError("each input needs a column, and one at least must be read")
        if self.gate_count > len(self.columns):
            raise ValueError("columns are numbered from 0")
        return self

    @property
    def plain(self) -> int:
        """How many inputs are only gated."""
        return len(self.columns) - len(self.ramps) - len(self.levels)

    @cached_property
    def gate_count(self) -> int:
        return max(self.columns) + 1

    @cached_property
    def lookups(self) -> tuple[Lookup, ...]:
        """The ranks that are read, and then the categories."""
        found = []
        output, offset = self.plain, 0
        for number, count in enumerate([*self.ramps, *self.levels]):
            is_rank = number < len(self.ramps)
            size = self.rank_size if is_rank else self.level_size
            gain = RAMP_GAIN / count**0.5 if is_rank else 1.0
            place = self.plain + number
            if size:
                gate = self.columns[place]
                found.append(Lookup(is_rank, place, output, count, size, gate, gain, offset))
            output += size
            offset += count * size
        return tuple(found)

    @cached_property
    def gates_offset(self) -> int:
        """Its parameters are those of each lookup in turn, and then the gates'."""
        return sum(lookup.count * lookup.size for lookup in self.lookups)

    @property
    def parameter_count(self) -> int:
        return self.gates_offset + self.gate_count

    @property
    def width(self) -> int:
        """The number of outputs."""
        return self.plain + sum(lookup.size for lookup in self.lookups)

    def output_sources(self) -> Array:
        """The input that each output is made from."""
        sources = [lookup.input for lookup in self.lookups for _ in range(lookup.size)]
        return np.array([*range(self.plain), *sources])

    def outputs(self, inputs: int) -> int:
        if inputs != len(self.columns):
            raise ConfigError(f"the embedding takes {len(self.columns)} inputs, not {inputs}")
        return self.width

    def parameters(self, inputs: int) -> list[Parameter]:
        gates = Parameter("gates", (self.gate_count,), is_weight=True)
        return [*(group.parameter() for group in self._groups()), gates]

    def initialize(self, parameters: Sequence[Array], random: "np.random.Generator") -> None:
        """Every gate starts open."""
        *tables, gates = parameters
        for group, table in zip(self._groups(), tables, strict=True):
            spread = FIRST_SPREAD / RAMP_GAIN if group.are_ranks else FIRST_SPREAD
            table[...] = random.normal(0, spread, table.shape)
        gates[...] = 1 / self.gate_gain

    def forward(self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]) -> Matrix:
        output, _ = self.forward_keeping(algebra, x, parameters)
        return output

    def forward_keeping(
        self, algebra: Algebra, x: Matrix, parameters: Sequence[Matrix]
    ) -> tuple[Matrix, Kept]:
        *tables, gates = parameters
        ungated = algebra.take(x, self.output_sources()[None])
        ramps = None
        for group, table in zip(self._groups(), tables, strict=True):
            pieces = group.pieces(algebra, x)
            ramps = pieces if group.are_ranks else ramps
            values = algebra.matmul(pieces, group.weights(algebra, table))
            ungated = with_columns(algebra, ungated, group.outputs(), values)
        output = algebra.multiply(ungated, self._gates_by_output(algebra, gates))
        return output, Kept(x, ramps, ungated)

    def backward(
        self, algebra: Algebra, delta: Matrix, kept: Kept, parameters: Sequence[Matrix]
    ) -> Matrix:
        """A level's number has no slope."""
        *tables, gates = parameters
        delta = algebra.multiply(delta, self._gates_by_output(algebra, gates))
        by_input = self._of_plain_inputs(algebra, delta)
        for group, table in zip(self._groups(), tables, strict=True):
            if group.are_ranks:
                own = algebra.take(delta, group.outputs()[None])
                by_rank = group.input_delta(algebra, own, kept.x, table)
                by_input = with_columns(algebra, by_input, group.inputs(), by_rank)
        return by_input

    def gradients(
        self, algebra: Algebra, delta: Matrix, kept: Kept, parameters: Sequence[Matrix]
    ) -> list[Matrix]:
        gated = algebra.multiply(delta, self._gates_by_output(algebra, parameters[-1]))
        found = []
        for group in self._groups():
            pieces = kept.ramps if group.are_ranks else group.pieces(algebra, kept.x)
            own = algebra.take(gated, group.outputs()[None])
            found.append(group.gradient(algebra, own, pieces))
        by_output = algebra.reduce("sum", algebra.multiply(delta, kept.ungated), 0)
        return [*found, self._sum_by_gate(algebra, self._with_gain(algebra, by_output))]

    def export(self, parameters: Sequence[Array]) -> list[Operation]:
        """The gates are multiplied into the tables."""
        *tables, gate_parameters = parameters
        gates = self.gate_gain * gate_parameters.astype(np.float64)
        pairs = zip(self._groups(), tables, strict=True)
        factors = gates[list(self.columns[: self.plain])]
        return [Embed(factors, [group.exported(table, gates) for group, table in pairs])]

    def _groups(self) -> list[LookupGroup]:
        """The ranks together, and each category alone, since it may have thousands of levels."""
        ranks = [lookup for lookup in self.lookups if lookup.is_rank]
        categories = [[lookup] for lookup in self.lookups if not lookup.is_rank]
        return [LookupGroup(each) for each in (ranks, *categories) if each]

    def _of_plain_inputs(self, algebra: Algebra, gated_delta: Matrix) -> Matrix:
        """The δ of the inputs, with zeros for those that are looked up."""
        inputs = np.arange(len(self.columns))[None]
        return taken_where(algebra, gated_delta, inputs, inputs < self.plain)

    def _output_gates(self) -> Array:
        return np.asarray(np.array(self.columns)[self.output_sources()])

    def _with_gain(self, algebra: Algebra, matrix: Matrix) -> Matrix:
        return algebra.multiply(matrix, algebra.constant(np.full((1, 1), self.gate_gain)))

    def _gates_by_output(self, algebra: Algebra, gates: Matrix) -> Matrix:
        return self._with_gain(algebra, algebra.take(gates, self._output_gates()[None]))

    def _sum_by_gate(self, algebra: Algebra, by_output: Matrix) -> Matrix:
        """Each gate's outputs are put under each other, and added up."""
        gates = self._output_gates()
        counts = np.bincount(gates, minlength=self.gate_count)
        depths = np.arange(counts.max())[:, None]
        firsts = np.cumsum(counts) - counts
        outputs = np.argsort(gates).take(firsts + depths, mode="clip")
        return algebra.reduce("sum", taken_where(algebra, by_output, outputs, depths < counts), 0)
