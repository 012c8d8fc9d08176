"""Export rules: the operations that a stage may list, and the nodes that a list of them gives."""

from collections.abc import Iterable

import numpy as np

from nunn.graph.graph import Cast, Node, Operation
from nunn.graph.operations import Affine, Elementwise, Embed, RowSoftmax

__all__ = ["Affine", "Elementwise", "Embed", "RowSoftmax", "chained"]


def chained(operations: Iterable[Operation], x: Node) -> Node:
    """The node that the operations give in turn. Float64 vectors, as a scaling has, stay exact."""
    for operation in operations:
        vectors = operation.vectors if isinstance(operation, Elementwise) else ()
        dtype = "float64" if any(vector.dtype == np.float64 for vector in vectors) else x.dtype
        x = Cast(x.dtype)(operation(Cast(dtype)(x)))
    return x
