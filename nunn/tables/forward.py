"""A table model's forward pass. It is written here once, for prediction and for every export."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nunn.backend import ComputeBackend, Declined
from nunn.backend.default_program import compile_routine
from nunn.backend.lowering import lowered
from nunn.backend.routine import Predictor
from nunn.graph.graph import Graph, Node, input_node
from nunn.graph.operations import Gather, concatenated
from nunn.models.matrix import MlpMatrixNN
from nunn.tables.columns.schema import Schema
from nunn.tables.columns.targets import normalized
from nunn.tables.ensemble.weighted import WeightedEnsemble, call_network


def forward(
    schema: Schema,
    ensembles: Sequence[WeightedEnsemble],
    values: Node,
    call: Callable[[MlpMatrixNN, Node], Node],
) -> Node:
    """The node of all the targets' outputs, from that of the parsed values.

    `call` gives the node of a network's prediction, from that of the features.
    """
    encoder = schema.encoder
    scaled = encoder.scaled(values)
    features = encoder.encode(values, scaled)
    outputs = {}
    for ensemble in ensembles:
        mean = ensemble.mean(values, features, call)
        if ensemble.duplicates:
            has_classes = schema.targets[ensemble.targets[0]].classes
            mean = ensemble.duplicates.node(values, normalized(mean) if has_classes else mean)
        for position, number in enumerate(ensemble.targets):
            own = mean if len(ensemble.targets) == 1 else Gather(np.array([position]))(mean)
            outputs[number] = schema.targets[number].decode(own, scaled, encoder)
    return concatenated([outputs[number] for number in sorted(outputs)])


def prediction_graph(schema: Schema, ensembles: Sequence[WeightedEnsemble]) -> Graph:
    """The graph in which each network runs on its own backend."""
    values = input_node(len(schema.encoder.owners))
    return Graph([values], forward(schema, ensembles, values, call_network))


def compile_predictor(graph: Graph, backend: ComputeBackend[Any]) -> Predictor | None:
    """A `prediction_graph` as one call of the networks' backend, or None if that cannot run it."""
    if "routine" not in backend.compiles:  # so the weights need not be read from a device
        return None
    try:
        return compile_routine(backend, lowered(graph))
    except Declined:
        return None
