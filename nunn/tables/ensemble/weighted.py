"""A weighted ensemble: several networks that predict as one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.formulas import exp, log, maximum, trace
from nunn.graph.graph import Cast, Graph, Node, input_node
from nunn.graph.operations import CallNetwork, Elementwise, Sum, concatenated
from nunn.models.matrix import MlpMatrixNN
from nunn.models.scores import MIN_PROBABILITY, as_probabilities
from nunn.network.algebra import DIVIDE, HOST, MULTIPLY
from nunn.runs.splits import RowStructure
from nunn.tables.columns.features import Features, blocks
from nunn.tables.ensemble.duplicate_rows import DuplicateRows
from nunn.tables.generation.generated import GeneratedFeatures
from nunn.tables.generation.generator import LabelledRows
from nunn.threads import map_in_threads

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


def weighted_mean(
    predictions: Sequence[Node], weights: Sequence[float], *, geometric: bool
) -> Node:
    """The node of the mean, in float64, from a node for each network."""
    terms = Cast("float64")(concatenated(predictions))
    if len(predictions) == 1:
        return terms
    if geometric:
        terms = Elementwise(TO_LOGARITHM)(terms)
    width = predictions[0].width
    total = Sum(width)(Elementwise(MULTIPLY, [np.repeat(weights, width)])(terms))
    mean = Elementwise(DIVIDE, [np.full(width, float(sum(weights)))])(total)
    return Elementwise(FROM_LOGARITHM)(mean) if geometric else mean


def average(predictions: Sequence[Array], weights: Sequence[float], *, geometric: bool) -> Array:
    """`weighted_mean` of each network's predictions, which are [..., outputs] and broadcast."""
    arrays = np.broadcast_arrays(*predictions)
    shape = arrays[0].shape
    inputs = [input_node(shape[-1]) for _ in arrays]
    matrices = (each.reshape(-1, shape[-1]).astype(np.float64) for each in arrays)
    mean = weighted_mean(inputs, weights, geometric=geometric)
    return Graph(inputs, mean).run(*matrices).reshape(shape)


@dataclass(eq=False)
class WeightedEnsemble:
    """The weighted mean of networks, for one classification target or some regression targets.

    A classifier's mean is geometric, since a plain mean of probabilities is underconfident.
    """

    targets: list[int]  # their numbers in the schema
    networks: list[MlpMatrixNN]
    weights: list[float]
    geometric: bool
    generated: list[GeneratedFeatures | None]  # that each network reads, beside the table's own
    duplicates: DuplicateRows | None = None  # which follows the mean, in a model's predictions

    @property
    def distinct_generated(self) -> list[GeneratedFeatures]:
        """Each set of generated features, once."""
        return list(dict.fromkeys(filter(None, self.generated)))

    def mean(self, values: Node, features: Node, call: Callable[[MlpMatrixNN, Node], Node]) -> Node:
        """The node of the mean, from those of the parsed values and of the table's features.

        `call` gives the node of a network's prediction, from that of its inputs.
        """
        inputs = {None: features} | {each: each.node(values) for each in self.distinct_generated}
        pairs = zip(self.networks, self.generated, strict=True)
        predictions = [call(net, inputs[generated]) for net, generated in pairs]
        return weighted_mean(predictions, self.weights, geometric=self.geometric)

    def outputs(self, features: Features) -> Array:
        """The mean prediction, [rows, outputs]."""
        encoder, values = features.encoder, input_node(features.values.shape[1])
        mean = self.mean(values, encoder.encode(values, encoder.scaled(values)), call_network)
        run = Graph([values], mean).run
        by_block = map_in_threads(lambda rows: run(features.values[rows]), blocks(features))
        return np.concatenate(list(by_block))

    def take_in(
        self, features: Features, y: Array, weights: Array | None
    ) -> list[tuple[MlpMatrixNN, Array | LazyRows]]:
        """Add a stream's batch to the lookup tables. It gives each network to train its inputs."""
        classes = self.networks[0].sizes[-1] if y.ndim == 1 else 0
        ungrouped = RowStructure(np.arange(len(y)))
        rows = LabelledRows.of(features.values, y, classes, weights, ungrouped)
        inputs: dict[GeneratedFeatures | None, Array | LazyRows] = {None: features.ready()}
        for each in self.distinct_generated:
            if each.generator.can_train_on(rows):
                inputs[each] = each.cross_fitted(rows, np.ones(len(y), bool)).ready()
        pairs = zip(self.networks, self.generated, strict=True)
        to_train = [(net, inputs[generated]) for net, generated in pairs if generated in inputs]
        updated = {each: each.updated(rows) for each in self.distinct_generated}
        self.generated = [each and updated[each] for each in self.generated]
        self.duplicates = self.duplicates and self.duplicates.updated(rows)
        return to_train

    def jacobian(self, features: Features) -> Array:
        """∂output/∂column, [rows, outputs, columns]. A geometric mean is scaled to sum to 1."""
        total = sum(self._weighted_slopes(own, features) for own in dict.fromkeys(self.generated))
        slopes = np.asarray(total / sum(self.weights))
        if not self.geometric:
            return slopes
        probabilities = as_probabilities(self.outputs(features))[:, :, None]
        of_total = (probabilities * slopes).sum(axis=1, keepdims=True)
        return np.asarray(probabilities * (slopes - of_total))

    def _weighted_slopes(self, generated: GeneratedFeatures | None, features: Features) -> Array:
        """The sum over the networks that read these features, of the slopes of what is averaged."""
        x = (generated.features(features.values) if generated else features)[:]
        slopes_of = _jacobian_of_logarithms if self.geometric else MlpMatrixNN.jacobian
        members = zip(self.networks, self.weights, self.generated, strict=True)
        total = sum(weight * slopes_of(net, x) for net, weight, own in members if own is generated)
        return (generated or features.encoder).by_column(np.asarray(total), features.values)


def call_network(net: MlpMatrixNN, inputs: Node) -> Node:
    """The node of a network's prediction on its own backend."""
    return CallNetwork(net)(inputs)


def _jacobian_of_logarithms(net: MlpMatrixNN, x: Array) -> Array:
    probabilities = net.predict(x).astype(np.float64)[:, :, None]
    is_floored = probabilities <= MIN_PROBABILITY
    return np.asarray(net.jacobian(x) / np.where(is_floored, np.inf, probabilities))
