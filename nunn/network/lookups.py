"""How an embedding turns a rank, or a level's number, into several learned values.

An input is cut into pieces: a ramp for each step of a rank, or a 0 or 1 for each level. Each piece
has a learned row of values, and the result is the sum of the pieces times their rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nunn.formulas import Value, maximum, minimum, trace, where
from nunn.formulas.derivative import derivative
from nunn.formulas.matrices import Matrix
from nunn.graph.operations import LookupTables
from nunn.network.algebra import HOST, Algebra, Array
from nunn.network.stage import Parameter


def ramp(x: Value, low: Value, width: Value) -> Value:
    """From −½ at the knot `low` to ½ at the next. At a knot, the upper ramp has the slope."""
    return minimum(maximum(0, (x - low) / width), 1) - 0.5


def _is_level(x: Value, number: Value) -> Value:
    return where(x >= number - 0.5, where(x < number + 0.5, 1, 0), 0)


RANK_PIECE = trace(lambda rank, number: ramp(rank, number, 1), 2)
RANK_PIECE_SLOPE = trace(lambda rank, number: derivative(ramp(rank, number, 1), rank), 2)
LEVEL_PIECE = trace(_is_level, 2)


class Lookup(NamedTuple):
    """One input that is embedded."""

    is_rank: bool  # and not a level's number
    input: int
    output: int  # the place of the first of its values
    count: int  # type: ignore[assignment]  # of pieces
    size: int  # its number of values
    gate: int
    gain: float  # multiplies its rows
    offset: int  # of its rows, [count, size], among the embedding's parameters


class LookupGroup:
    """Neighbouring lookups of one kind, which a pass handles in one product."""

    def __init__(self, lookups: Sequence[Lookup]) -> None:
        self._lookups = lookups
        self.are_ranks = lookups[0].is_rank
        self._size = lookups[0].size
        self._counts = [lookup.count for lookup in lookups]

    def parameter(self) -> Parameter:
        """The rows of all their pieces."""
        name = "ramps" if self.are_ranks else "levels"
        return Parameter(name, (sum(self._counts), self._size), is_weight=True)

    def inputs(self) -> Array:
        """Their places among the embedding's inputs."""
        return np.array([lookup.input for lookup in self._lookups])

    def outputs(self) -> Array:
        """The places of their values among its outputs."""
        return self._lookups[0].output + np.arange(len(self._lookups) * self._size)

    def pieces(self, algebra: Algebra, x: Matrix) -> Matrix:
        """[rows, pieces]."""
        formula = RANK_PIECE if self.are_ranks else LEVEL_PIECE
        [pieces] = algebra.map(formula, *self._by_piece(algebra, x))
        return pieces

    def weights(self, algebra: Algebra, table: Matrix) -> Matrix:
        """[pieces, outputs]: each piece's row under its own lookup's outputs, and else zeros."""
        repeated = algebra.matmul(table, algebra.constant(self._repeats()))
        return algebra.multiply(repeated, algebra.constant(self._gains()))

    def gradient(self, algebra: Algebra, delta: Matrix, pieces: Matrix) -> Matrix:
        """The table's, from the δ of their outputs."""
        of_weights = algebra.matmul(pieces, delta, transpose_a=True)
        of_repeated = algebra.multiply(of_weights, algebra.constant(self._gains()))
        return algebra.matmul(of_repeated, algebra.constant(self._repeats()), transpose_b=True)

    def input_delta(self, algebra: Algebra, delta: Matrix, x: Matrix, table: Matrix) -> Matrix:
        """The δ of each rank, from that of their outputs."""
        of_pieces = algebra.matmul(delta, self.weights(algebra, table), transpose_b=True)
        [slopes] = algebra.map(RANK_PIECE_SLOPE, *self._by_piece(algebra, x))
        by_piece = algebra.multiply(of_pieces, slopes)
        return algebra.matmul(by_piece, algebra.constant(self._owners()))

    def exported(self, table: Array, gates: Array) -> LookupTables:
        """The values at each whole number, from 0 to a lookup's count."""
        found = []
        by_lookup = np.split(table.astype(np.float64), np.cumsum(self._counts)[:-1])
        for lookup, rows in zip(self._lookups, by_lookup, strict=True):
            if self.are_ranks:
                ranks = np.arange(lookup.count + 1.0)
                [pieces] = HOST.map(RANK_PIECE, ranks[:, None], ranks[None, :-1])
                values = pieces @ rows
            else:
                values = np.vstack([rows, np.zeros(self._size)])
            found.append(gates[lookup.gate] * lookup.gain * values)
        return LookupTables(self.are_ranks, self.inputs(), np.array(self._counts), np.vstack(found))

    def _by_piece(self, algebra: Algebra, x: Matrix) -> tuple[Matrix, Matrix]:
        """Each piece's input, and its number within its lookup."""
        numbers = np.concatenate([np.arange(count) for count in self._counts])
        inputs = algebra.take(x, self.inputs()[None])
        repeated = algebra.matmul(inputs, algebra.constant(self._owners()), transpose_b=True)
        return repeated, algebra.constant(numbers[None])

    def _owners(self) -> Array:
        """[pieces, lookups]: 1 where a piece belongs."""
        return np.eye(len(self._counts)).repeat(self._counts, axis=0)

    def _gains(self) -> Array:
        """[pieces, outputs]: a lookup's gain where a piece belongs."""
        gains = [lookup.gain for lookup in self._lookups]
        return np.asarray((self._owners() * gains).repeat(self._size, axis=1))

    def _repeats(self) -> Array:
        """[size, outputs]: a product with it repeats a row for each lookup."""
        return np.tile(np.eye(self._size), len(self._lookups))
