"""A pass through a network as data: a list of calls, which a backend can run without Python."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nunn.formulas import Formula
from nunn.formulas.matrices import Reduction, Shape
from nunn.network.algebra import Array
from nunn.network.dropout import Dropout
from nunn.network.embedding import Embedding


@dataclass(frozen=True, eq=False)
class Variable:
    """A matrix of a recording. With no `matrix` and no `values`, it lasts for one step."""

    shape: Shape
    matrix: Any = None  # the backend's, if it is part of the program's state
    values: Array | None = None  # if it is a constant

    @property
    def is_temporary(self) -> bool:
        return self.matrix is None and self.values is None


@dataclass(frozen=True, eq=False)
class Call:
    """One operation. Only a `Map` may write to a matrix that it reads."""

    inputs: tuple[Variable, ...]
    outputs: tuple[Variable, ...]


@dataclass(frozen=True, eq=False)
class Product(Call):
    """a b, from the inputs (a, b). A third input is a row that is added to each row."""

    transpose_a: bool
    transpose_b: bool


@dataclass(frozen=True, eq=False)
class Map(Call):
    """As the method `map`."""

    formula: Formula
    scalars_at: int | None = None  # if set, the formula's scalars are the step's, from there on

    @property
    def step_scalars(self) -> slice | None:
        """Where its scalars lie among those of a step, unless they are the formula's own."""
        start = self.scalars_at
        return None if start is None else slice(start, start + len(self.formula.scalars))


@dataclass(frozen=True, eq=False)
class Reduce(Call):
    """As the method `reduce`."""

    reduction: Reduction
    axis: int


@dataclass(frozen=True, eq=False)
class Take(Call):
    """out[i, j] = matrix[i, columns[i, j]]. Either one, if it has one row, is repeated."""

    columns: Array

    def flat_places(self) -> Array:
        """Where each element of the output lies in the input, with both taken as one vector."""
        rows, width = self.inputs[0].shape
        return np.asarray(np.arange(rows, dtype=np.int64)[:, None] * width + self.columns).ravel()


@dataclass(frozen=True, eq=False)
class Embed(Call):
    """An embedding's outputs, from the inputs (x, its parameters as one row)."""

    embedding: Embedding


@dataclass(frozen=True, eq=False)
class EmbedGradient(Call):
    """The gradient of that row, from the inputs (x, the row, the δ of the outputs)."""

    embedding: Embedding


@dataclass(frozen=True, eq=False)
class GatherSum(Call):
    """From the inputs (a table, ids): for each row of ids, the sum of those rows of the table.

    An id is rounded, and adds nothing if the table has no such row.
    """


@dataclass(frozen=True, eq=False)
class ScatterAdd(Call):
    """From the inputs (ids, values): zeros, with each row of values added under each of its ids."""


class Recording(NamedTuple):
    """In each step, `inputs`, `scalars` and `masks` get new values, and then the calls run."""

    dtype: np.dtype[Any]
    inputs: Sequence[Variable]  # each gets a batch's rows of its table
    scalars: Variable | None  # one row, if there is an update
    masks: dict[Variable, Dropout]
    calls: Sequence[Call]
    result: Variable
    moments: Sequence[Variable] = ()  # the optimizer's, in which tiny numbers may become zero
    one_thread: bool = False  # the plan's hint

    def variables(self) -> list[Variable]:
        """All of them, each once."""
        used = (each for call in self.calls for each in (*call.inputs, *call.outputs))
        return list(dict.fromkeys([*self.fed(), *used, self.result]))

    def fed(self) -> list[Variable]:
        """Those that are given to each step."""
        return [*self.inputs, *([self.scalars] if self.scalars else []), *self.masks]

    def spent(self) -> list[list[Variable]]:
        """For each call, the results of calls that nothing needs after it."""
        made = {each for call in self.calls for each in call.outputs if each.is_temporary}
        last_use = {
            each: number
            for number, call in enumerate(self.calls)
            for each in (*call.inputs, *call.outputs)
        }
        spent: list[list[Variable]] = [[] for _ in self.calls]
        for variable, number in last_use.items():
            if variable in made and variable is not self.result:
                spent[number].append(variable)
        return spent

    def shared_memory(self) -> dict[Variable, Variable]:
        """For each variable, the one whose memory it can use: itself, or one that is spent."""
        owners = {each: each for each in self.variables()}
        free: dict[Shape, list[Variable]] = {}
        for call, spent in zip(self.calls, self.spent(), strict=True):
            early = [each for each in spent if isinstance(call, Map) and each in call.inputs]
            for each in early:
                free.setdefault(each.shape, []).append(owners[each])
            for each in call.outputs:
                if each.is_temporary and free.get(each.shape):
                    owners[each] = free[each.shape].pop()
            for each in spent:
                if each not in early:
                    free.setdefault(each.shape, []).append(owners[each])
        return owners


class Feed(NamedTuple):
    """What some steps of a recording are given."""

    tables: Sequence[Any]  # the backend's matrices, one for each of the recording's inputs
    rows: Array  # int64, [step, row of the batch]: row numbers in those tables
    first_step: int = 0  # the number of the first step, for the masks
    scalars: Array | None = None  # [step, scalar]
