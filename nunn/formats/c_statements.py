"""Emits a graph as C statements, with as little of the stack as it can."""

from collections.abc import Iterator

import numpy as np

from nunn.backend import Array
from nunn.formats.c_types import REALS, Real, read_constant, type_of
from nunn.formats.definitions import Definitions, as_type
from nunn.formats.quantizing import QuantizedAffine, QuantizedEmbed, QuantizedGatherSum
from nunn.graph.gather_sum import GatherSum
from nunn.graph.graph import Graph, Node
from nunn.graph.hash_lookup import HashLookup
from nunn.graph.operations import (
    Affine,
    Elementwise,
    Embed,
    Gather,
    Interpolate,
    RowSoftmax,
    Scatter,
    Sum,
)

BLOCKS = (32, 4, 1)  # how many of a layer's outputs are summed at once, while so many are left

# A node of these kinds is an expression for one unit, and needs no array if one loop reads it.
_POINTWISE = {"cast", "gather", "elementwise", "interpolate"}
_TAKE_EXPRESSIONS = {"cast", "elementwise", "interpolate", "scatter", "sum"}


class Statements:
    """The body of a header's predict function. Each dtype's nodes share one scratch array."""

    def __init__(self, graph: Graph, name: str, define: Definitions) -> None:
        self._graph, self._name, self._define = graph, name, define
        self.reals = {dtype: real._replace(prefix=name.upper()) for dtype, real in REALS.items()}
        self.scratch: dict[str, int] = {}  # the length of each dtype's array
        self.lines: list[str] = []
        self._offsets: dict[Node, int] = {}  # of the nodes that are still to be read
        stored = [node for node in graph.nodes if node.inputs and not self._is_expression(node)]
        last_reader = {each: node for node in stored for each in self._arrays_read_by(node)}
        for node in stored:
            spent = [each for each in self._arrays_read_by(node) if last_reader[each] is node]
            self._allocate(node, spent)
            self.lines += self._statements(node)
            for each in spent:
                self._offsets.pop(each, None)
        self.lines.append(
            f"memcpy(output, {self._array(graph.output)}, {graph.output.width} * sizeof *output);"
        )

    def _is_expression(self, node: Node) -> bool:
        readers = self._graph.readers[node]
        if node.operation.kind not in _POINTWISE or len(readers) != 1:
            return False
        is_repeated = node.width < readers[0].width and readers[0].operation.kind == "elementwise"
        return readers[0].operation.kind in _TAKE_EXPRESSIONS and not is_repeated

    def _read_by(self, node: Node) -> Iterator[Node]:
        """The node's inputs, and the inputs of those that are expressions."""
        for each in node.inputs:
            yield each
            if self._is_expression(each):
                yield from self._read_by(each)

    def _arrays_read_by(self, node: Node) -> list[Node]:
        return [each for each in self._read_by(node) if not self._is_expression(each)]

    def _allocate(self, node: Node, spent: list[Node]) -> None:
        """A node overwrites a spent input if that is safe, or else gets the first free place."""
        steps = [node, *filter(self._is_expression, self._read_by(node))]
        if all(each.operation.kind in ("cast", "elementwise", "softmax") for each in steps):
            for each in spent:
                if each in self._offsets and (each.dtype, each.width) == (node.dtype, node.width):
                    self._offsets[node] = self._offsets[each]
                    return
        taken = [(at, each.width) for each, at in self._offsets.items() if each.dtype == node.dtype]
        offset = 0
        for at, width in sorted(taken):
            if at - offset >= node.width:
                break
            offset = at + width
        self._offsets[node] = offset
        self.scratch[node.dtype] = max(self.scratch.get(node.dtype, 0), offset + node.width)

    def _array(self, node: Node, start: int = 0) -> str:
        """A pointer to a stored node's units."""
        return (
            f"{self.reals[node.dtype]}s + {self._offsets[node] + start}" if node.inputs else "input"
        )

    def _unit(self, node: Node, k: str) -> str:
        """An expression for unit `k` of a node."""
        if self._is_expression(node):
            return self._expression(node, k)
        return f"({self._array(node)})[{k if node.width > 1 else 0}]"

    def _expression(self, node: Node, k: str) -> str:
        real = self.reals[node.dtype]
        match node.operation:
            case Gather(positions):
                return self._unit(node.inputs[0], self._position(positions, k))
            case Elementwise(formula, vectors):
                arguments = [self._unit(each, k) for each in node.inputs]
                arguments += [self._setting(vector, real, k) for vector in vectors]
                return f"{self._define.formula(formula, real.dialect)}({', '.join(arguments)})"
            case Interpolate(knots) as operation:
                all_knots = self._define.array("knots", np.concatenate(knots), real.dtype)
                starts = self._define.array("starts", operation.starts, "int32")
                value = self._unit(node.inputs[0], k)
                return f"{self._name}_interpolate({all_knots}, {starts} + {k}, {value})"
        return f"({real}){self._unit(node.inputs[0], k)}"

    def _position(self, positions: Array, k: str) -> str:
        if not positions.any():
            return "0"
        if (np.diff(positions) == 1).all():
            return f"{positions[0]} + {k}"
        return self._constant(self._define.array("positions", positions), k)

    def _setting(self, vector: Array, real: Real, k: str) -> str:
        if (vector == vector[0]).all():
            return real.number(as_type(vector, real.dtype)[0])
        return self._constant(self._define.array("settings", vector, real.dtype), k)

    def _constant(self, array: str, k: str) -> str:
        return read_constant(self._name, type_of(self._define.arrays[array]), f"{array}[{k}]")

    def _statements(self, node: Node) -> Iterator[str]:
        name, array, y = self._name, self._define.array, self._array(node)
        x, real = node.inputs[0], self.reals[node.dtype]
        match node.operation:
            case Scatter(by_input):
                for each, positions in zip(node.inputs, by_input, strict=True):
                    target = f"({y})[{self._position(positions, 'k')}]"
                    yield _loop(each.width, f"{target} = {self._unit(each, 'k')}")
            case Sum(width):
                yield _loop(width, f"({y})[k] = 0")
                yield _loop(x.width, f"({y})[k % {width}] += {self._unit(x, 'k')}")
            case Affine(weights, bias):
                w, b = (
                    array("weights", _in_blocks(weights), real.dtype),
                    array("biases", bias, real.dtype),
                )
                yield f"{name}_affine({w}, {b}, {x.width}, {node.width}, {self._array(x)}, {y});"
            case QuantizedAffine(weights, scales, bias, max_input):
                self.scratch["int16"] = max(self.scratch.get("int16", 0), x.width)
                w = f"{array('weights', weights, 'int8')}, {array('scales', scales, 'float32')}"
                sizes = f"{array('biases', bias, 'float32')}, {x.width}, {node.width}, {max_input}"
                yield f"{name}_quantized_affine({w}, {sizes}, {self._array(x)}, int16_ts, {y});"
            case RowSoftmax():
                yield f"{name}_softmax({self._array(x)}, {y}, {node.width});"
            case Embed() as embed:
                yield from self._embedding(node, embed)
            case HashLookup() as lookup:
                yield self._hash_lookup(node, lookup)
            case GatherSum() as bag:
                yield self._gather_sum(node, bag)
            case _:
                yield _loop(node.width, f"({y})[k] = {self._expression(node, 'k')}")

    def _hash_lookup(self, node: Node, lookup: HashLookup) -> str:
        array, [x], (hashes, rows) = self._define.array, node.inputs, lookup.joined
        arguments = [
            array("multipliers", lookup.multipliers),
            array("starts", lookup.starts, "int32"),
            array("hashes", hashes),
            array("rows", rows, "float32"),
            f"{x.width}, {len(lookup.tables)}, {lookup.size}",
            self._array(x),
            self._array(node),
        ]
        return f"{self._name}_hash_lookup({', '.join(arguments)});"

    def _gather_sum(self, node: Node, bag: GatherSum) -> str:
        real, [ids] = self.reals[node.dtype], node.inputs
        dtype, scale = (
            ("int8", bag.scale) if isinstance(bag, QuantizedGatherSum) else (real.dtype, 1)
        )
        table = f"{self._define.array('tables', bag.table, dtype)}, {real.number(scale)}"
        sizes = f"{len(bag.table)}, {node.width}, {ids.width}"
        return (
            f"{self._name}_gather_sum({table}, {sizes}, {self._array(ids)}, {self._array(node)});"
        )

    def _embedding(self, node: Node, embed: Embed) -> Iterator[str]:
        array, real, [x] = self._define.array, self.reals[node.dtype], node.inputs
        if start := len(embed.factors):
            product = f"{self._setting(embed.factors, real, 'k')} * {self._unit(x, 'k')}"
            yield _loop(start, f"({self._array(node)})[k] = {product}")
        for number, tables in enumerate(embed.tables):
            if isinstance(embed, QuantizedEmbed):
                scales = array("scales", embed.scales[number], "float32")
                rows = f"{array('tables', tables.rows, 'int8')}, {scales}"
            else:
                rows = array("tables", tables.rows, real.dtype)
            inputs, lasts = (
                array("inputs", tables.inputs, "int32"),
                array("lasts", tables.counts, "int32"),
            )
            sizes = f"{len(tables.inputs)}, {tables.rows.shape[1]}, {int(tables.are_ranks)}"
            arrays = f"{self._array(x)}, {self._array(node, start)}"
            yield f"{self._name}_look_up({rows}, {inputs}, {lasts}, {sizes}, {arrays});"
            start += tables.width


def _loop(count: int, statement: str) -> str:
    return f"for (int k = 0; k < {count}; k++) {statement};"


def _in_blocks(weights: Array) -> Array:
    """Each block of outputs as [inputs, its outputs], so that a layer reads straight through."""
    blocks = []
    for size in BLOCKS:
        whole = len(weights) // size * size
        blocks.append(weights[:whole].reshape(-1, size, weights.shape[1]).mT.ravel())
        weights = weights[whole:]
    return np.concatenate(blocks)
