"""A weighted ensemble: several networks that predict as one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nunn.backend import Array
from nunn.formulas import exp, log, maximum, trace
from nunn.graph.graph import Cast, Graph, Node, input_node
from nunn.graph.operations import Elementwise, Sum, concatenated
from nunn.models.matrix import MlpMatrixNN
from nunn.models.scores import MIN_PROBABILITY, as_probabilities
from nunn.network.algebra import DIVIDE, HOST, MULTIPLY

# A geometric mean is a mean between these two.
TO_LOGARITHM = trace(lambda probability: log(maximum(probability, MIN_PROBABILITY)), 1)
FROM_LOGARITHM = trace(exp, 1)


def to_averaging_space(outputs: Array, *, geometric: bool) -> Array:
    """What an ensemble averages: a network's outputs, or their logarithms."""
    outputs = outputs.astype(np.float64)
    return HOST.map(TO_LOGARITHM, outputs)[0] if geometric else outputs


def from_averaging_space(mean: Array, *, geometric: bool) -> Array:
    """The ensemble's outputs. Those of a geometric mean add up to less than 1."""
    return HOST.map(FROM_LOGARITHM, mean)[0] if geometric else mean


def by_target(targets: list[int], outputs: Array) -> dict[int, Array]:
    """Each target's part of an ensemble's outputs, which lie along the second axis."""
    return dict(zip(targets, np.hsplit(outputs, len(targets)), strict=True))


@dataclass(eq=False)
class WeightedEnsemble:
    """The weighted mean of networks, for one classification target or some regression targets.

    A classifier's mean is geometric, since a plain mean of probabilities is underconfident.
    """

    targets: list[int]  # their numbers in the schema
    networks: list[MlpMatrixNN]
    weights: list[float]
    geometric: bool

    def mean(self, predictions: Sequence[Node]) -> Node:
        """The node of the weighted mean, in float64, from a node for each network."""
        terms = Cast("float64")(concatenated(predictions))
        if len(predictions) == 1:
            return terms
        if self.geometric:
            terms = Elementwise(TO_LOGARITHM)(terms)
        width = predictions[0].width
        total = Sum(width)(Elementwise(MULTIPLY, [np.repeat(self.weights, width)])(terms))
        mean = Elementwise(DIVIDE, [np.full(width, float(sum(self.weights)))])(total)
        return Elementwise(FROM_LOGARITHM)(mean) if self.geometric else mean

    def outputs(self, x: Array) -> Array:
        """The mean prediction, [rows, outputs], for features of [rows, features]."""
        return self.average([net.predict(x) for net in self.networks])

    def average(self, predictions: Sequence[Array]) -> Array:
        """The mean of each network's predictions, which are [..., outputs] and broadcast."""
        arrays = np.broadcast_arrays(*predictions)
        shape = arrays[0].shape
        inputs = [input_node(shape[-1]) for _ in arrays]
        matrices = (each.reshape(-1, shape[-1]).astype(np.float64) for each in arrays)
        return Graph(inputs, self.mean(inputs)).run(*matrices).reshape(shape)

    def jacobian(self, x: Array) -> Array:
        """∂output/∂feature, [rows, outputs, features]. A geometric mean is scaled to sum to 1."""
        if not self.geometric:
            return self._mean_of(net.jacobian(x) for net in self.networks)
        of_logarithms = self._mean_of(_jacobian_of_logarithms(net, x) for net in self.networks)
        probabilities = as_probabilities(self.outputs(x))[:, :, None]
        of_total = (probabilities * of_logarithms).sum(axis=1, keepdims=True)
        return np.asarray(probabilities * (of_logarithms - of_total))

    def _mean_of(self, arrays: Iterable[Array]) -> Array:
        total = sum(weight * array for weight, array in zip(self.weights, arrays, strict=True))
        return np.asarray(total / sum(self.weights))


def _jacobian_of_logarithms(net: MlpMatrixNN, x: Array) -> Array:
    probabilities = net.predict(x).astype(np.float64)[:, :, None]
    is_floored = probabilities <= MIN_PROBABILITY
    return np.asarray(net.jacobian(x) / np.where(is_floored, np.inf, probabilities))
