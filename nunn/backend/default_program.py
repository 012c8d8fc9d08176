"""Backpropagation in matrix form, built from the eight array methods of any backend.

With one example in each row, a step is the same four equations as for a single neuron:

    forward    a = f(z), with z = a_before Wᵀ + b
    output     δ = ∂loss/∂z
    backward   δ_before = (δ W) ⊙ f'(z_before)
    gradient   ∂W = δᵀ a_before, and ∂b = the sum of δ's rows
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nunn.backend.interface import ComputeBackend, Declined
from nunn.backend.plan import Array, Plan
from nunn.backend.program import SMALLEST_MOMENT, Program, Rows, Steps, require_finite
from nunn.formulas import exp, log, trace, where

ADD = trace(lambda a, b: a + b, 2)
MULTIPLY = trace(lambda a, b: a * b, 2)
DIVIDE = trace(lambda a, b: a / b, 2)
SHIFT_AND_EXP = trace(lambda z, top: (z - top, exp(z - top)), 2)
SUBTRACT_LOG = trace(lambda z, total: z - log(total), 2)
THROUGH_SOFTMAX = trace(lambda g, p, total: g - p * total, 3)
WEIGH = trace(lambda loss, delta, weight, share: (loss * weight, delta * (weight * share)), 4)

# A moment that only decays goes subnormal and sticks there, which slows a processor many times.
FLUSH = trace(lambda moment: where(abs(moment) < SMALLEST_MOMENT, 0, moment), 1)
FLUSH_EVERY = 16
BLOCK_ROWS = 1024  # for prediction and cost


class Loaded(NamedTuple):
    """Examples on the device."""

    x: Any
    y: Any
    weights: Any
    size: int


class Workspace:
    """The matrices of one pass over `rows` examples."""

    def __init__(self, backend: ComputeBackend[Any], plan: Plan, rows: int) -> None:
        def matrix(columns: int) -> Any:
            return backend.allocate((rows, columns), plan.dtype)

        self.rows = rows
        self.a = [matrix(size) for size in plan.sizes]  # a[0] is the input; a[-1] holds logits
        self.slope = [matrix(size) for size in plan.sizes[1:-1]]
        self.delta = [matrix(size) for size in plan.sizes[1:]]
        self.target, self.loss, self.probability = (matrix(plan.sizes[-1]) for _ in range(3))
        self.weight, self.per_row = matrix(1), matrix(1)
        backend.write(self.weight, np.ones((rows, 1), plan.dtype))
        self.share = backend.upload(np.full((1, 1), 1 / rows, plan.dtype))


class DefaultProgram(Program):
    """The program that runs when a backend has no faster one."""

    def __init__(self, backend: ComputeBackend[Any], plan: Plan, reason: str) -> None:
        super().__init__(plan)
        self.backend = backend
        self.path = f"default program ({reason})"
        moments, count = plan.state_shape
        self.state = backend.allocate((moments, count), plan.dtype)
        self.gradient = backend.allocate((1, count), plan.dtype)
        self.layers = self._split(self.state)
        self.layer_gradients = self._split(self.gradient)
        # The optimizer sees all weights as one matrix, and all biases as another.
        self.groups = [
            [backend.view(self.gradient, start, (1, size))]
            + [backend.view(self.state, row * count + start, (1, size)) for row in range(moments)]
            for start, size in [(0, plan.weight_count), (plan.weight_count, sum(plan.sizes[1:]))]
        ]
        self._workspaces: dict[tuple[int, bool], Workspace] = {}

    def forward(self, work: Workspace, *, training: bool) -> None:
        """a = f(a_before Wᵀ + b), up to the output layer's logits."""
        for layer, (weights, bias) in enumerate(self.layers):
            z = work.a[layer + 1]
            self.backend.matmul(work.a[layer], weights, z, transpose_b=True)
            self.backend.map(ADD, [z, bias], [z])
            if layer == len(self.layers) - 1:
                break
            if training:
                self.backend.map(self.plan.hidden[layer], [z], [z, work.slope[layer]])
            else:
                self.backend.map(self.plan.activations[layer], [z], [z])

    def softmax(self, work: Workspace) -> None:
        """Leaves the probabilities, the shifted logits and the sum of their exponentials."""
        z, p = work.a[-1], work.probability
        self.backend.reduce("max", z, 1, work.per_row)
        self.backend.map(SHIFT_AND_EXP, [z, work.per_row], [z, p])
        self.backend.reduce("sum", p, 1, work.per_row)
        self.backend.map(DIVIDE, [p, work.per_row], [p])

    def output(self, work: Workspace, total: Any) -> None:
        """δ = ∂loss/∂z for the mean loss. The summed loss goes to `total`."""
        backend, reads = self.backend, self.plan.loss_input
        z, p, delta = work.a[-1], work.probability, work.delta[-1]
        if reads != "logits":
            self.softmax(work)
        if reads == "log_softmax":
            backend.map(SUBTRACT_LOG, [z, work.per_row], [z])
        backend.map(
            self.plan.loss, [p if reads == "softmax" else z, work.target], [work.loss, delta]
        )
        if reads == "softmax":
            backend.map(MULTIPLY, [delta, p], [delta])  # now the slope by log p
        if reads != "logits":
            backend.reduce("sum", delta, 1, work.per_row)
            backend.map(THROUGH_SOFTMAX, [delta, p, work.per_row], [delta])
        backend.map(WEIGH, [work.loss, delta, work.weight, work.share], [work.loss, delta])
        backend.reduce("sum", work.loss, 1, work.per_row)
        backend.reduce("sum", work.per_row, 0, total)

    def backward(self, work: Workspace) -> None:
        """∂W = δᵀ a_before and δ_before = (δ W) ⊙ f', from the last layer to the first."""
        for layer in reversed(range(len(self.layers))):
            delta, (weight_gradient, bias_gradient) = work.delta[layer], self.layer_gradients[layer]
            self.backend.matmul(delta, work.a[layer], weight_gradient, transpose_a=True)
            self.backend.reduce("sum", delta, 0, bias_gradient)
            if layer > 0:
                before = work.delta[layer - 1]
                self.backend.matmul(delta, self.layers[layer][0], before)
                self.backend.map(MULTIPLY, [before, work.slope[layer - 1]], [before])

    def update(self, scalars: Array, number: int) -> None:
        """Apply the optimizer's formula to every weight and bias."""
        for group, values in zip(self.groups, scalars.tolist(), strict=True):
            formula = self.plan.update.formula._replace(scalars=tuple(values))
            self.backend.map(formula, group, group[1:])
            if number % FLUSH_EVERY == 0:
                for moment in group[2:]:
                    self.backend.map(FLUSH, [moment], [moment])

    def differentiate(self, work: Workspace, total: Any) -> None:
        """Fill `gradient` and `total` for the examples in the workspace."""
        self.forward(work, training=True)
        self.output(work, total)
        self.backward(work)

    def train(self, data: Loaded, order: Array, batch_size: int, steps: Steps) -> Array:
        losses = self.backend.allocate((len(steps.rates), 1), self.plan.dtype)
        for step, start in enumerate(range(0, len(order), batch_size)):
            work = self._gather(data, order[start : start + batch_size])
            self.differentiate(work, self.backend.view(losses, step, (1, 1)))
            self.update(steps.scalars[step], steps.first + step)
        return self.backend.read(losses)[:, 0]

    def gradients(self, data: Loaded) -> Array:
        total = self.backend.allocate((1, 1), self.plan.dtype)
        self.differentiate(self._gather(data, np.arange(data.size)), total)
        return self.backend.read(self.gradient).reshape(-1)

    def cost(self, data: Loaded) -> float:
        total, cost = self.backend.allocate((1, 1), self.plan.dtype), 0.0
        for start in range(0, data.size, BLOCK_ROWS):
            work = self._gather(data, np.arange(start, min(start + BLOCK_ROWS, data.size)))
            self.forward(work, training=False)
            self.output(work, total)
            cost += self.backend.read(total).item()
        return cost

    def predict(self, x: Array) -> Array:
        require_finite(x)
        blocks = []
        for start in range(0, len(x), BLOCK_ROWS):
            block = x[start : start + BLOCK_ROWS]
            work = self._workspace(len(block), weighted=False)
            self.backend.write(work.a[0], block)
            self.forward(work, training=False)
            if self.plan.softmax:
                self.softmax(work)
            else:
                self.backend.map(self.plan.activations[-1], [work.a[-1]], [work.probability])
            blocks.append(self.backend.read(work.probability))
        return np.concatenate(blocks)

    def load(self, rows: Rows) -> Loaded:
        require_finite(*rows)
        upload = self.backend.upload
        weights = None if rows.weights is None else upload(rows.weights[:, None])
        return Loaded(upload(rows.x), upload(rows.y), weights, len(rows.x))

    def read(self) -> Array:
        return self.backend.read(self.state)

    def write(self, state: Array) -> None:
        self.backend.write(self.state, state)

    def _split(self, flat: Any) -> list[tuple[Any, Any]]:
        shapes = zip(self.plan.offsets, pairwise(self.plan.sizes), strict=True)
        return [
            (
                self.backend.view(flat, w, (outputs, inputs)),
                self.backend.view(flat, b, (1, outputs)),
            )
            for (w, b), (inputs, outputs) in shapes
        ]

    def _workspace(self, rows: int, *, weighted: bool) -> Workspace:
        if (rows, weighted) not in self._workspaces:
            if len(self._workspaces) == 4:  # full and short blocks, for training and validation
                self._workspaces.clear()
            self._workspaces[rows, weighted] = Workspace(self.backend, self.plan, rows)
        return self._workspaces[rows, weighted]

    def _gather(self, data: Loaded, rows: Array) -> Workspace:
        work = self._workspace(len(rows), weighted=data.weights is not None)
        self.backend.gather(data.x, rows, work.a[0])
        self.backend.gather(data.y, rows, work.target)
        if data.weights is not None:
            self.backend.gather(data.weights, rows, work.weight)
        return work


def compile_plan(backend: ComputeBackend[Any], plan: Plan) -> Program:
    """The backend's own program, or the default one if it declines."""
    try:
        return backend.compile(plan)
    except Declined as reason:
        return DefaultProgram(backend, plan, str(reason))
