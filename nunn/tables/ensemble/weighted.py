"""Several networks that answer as one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.formulas import Formula, exp, log, maximum, trace
from nunn.models.matrix import MlpMatrixNN
from nunn.models.scores import MIN_PROBABILITY, as_probabilities
from nunn.network.algebra import HOST
from nunn.network.exported import Elementwise, Exported, applied, computed

# A geometric mean is a mean between these two.
TO_LOGARITHM = trace(lambda probability: log(maximum(probability, MIN_PROBABILITY)), 1)
FROM_LOGARITHM = trace(exp, 1)


def term(outputs: Array, *, geometric: bool) -> Array:
    """What is averaged of a network's outputs."""
    outputs = outputs.astype(np.float64)
    return HOST.map(TO_LOGARITHM, outputs)[0] if geometric else outputs


def from_mean_term(mean: Array, *, geometric: bool) -> Array:
    """The ensemble's outputs. Those of a geometric mean add up to less than 1."""
    return HOST.map(FROM_LOGARITHM, mean)[0] if geometric else mean


def by_target(targets: list[int], outputs: Array) -> dict[int, Array]:
    """Each target's part of an ensemble's outputs, which lie along the second axis."""
    return dict(zip(targets, np.hsplit(outputs, len(targets)), strict=True))


class ExportedBlend(NamedTuple):
    """The sum of each network's result times its share, and then `from_mean` if there is one."""

    targets: list[int]
    networks: list[list[Exported]]
    shares: list[float]
    from_mean: Formula | None

    def apply(self, x: Array) -> Array:
        """[rows, outputs], from the features, and in their dtype."""
        pairs = zip(self.networks, self.shares, strict=True)
        mean = np.asarray(sum(share * applied(network, x) for network, share in pairs))
        return computed(self.from_mean, mean) if self.from_mean else mean


@dataclass(eq=False)
class WeightedEnsemble:
    """The weighted mean of networks. They give one target's classes, or a value for each target.

    A classifier's mean is geometric, since a plain mean of probabilities is too timid.
    """

    targets: list[int]  # their numbers in the schema
    networks: list[MlpMatrixNN]
    weights: list[float]
    geometric: bool

    def outputs(self, x: Array) -> Array:
        """[rows, outputs], from the features."""
        return self.mix(net.predict(x) for net in self.networks)

    def mix(self, outputs: Iterable[Array]) -> Array:
        """Its outputs, from those of each network."""
        terms = (term(each, geometric=self.geometric) for each in outputs)
        return from_mean_term(self._mean(terms), geometric=self.geometric)

    def jacobian(self, x: Array) -> Array:
        """∂output/∂feature, [rows, outputs, features]. A geometric mean is scaled to sum to 1."""
        if not self.geometric:
            return self._mean(net.jacobian(x) for net in self.networks)
        of_logarithms = self._mean(_jacobian_of_logarithms(net, x) for net in self.networks)
        probabilities = as_probabilities(self.outputs(x))[:, :, None]
        of_total = (probabilities * of_logarithms).sum(axis=1, keepdims=True)
        return np.asarray(probabilities * (of_logarithms - of_total))

    def exported(self) -> ExportedBlend:
        """All that an export has to write."""
        geometric = self.geometric and len(self.networks) > 1
        to_term = [Elementwise(TO_LOGARITHM)] if geometric else []
        networks = [[*net.network().exported(), *to_term] for net in self.networks]
        shares = [weight / sum(self.weights) for weight in self.weights]
        from_mean = FROM_LOGARITHM if geometric else None
        return ExportedBlend(self.targets, networks, shares, from_mean)

    def _mean(self, arrays: Iterable[Array]) -> Array:
        total = sum(weight * array for weight, array in zip(self.weights, arrays, strict=True))
        return np.asarray(total / sum(self.weights))


def _jacobian_of_logarithms(net: MlpMatrixNN, x: Array) -> Array:
    probabilities = net.predict(x).astype(np.float64)[:, :, None]
    is_floored = probabilities <= MIN_PROBABILITY
    return np.asarray(net.jacobian(x) / np.where(is_floored, np.inf, probabilities))
