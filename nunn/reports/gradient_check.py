"""Backpropagation against finite differences."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nunn.backend import Array
from nunn.formulas.optimizers import Sgd
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Model
from nunn.settings import checks_keywords, require_type
from nunn.training.numerical import GradientMethod

SAMPLE = 200  # of a larger layer's weights, and of its biases


class Disagreement(NamedTuple):
    """A layer's worst difference. `relative` is its share of the layer's largest gradient."""

    layer: int
    absolute: float
    relative: float
    where: str


def _float64_twin(net: Model) -> MlpMatrixNN:
    snapshot = net.snapshot().with_optimizer(Sgd())
    definition = snapshot.definition.changed(dtype="float64")
    twin = replace(snapshot, definition=definition, options={"gradient": "backprop"}, notes={})
    return MlpMatrixNN.from_snapshot(twin, "auto")


@checks_keywords
def check_gradients(
    net: Model, x: ArrayLike, y: ArrayLike, method: object = "central"
) -> list[Disagreement]:
    """Compare `net.gradients` with differences of the cost, which are always taken in float64."""
    require_type("net", net, Model, "one network")
    differences = GradientMethod.of(method)
    found = net.gradients(x, y)
    twin = _float64_twin(net)
    weights = twin.get_weights()
    rows, _ = net.read_inputs(x)

    def slope(array: Array, index: int) -> float:
        def cost_at(nudged: float) -> float:
            array.flat[index] = nudged
            twin.set_weights(weights)
            array.flat[index] = value
            return twin.cost(rows, y)

        value = array.flat[index]
        return differences.slope(cost_at, value)

    random = np.random.default_rng(0)
    layers = zip(filter(None, net.definition.chain.places), weights, found, strict=True)
    report = []
    for number, (places, arrays, gradients) in enumerate(layers, 1):
        errors = {}
        largest = 0.0
        for place, array, gradient in zip(places, arrays, gradients, strict=True):
            for index in random.permutation(array.size)[:SAMPLE]:
                numeric = slope(array, index)
                exact = float(gradient.flat[index])
                element = list(map(int, np.unravel_index(index, array.shape)))
                errors[f"{place.parameter.name}{element}"] = abs(numeric - exact)
                largest = max(largest, abs(numeric), abs(exact))
        where = max(errors, key=errors.__getitem__)
        report.append(Disagreement(number, errors[where], errors[where] / (largest or 1), where))
    return report
