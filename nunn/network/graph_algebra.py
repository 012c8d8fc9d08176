"""The algebra in which a stage's `forward` writes its own export rule."""

from typing import NamedTuple

import numpy as np

from nunn.formulas import Formula, maximum, trace
from nunn.formulas.formula import Instruction
from nunn.formulas.matrices import Matrix, Reduction, Shape
from nunn.graph.gather_sum import GatherSum
from nunn.graph.graph import Node
from nunn.graph.operations import Affine, Elementwise, Gather, Sum
from nunn.network.algebra import Array, HostAlgebra

LARGER = trace(maximum, 2)


class Row(NamedTuple):
    """An example, as a node of a graph."""

    node: Node

    @property
    def shape(self) -> Shape:
        return 1, self.node.width


class GraphAlgebra(HostAlgebra):
    """What depends on the example becomes nodes. All else is computed now, in NumPy."""

    def matmul(
        self,
        a: Matrix,
        b: Matrix,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        plus: Matrix | None = None,
    ) -> Matrix:
        if not isinstance(a, Row):
            return super().matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b, plus=plus)
        weights = b if transpose_b else b.T
        bias = np.zeros(len(weights)) if plus is None else plus[0]
        dtype = a.node.dtype
        return Row(Affine(weights.astype(dtype, order="C"), bias.astype(dtype))(a.node))

    def map(self, formula: Formula, *inputs: Matrix) -> list[Matrix]:
        rows = [k for k, each in enumerate(inputs) if isinstance(each, Row)]
        if not rows:
            return super().map(formula, *inputs)
        others = [k for k in range(len(inputs)) if k not in rows]
        nodes = [inputs[k].node for k in rows]
        width = max(each.shape[1] for each in inputs)
        if all(node.width < width for node in nodes):  # a node is only as wide as its inputs
            nodes[0] = Gather(np.zeros(width, int))(nodes[0])
        vectors = [np.broadcast_to(inputs[k][0], width).astype(nodes[0].dtype) for k in others]
        reordered = _with_inputs_in_order(formula, rows + others)
        return [
            Row(Elementwise(reordered._replace(outputs=(output,)), vectors)(*nodes))
            for output in reordered.outputs
        ]

    def reduce(self, reduction: Reduction, matrix: Matrix, axis: int) -> Matrix:
        if not isinstance(matrix, Row):
            return super().reduce(reduction, matrix, axis)
        return Row(Sum()(matrix.node) if reduction == "sum" else _largest(matrix.node))

    def take(self, matrix: Matrix, columns: Array) -> Matrix:
        if not isinstance(matrix, Row):
            return super().take(matrix, columns)
        return Row(Gather(columns[0])(matrix.node))

    def gather_sum(self, table: Matrix, ids: Matrix) -> Matrix:
        return Row(GatherSum(table.astype(ids.node.dtype))(ids.node))


def _with_inputs_in_order(formula: Formula, order: list[int]) -> Formula:
    """The same function, whose input k was number `order[k]`."""

    def renumbered(numbers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(order.index(each) if each < formula.inputs else each for each in numbers)

    instructions = (Instruction(name, renumbered(own)) for name, own in formula.instructions)
    return formula._replace(instructions=tuple(instructions), outputs=renumbered(formula.outputs))


def _largest(node: Node) -> Node:
    """A graph has no operation for it, so halves are compared until one unit is left."""
    while node.width > 1:
        half = np.arange((node.width + 1) // 2)
        node = Elementwise(LARGER)(Gather(half)(node), Gather(half + node.width // 2)(node))
    return node
