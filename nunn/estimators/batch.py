"""What one call of `fit` or `partial_fit` was given, once it is checked."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nunn.backend import Array
from nunn.data.arrays import SparseRows, as_sparse
from nunn.data.dataset import checked_weights
from nunn.models.layers import Layer
from nunn.tables.io.table import Table
from nunn.tables.io.values import cells_of_values


class Targets(NamedTuple):
    """Values, one column of classes, or several columns of labels, whose classes are 0 and 1."""

    y: Array  # [rows, targets]
    classes: Array | None = None

    @property
    def are_labels(self) -> bool:
        return self.classes is not None and self.y.shape[1] > 1

    def output(self, for_values: Callable[[], str]) -> Layer:
        """The last layer of a single network. `for_values` names the activation for values."""
        if self.classes is None:
            return Layer(self.y.shape[1], for_values())
        if self.are_labels:
            return Layer(self.y.shape[1], "sigmoid")
        return Layer(len(self.classes), "softmax")

    def numbered(self) -> Array:
        """`y`, with class numbers in place of the labels."""
        if self.classes is None or self.are_labels:
            return self.y
        return np.searchsorted(self.classes, self.y[:, 0])

    def beside(self, inputs: Table) -> tuple[Table, list[str]]:
        """One table of the inputs and the targets, and the targets' names: y0, y1 and so on."""
        names = [f"y{k}" for k in range(self.y.shape[1])]
        while inputs.columns.keys() & names:
            names = [f"{name}_" for name in names]
        pairs = zip(names, self.y.T, strict=True)
        columns = {name: cells_of_values(name, values) for name, values in pairs}
        return replace(inputs, columns=inputs.columns | columns), names


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    """A weight for each row, where one number stands for all of them."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    return checked_weights(np.full(rows, weights) if weights.ndim == 0 else weights, rows)


class Batch(NamedTuple):
    """The rows of one call. `x` is a table for a table model, and a matrix for a single network."""

    x: Table | Array | SparseRows
    targets: Targets
    weights: Array | None

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """One batch of all the rows, with no weights."""
        parts = [batch.x for batch in batches]
        y = np.concatenate([batch.targets.y for batch in batches])
        targets = batches[0].targets._replace(y=y)
        if tables := [part for part in parts if isinstance(part, Table)]:
            first = tables[0]
            whole = Table.joined([each.renamed(list(first.columns)) for each in tables])
            return cls(replace(whole, has_names=first.has_names), targets, None)
        x = sparse.vstack([_for_scipy(part) for part in parts if not isinstance(part, Table)])
        return cls(as_sparse(x, "X", x.shape[1], "inputs"), targets, None)


def _for_scipy(x: Array | SparseRows) -> sparse.csr_array:
    if not isinstance(x, SparseRows):
        return sparse.csr_array(x)
    return sparse.csr_array((x.matrix.values, x.matrix.columns, x.matrix.starts), x.shape)
