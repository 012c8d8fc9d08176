"""Stages together with their parameters: a network that nothing changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from nunn.graph.graph import Node
from nunn.network import passes
from nunn.network.activate import Activate
from nunn.network.algebra import HOST, Array
from nunn.network.chain import Chain, Link, Weights
from nunn.network.dense import Dense
from nunn.network.embedding import Embedding
from nunn.network.embedding_bag import EmbeddingBag
from nunn.network.exported import chained
from nunn.network.graph_algebra import GraphAlgebra, Row
from nunn.network.scaling import Scaling
from nunn.network.traced_stage import own_method

_BEFORE_LAYERS = Scaling, EmbeddingBag, Embedding


@dataclass(frozen=True, eq=False)
class Network(Chain):
    """Its passes run on the host in float64, whatever backend trained it."""

    parameters: Array  # one flat row

    def layer_weights(self) -> Weights:
        """Each layer's (W, b)."""
        return [tuple(own) for stage, own in self._views() if isinstance(stage, Dense)]

    def outputs(self, x: Array) -> Array:
        """[rows, outputs]."""
        return np.asarray(passes.forward(HOST, self._links, HOST.constant(x)))

    def first_layer_inputs(self, x: Array) -> Array:
        """What a scaling or an embedding before the first layer makes of `x`."""
        before = takewhile(lambda link: isinstance(link.stage, _BEFORE_LAYERS), self._links)
        return np.asarray(passes.forward(HOST, list(before), HOST.constant(x)))

    def layer_visits(self, x: Array) -> Iterator[passes.Visit]:
        """Each layer's activation in turn. A hidden one keeps its slopes."""
        visits = passes.visit(HOST, self._links, HOST.constant(x), training=False)
        return (each for each in visits if isinstance(each.link.stage, Activate))

    def jacobian(self, x: Array) -> Array:
        """∂output/∂input, [rows, outputs, inputs]: backpropagation from every output at once."""
        visits = list(passes.visit(HOST, self._links, HOST.constant(x), training=False))
        outputs = self.sizes[-1]
        deltas = np.broadcast_to(np.eye(outputs)[:, None], (outputs, len(x), outputs))
        return np.array(passes.input_delta(HOST, visits, deltas).swapaxes(0, 1), order="C")

    def exported(self, x: Node) -> Node:
        """The network's output as nodes of a graph, from its input."""
        for (stage, own), link in zip(self._views(), self._links, strict=True):
            rule = own_method(stage, "export")(own)
            if rule is None:
                x = passes.forward(GraphAlgebra(), [link], Row(x)).node
            else:
                x = chained(rule, x)
        return x

    def _views(self) -> list[Link]:
        return self.links(lambda place: place.view(self.parameters))

    @cached_property
    def _links(self) -> list[Link]:
        parameters = HOST.constant(self.parameters)
        return self.links(lambda place: np.atleast_2d(place.view(parameters)))
