"""The frozen description of a network that a backend compiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nunn.formulas import Activation, Formula, Loss, Optimizer
from nunn.formulas.activations import Softmax
from nunn.formulas.tracing import (
    LossInput,
    Update,
    trace_activation,
    trace_activation_and_slope,
    trace_loss,
)

Array = NDArray[Any]
Weights = list[tuple[Array, Array]]  # (W [outputs, inputs], b [outputs]) for each layer


@dataclass(frozen=True)
class Plan:
    """Sizes and formulas. It holds no names, so a plugin's formula is as good as a built-in."""

    sizes: tuple[int, ...]  # the inputs, then each layer's outputs
    dtype: np.dtype[Any]
    activations: tuple[Formula, ...]  # each layer's z -> a, for prediction
    softmax: bool  # whether softmax follows the last activation
    hidden: tuple[Formula, ...]  # each hidden layer's z -> (a, slope), for training
    loss_input: LossInput  # u: the last layer's z as it is, or after softmax or log-softmax
    loss: Formula  # (u, target) -> (loss, its slope by u)
    update: Update

    @classmethod
    def of(
        cls,
        sizes: Sequence[int],
        activations: Sequence[Activation],
        loss: Loss,
        optimizer: Optimizer,
        dtype: str,
    ) -> "Plan":
        """Trace a network's formulas."""
        return cls(
            tuple(sizes),
            np.dtype(dtype),
            tuple(map(trace_activation, activations)),
            isinstance(activations[-1], Softmax),
            tuple(map(trace_activation_and_slope, activations[:-1])),
            *trace_loss(loss, activations[-1]),
            Update(optimizer),
        )

    @cached_property
    def weight_count(self) -> int:
        """The number of weights, without the biases."""
        return sum(inputs * outputs for inputs, outputs in pairwise(self.sizes))

    @cached_property
    def parameter_count(self) -> int:
        """The number of weights and biases."""
        return self.weight_count + sum(self.sizes[1:])

    @property
    def state_shape(self) -> tuple[int, int]:
        """A state has a row of parameters, then a row for each of the optimizer's moments."""
        return len(self.update.formula.outputs), self.parameter_count

    @cached_property
    def offsets(self) -> list[tuple[int, int]]:
        """Where each layer's W and b start in a row of the state: all weights, then all biases."""
        weights = accumulate((a * b for a, b in pairwise(self.sizes[:-1])), initial=0)
        biases = accumulate(self.sizes[1:-1], initial=self.weight_count)
        return list(zip(weights, biases, strict=True))

    def split(self, row: Array) -> Weights:
        """Views of each layer's (W, b) in one row of a state."""
        return [
            (row[w : w + outputs * inputs].reshape(outputs, inputs), row[b : b + outputs])
            for (w, b), (inputs, outputs) in zip(self.offsets, pairwise(self.sizes), strict=True)
        ]
