"""Backpropagation against finite differences."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nunn.backend import Array
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Model
from nunn.training.numerical import GradientMethod

SAMPLE = 200  # of a larger layer's weights, and of its biases


class Disagreement(NamedTuple):
    """A layer's worst difference. `relative` is its share of the layer's largest gradient."""

    layer: int
    absolute: float
    relative: float
    where: str


def check_gradients(
    net: Model, x: ArrayLike, y: ArrayLike, method: object = "central"
) -> list[Disagreement]:
    """Compare `net.gradients` with differences of the cost, which are always taken in float64."""
    differences, found = GradientMethod.of(method), net.gradients(x, y)
    twin = MlpMatrixNN(
        [net.inputs, *net.layers],
        loss=net.loss,
        optimizer="sgd",
        backend="auto",
        dtype="float64",
        classes=net.classes,
    )
    weights = [(w.astype(np.float64), b.astype(np.float64)) for w, b in net.get_weights()]

    def slope(array: Array, index: int) -> float:
        def cost_at(nudged: float) -> float:
            array.flat[index] = nudged
            twin.set_weights(weights)
            array.flat[index] = value
            return twin.cost(x, y)

        value = array.flat[index]
        return differences.slope(cost_at, value)

    report, random = [], np.random.default_rng(0)
    for layer, (arrays, gradients) in enumerate(zip(weights, found, strict=True), 1):
        errors, largest = {}, 0.0
        for letter, array, gradient in zip("Wb", arrays, gradients, strict=True):
            for index in random.permutation(array.size)[:SAMPLE]:
                numeric, exact = slope(array, index), float(gradient.flat[index])
                place = list(map(int, np.unravel_index(index, array.shape)))
                errors[f"{letter}{place}"] = abs(numeric - exact)
                largest = max(largest, abs(numeric), abs(exact))
        where = max(errors, key=errors.__getitem__)
        report.append(Disagreement(layer, errors[where], errors[where] / (largest or 1), where))
    return report
