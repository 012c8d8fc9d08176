"""A forward pass in NumPy that keeps every layer, for looking inside a model."""

from collections.abc import Iterator, Sequence

import numpy as np

from nunn.backend.plan import Array, Weights
from nunn.formulas import OPERATIONS, Formula
from nunn.formulas.activations import Softmax
from nunn.formulas.tracing import trace_activation_and_slope
from nunn.models.layers import Layer


def evaluate(formula: Formula, values: Array) -> list[Array]:
    """A formula of one input, with every result in that input's shape."""
    with np.errstate(all="ignore"):
        results = formula.evaluate(OPERATIONS, [values, *formula.scalars])
    return [np.broadcast_to(result, values.shape) for result in results]


def layer_outputs(
    weights: Weights, layers: Sequence[Layer], x: Array
) -> Iterator[tuple[Array, Array]]:
    """Each layer's activations and elementwise slopes, [rows, size], in float64."""
    a = x.astype(np.float64)
    for (matrix, bias), layer in zip(weights, layers, strict=True):
        # einsum starts no BLAS threads, which would spin beside those of a training run.
        z = np.einsum("ri,oi->ro", a, matrix) if len(a) == 1 else a @ matrix.T
        a, slope = evaluate(trace_activation_and_slope(layer.activation), z + bias)
        if isinstance(layer.activation, Softmax):
            a = np.exp(a - a.max(axis=1, keepdims=True))
            a /= a.sum(axis=1, keepdims=True)
        yield a, slope


def jacobian(weights: Weights, layers: Sequence[Layer], x: Array) -> Array:
    """∂output/∂input, [rows, outputs, inputs]: backpropagation from every output at once."""
    passes = list(layer_outputs(weights, layers, x))
    found: Array = np.eye(layers[-1].size)[None]
    if isinstance(layers[-1].activation, Softmax):
        p = passes[-1][0]
        found = p[:, :, None] * (found - p[:, None, :])
    for (matrix, _), (_, slope) in zip(weights[::-1], passes[::-1], strict=True):
        found = (found * slope[:, None, :]) @ matrix
    return found
