"""Lowers a graph to a routine, which a backend can run in one call."""

from collections.abc import Sequence

import numpy as np

from nunn.backend.interface import Declined
from nunn.backend.routine import Lookups, Ranks, Routine, RoutineStep, Terms
from nunn.formulas import Formula
from nunn.graph.graph import Cast, Graph, Node
from nunn.graph.hash_lookup import HashLookup
from nunn.graph.operations import CallNetwork, Elementwise, Gather, Interpolate, Scatter, Sum
from nunn.network.algebra import COPY, Array


def lowered(graph: Graph) -> Routine:
    """The routine for a graph. It raises `Declined` if some operation has no step."""
    [values] = graph.inputs
    calls = {
        node: node.operation for node in graph.nodes if isinstance(node.operation, CallNetwork)
    }
    networks = [call.net.plan_and_parameters() for call in calls.values()]
    features = [node.inputs[0] for node in calls]
    if len({each.dtype for each in features} | {plan.dtype.name for plan, _ in networks}) > 1:
        raise Declined("the networks do not all read the features as they are")

    steps = _Steps(graph)
    steps.places[values] = steps.reserve(values.width)
    for node in dict.fromkeys(features):
        steps.places[node] = steps.computed(node)
    before, results_at = list(steps.written), steps.width
    for node in calls:
        steps.places[node] = steps.reserve(node.width)
    outputs = steps.places_of(graph.output)
    after = steps.written[len(before) :]
    firsts = [int(steps.places[node][0]) for node in features]
    offsets = [first - firsts[0] for first in firsts] if len(set(firsts)) > 1 else []
    return Routine(
        values.width, steps.width, before, firsts[0], networks, results_at, after, outputs, offsets
    )


class _Steps:
    """Writes the steps for nodes, and hands out the places for their results."""

    def __init__(self, graph: Graph) -> None:
        self._readers = graph.readers
        self.width = 0
        self.places: dict[Node, Array] = {}
        self.written: list[RoutineStep] = []

    def reserve(self, count: int) -> Array:
        """New places, which hold zeros."""
        self.width += count
        return np.arange(self.width - count, self.width)

    def places_of(self, node: Node) -> Array:
        """Where a node's units are. One that only rearranges others takes no step."""
        if node not in self.places:
            match node.operation:
                case Cast():
                    places = self.places_of(node.inputs[0])
                case Gather(positions):
                    places = self.places_of(node.inputs[0])[positions]
                case Scatter(by_input):
                    places = np.empty(node.width, int)
                    places[np.concatenate(by_input)] = np.concatenate(
                        [*map(self.places_of, node.inputs)]
                    )
                case _:
                    places = self.computed(node)
            self.places[node] = places
        return self.places[node]

    def computed(self, node: Node) -> Array:
        """New, consecutive places that hold a node's units."""
        places = self.reserve(node.width)
        self._compute(node, places)
        return places

    def _compute(self, node: Node, places: Array) -> None:
        """Write steps that add the node's units to these places."""
        match node.operation:
            case Cast():
                self._add(node.inputs[0], places)
            case Scatter(by_input):
                for each, positions in zip(node.inputs, by_input, strict=True):
                    self._add(each, places[positions])
            case Sum(width):
                self._add(node.inputs[0], np.tile(places, node.inputs[0].width // width))
            case Interpolate(knots):
                self.written.append(Ranks(self.places_of(node.inputs[0]), knots, places))
            case HashLookup() as lookup:
                self.written.append(Lookups(self.places_of(node.inputs[0]), lookup, places))
            case Elementwise(formula, vectors):
                self._write_terms(formula, node.inputs, vectors, places)
            case _:
                raise Declined(f"a routine has no step for {node.operation.kind}")

    def _add(self, node: Node, places: Array) -> None:
        """As `_compute`, but a node that others read too is computed once, and copied."""
        is_view = node in self.places or isinstance(node.operation, Gather)
        if is_view or len(self._readers[node]) > 1:
            self._write_terms(COPY, [node], (), places)
        else:
            self._compute(node, places)

    def _write_terms(
        self, formula: Formula, inputs: Sequence[Node], vectors: Sequence[Array], places: Array
    ) -> None:
        sources = [np.broadcast_to(self.places_of(each), places.shape) for each in inputs]
        settings = np.array(vectors, float).reshape(-1, len(places))
        self.written.append(Terms(formula, np.array(sources), settings, places))
