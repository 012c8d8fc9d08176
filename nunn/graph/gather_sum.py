"""The operation that adds up some rows of a table, as an embedding bag does."""

from dataclasses import dataclass

import numpy as np

from nunn.formulas.host import Array
from nunn.graph.graph import Operation


def _entries(ids: Array, count: int) -> tuple[Array, Array]:
    """For each id that rounds to a row of the table: the example that has it, and that row."""
    is_row = (ids >= -0.5) & (ids < count - 0.5)
    return is_row.nonzero()[0], np.minimum(ids[is_row] + 0.5, count - 1).astype(np.intp)


def _sums_by(numbers: Array, count: int, rows: Array) -> Array:
    """[count, size]: the sum of the `rows` that have each number."""
    return np.column_stack([np.bincount(numbers, column, count) for column in rows.T])


def gather_sum(table: Array, ids: Array) -> Array:
    """[examples, size]: the sum of the table's rows under each example's ids."""
    examples, rows = _entries(ids, len(table))
    return _sums_by(examples, len(ids), table[rows])


def scatter_add(ids: Array, values: Array, count: int) -> Array:
    """[count, size]: zeros, with each example's values added to the rows under its ids."""
    examples, rows = _entries(ids, count)
    return _sums_by(rows, count, values[examples])


@dataclass(frozen=True, eq=False)
class GatherSum(Operation):
    """The sum of a row for each unit. A unit is rounded, and adds nothing if no row has it."""

    kind = "gather_sum"

    table: Array  # [count, size]

    def apply(self, *inputs: Array) -> Array:
        return gather_sum(self.table, inputs[0]).astype(inputs[0].dtype)

    def outputs(self, *widths: int) -> int:
        return int(self.table.shape[1])
