"""Activations and losses with their derivatives, written out by hand.

The matrix path derives these from its formulas. Sharing nothing makes each a check on the other.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any


def sigmoid(z: float) -> float:
    """1 / (1 + e^−z), in a form that cannot overflow."""
    return 1 / (1 + math.exp(-z)) if z >= 0 else math.exp(z) / (1 + math.exp(z))


def binary_cross_entropy(z: float, t: float) -> float:
    """−t log y − (1 − t) log(1 − y) for y = sigmoid(z), from z so that it stays finite."""
    return max(z, 0) - t * z + math.log1p(math.exp(-abs(z)))


def log_softmax(zs: Sequence[float]) -> list[float]:
    """log(e^z / Σ e^z) for each z."""
    top = max(zs)
    log_total = math.log(sum(math.exp(z - top) for z in zs))
    return [z - top - log_total for z in zs]


def activate(activation: Any, z: float) -> tuple[float, float]:
    """f(z) and f'(z)."""
    return ACTIVATIONS[activation.name](activation, z)


ACTIVATIONS: dict[str, Callable[[Any, float], tuple[float, float]]] = {
    "sigmoid": lambda _, z: (y := sigmoid(z), y * (1 - y)),
    "tanh": lambda _, z: (y := math.tanh(z), 1 - y * y),
    "relu": lambda _, z: (max(z, 0.0), float(z > 0)),
    "leaky_relu": lambda settings, z: (z, 1.0) if z > 0 else (settings.leak * z, settings.leak),
    "linear": lambda _, z: (z, 1.0),
    "silu": lambda _, z: (z * (s := sigmoid(z)), s + z * s * (1 - s)),
    "exp": lambda _, z: (y := math.exp(z) if z < 709 else math.inf, y),  # beyond that, it raises
    "softmax": lambda _, z: (z, 1.0),  # the layer as a whole finishes it
}


def _huber(settings: Any, error: float) -> tuple[float, float]:
    pull = max(-settings.delta, min(error, settings.delta))
    return pull * (error - pull / 2), pull


# From the error t − y: the loss, and −∂loss/∂y.
LOSSES: dict[str, Callable[[Any, float], tuple[float, float]]] = {
    "mse": lambda _, error: (error * error / 2, error),
    "mae": lambda _, error: (abs(error), float((error > 0) - (error < 0))),
    "huber": _huber,
}
