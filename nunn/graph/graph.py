"""Nodes, the graph that they form, and its evaluation in NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import ClassVar

import numpy as np

from nunn.formulas.host import Array

_serials = count()


class Operation(ABC):
    """A function of one row. Calling it with nodes gives a new node."""

    kind: ClassVar[str]  # what the emitters know it by

    @abstractmethod
    def apply(self, *inputs: Array) -> Array:
        """What the operation means: [rows, outputs] from [rows, units], in the inputs' dtype."""

    def outputs(self, *widths: int) -> int:
        """The width of its result."""
        return max(widths)

    def __call__(self, *inputs: "Node") -> "Node":
        width = self.outputs(*(node.width for node in inputs))
        return Node(self, inputs, width, inputs[0].dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A vector of `width` numbers for each row."""

    operation: Operation
    inputs: tuple["Node", ...]
    width: int
    dtype: str
    serial: int = field(default_factory=lambda: next(_serials))  # greater than its inputs'


class Input(Operation):
    """What the caller gives."""

    kind = "input"

    def apply(self, *inputs: Array) -> Array:
        # Most operations work on whole columns, which are quickest in column order.
        return np.asfortranarray(inputs[0])


@dataclass(frozen=True, eq=False)
class Cast(Operation):
    """The same numbers, rounded to another dtype."""

    kind = "cast"

    dtype: str

    def apply(self, *inputs: Array) -> Array:
        return inputs[0].astype(self.dtype)

    def __call__(self, *inputs: Node) -> Node:
        [x] = inputs
        return x if x.dtype == self.dtype else Node(self, inputs, x.width, self.dtype)


def input_node(width: int, dtype: str = "float64") -> Node:
    """A new input for a graph."""
    return Node(Input(), (), width, dtype)


class Graph:
    """The nodes that lead from some inputs to one output."""

    def __init__(self, inputs: Sequence[Node], output: Node) -> None:
        self.inputs = inputs
        self.output = output
        self.readers: dict[Node, list[Node]] = {output: []}
        """For each node, the nodes that take it as an input."""
        waiting = [output]
        while waiting:
            node = waiting.pop()
            waiting += dict.fromkeys(each for each in node.inputs if each not in self.readers)
            for each in node.inputs:
                self.readers.setdefault(each, []).append(node)
        self.nodes = sorted(self.readers, key=lambda node: node.serial)
        """In an order in which they can be computed."""
        last_reader = {each: node for node in self.nodes for each in node.inputs}
        self.spent: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        """For each node, its inputs that no later node reads."""
        for each, node in last_reader.items():
            self.spent[node].append(each)

    def run(self, *arrays: Array) -> Array:
        """The output, [rows, width], for an array of [rows, width] for each input."""
        given = dict(zip(self.inputs, arrays, strict=True))
        values: dict[Node, Array] = {}
        for node in self.nodes:
            arguments = [values[each] for each in node.inputs] or [given[node]]
            values[node] = node.operation.apply(*arguments)
            for each in self.spent[node]:
                del values[each]
        return np.require(values[self.output], requirements=["C_CONTIGUOUS", "WRITEABLE"])

    def rewritten(self, rewrite: Callable[[Node, list[Node]], Node]) -> "Graph":
        """A graph with `rewrite(node, its rewritten inputs)` in place of each node."""
        new: dict[Node, Node] = {}
        for node in self.nodes:
            new[node] = rewrite(node, [new[each] for each in node.inputs])
        return Graph([new.get(each, each) for each in self.inputs], new[self.output])

    def in_dtype(self, dtype: str) -> "Graph":
        """The same computation, with every node in one dtype."""

        def rewrite(node: Node, inputs: list[Node]) -> Node:
            if not inputs:
                return input_node(node.width, dtype)
            return inputs[0] if isinstance(node.operation, Cast) else node.operation(*inputs)

        return self.rewritten(rewrite)
