"""The launches of a training step, and the memory that they work in."""

from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from nunn.backend import Plan
from nunn.errors import OutOfMemoryError
from nunn.formulas import render, trace
from nunn_backends.device.driver import Launch, Product, Span
from nunn_backends.device.kernels import Kernels, formula_macros
from nunn_backends.device.tiling import LIBRARY_FLOPS

_IDENTITY = trace(lambda z: z, 1)
_LOSS_INPUTS = {"logits": 0, "softmax": 1, "log_softmax": 2}
MAX_STAGED_STEPS, STAGED_BYTES = 64, 16 << 20

Work = list[Launch | Product]


def stride_for(columns: int) -> int:
    """Rows are padded to whole vectors of any tiling."""
    return -(-columns // 16) * 16


class Layout:
    """A slot of the state holds each layer as [inputs + 1][stride], with the bias last."""

    def __init__(self, plan: Plan) -> None:
        self.shapes = [
            (inputs + 1, stride_for(outputs)) for inputs, outputs in pairwise(plan.sizes)
        ]
        *self.starts, self.slot_size = accumulate((a * b for a, b in self.shapes), initial=0)
        self.size = self.slot_size * plan.state_shape[0]
        if self.size >= 2**31:
            raise OutOfMemoryError("the network is too large for a device: use backend 'c'")


class Schedule:
    """For batches of up to `batch` rows.

    Several batches are gathered into a staging area at once, with their optimizer scalars. The
    steps on it then have fixed arguments, so they can be recorded once and replayed.
    """

    def __init__(
        self, plan: Plan, kernels: Kernels, state: Span, batch: int, *, training: bool
    ) -> None:
        self.plan, self.kernels, self.state, self.batch = plan, kernels, state, batch
        self.layout, self.driver = Layout(plan), kernels.driver
        self.strides = [stride_for(size) for size in plan.sizes]
        fit = STAGED_BYTES // (batch * (self.strides[0] + plan.sizes[-1]) * plan.dtype.itemsize)
        self.steps = min(MAX_STAGED_STEPS, 1 << max(fit.bit_length() - 1, 0)) if training else 1
        staged, scalars = self.steps * batch, len(plan.update.formula.scalars)
        layers = [batch * stride for stride in self.strides[1:]]
        counts = [1, staged * self.strides[0], staged * plan.sizes[-1], staged, staged]
        counts += [self.steps * 2 * scalars, *layers * 3]
        *starts, total = accumulate(map(stride_for, counts), initial=0)
        self.work = self.driver.allocate(total, plan.dtype)
        self.one, self.x, self.y, self.weights, self.losses, self.scalars, *rest = map(
            self.work.plus, starts
        )
        self.a, self.slope, self.delta = (rest[k * len(layers) :][: len(layers)] for k in range(3))
        self.gradient = self.driver.allocate(self.layout.slot_size if training else 1, plan.dtype)
        self.driver.write(self.one, np.ones(1, plan.dtype))
        self.ones = self.driver.upload(np.ones(staged, plan.dtype))
        self._tables: dict[int, Span] = {}
        self._recorded: dict[tuple[int, int], Callable[[], None]] = {}

    def replay(self, steps: int, rows: int) -> None:
        """Queue the first `steps` staged steps, of `rows` rows each."""
        if (steps, rows) not in self._recorded:
            if len(self._recorded) > 32:
                self._recorded.clear()
            work = [each for step in range(steps) for each in self.step(step, rows)]
            self._recorded[steps, rows] = self.driver.sequence(work)
        self._recorded[steps, rows]()

    def step(self, step: int, rows: int, *, keep: bool = False) -> Work:
        """One update or, with `keep`, just the gradient."""
        forward = self.forward(step, rows, training=True)
        return [
            *forward,
            self.loss(step, rows),
            *self._backward(rows),
            *self._update(step, rows, keep),
        ]

    def forward(self, step: int, rows: int, *, training: bool) -> Work:
        """Up to the logits, in `a[-1]`."""
        plan = self.plan
        work: Work = []
        formulas = [*(plan.hidden if training else plan.activations[:-1]), _IDENTITY]
        for layer, (inputs, outputs) in enumerate(pairwise(plan.sizes)):
            formula, strides = formulas[layer], (self.strides[layer], self.strides[layer + 1])
            x, w, a = self._input(step, layer), self._weights(layer), self.a[layer]
            if ready := self.is_wide(layer):
                work.append(Product(rows, inputs, outputs, (x, w, a), (*strides, strides[1])))
            macros = formula_macros(formula, ["z"], ["a[at]", "slope[at]"][: len(formula.outputs)])
            kernel = self.kernels.get("forward", [(self.batch, outputs)], **macros)
            arguments = x, w, a, self.slope[layer], rows, inputs, outputs, *strides, ready
            work.append(
                kernel.over(
                    kernel.tiling.groups(rows, outputs), *arguments, scalars=formula.scalars
                )
            )
        return work

    def loss(self, step: int, rows: int) -> Launch:
        """Each row's loss and the output delta."""
        plan, first = self.plan, step * self.batch
        macros = formula_macros(plan.loss, ["u", "t"], ["loss", "slope"])
        kernel = self.kernels.get("loss", (), LOSS_INPUT=_LOSS_INPUTS[plan.loss_input], **macros)
        y, outputs = self.y.plus(first * plan.sizes[-1]), plan.sizes[-1]
        spans = self.a[-1], y, self.weights.plus(first), self.delta[-1], self.losses.plus(first)
        return kernel.over(rows, *spans, rows, outputs, self.strides[-1], scalars=plan.loss.scalars)

    def outputs(self, rows: int, out: Span) -> Launch:
        """Predictions, from the logits."""
        plan, formula = self.plan, self.plan.activations[-1]
        kernel = self.kernels.get("outputs", (), **formula_macros(formula, ["z[j]"], ["out[j]"]))
        sizes = plan.sizes[-1], self.strides[-1], plan.softmax
        return kernel.over(rows, self.a[-1], out, *sizes, scalars=formula.scalars)

    def _backward(self, rows: int) -> Work:
        work: Work = []
        for layer in reversed(range(1, len(self.a))):
            inputs, outputs = self.plan.sizes[layer : layer + 2]
            narrow, stride = self.strides[layer : layer + 2]
            delta, w, before = self.delta[layer], self._weights(layer), self.delta[layer - 1]
            if ready := self.is_wide(layer):
                spans, strides = (delta, w, before), (stride, stride, narrow)
                work.append(Product(rows, outputs, inputs, spans, strides, transpose_b=True))
            kernel = self.kernels.get("backward", [(self.batch, inputs)])
            arguments = (
                delta,
                w,
                self.slope[layer - 1],
                before,
                rows,
                inputs,
                outputs,
                narrow,
                stride,
            )
            work.append(kernel.over(kernel.tiling.groups(rows, inputs), *arguments, ready))
        return work

    def _update(self, step: int, rows: int, keep: bool) -> Work:
        formula, count = self.plan.update.formula, len(self.plan.update.formula.scalars)
        state = [f"state[at + {slot} * (int64)slot_size]" for slot in range(len(formula.outputs))]
        scalars = [f"scalars[{number}]" for number in range(count)]
        body = render(formula, ["g", *state, *scalars], state, "real")
        shapes = list(pairwise(self.plan.sizes))
        kernel = self.kernels.get("update", shapes, FORMULA=body)
        work: Work = []
        table, groups = [], 0
        for layer, (inputs, outputs) in enumerate(shapes):
            a, delta, start = self._input(step, layer), self.delta[layer], self.layout.starts[layer]
            a_stride, stride = self.strides[layer : layer + 2]
            if ready := self.is_wide(layer):
                spans, strides = (a, delta, self.gradient.plus(start)), (a_stride, stride, stride)
                work.append(Product(inputs, rows, outputs, spans, strides, transpose_a=True))
            weights = a.at, a_stride, delta.at, inputs, outputs, stride, start, False, ready
            biases = (
                self.one.at,
                0,
                delta.at,
                1,
                outputs,
                stride,
                start + inputs * stride,
                True,
                False,
            )
            for block in (weights, biases):
                groups += kernel.tiling.groups(block[3], outputs)
                table.append((groups, *block))
        if step not in self._tables:
            self._tables[step] = self.driver.upload(np.array(table, np.int64))
        step_scalars = self.scalars.plus(step * 2 * count)
        arrays = self._tables[step], self.work, self.state, self.gradient, step_scalars
        return [*work, kernel.over(groups, *arrays, self.layout.slot_size, count, rows, keep)]

    def _input(self, step: int, layer: int) -> Span:
        return self.a[layer - 1] if layer else self.x.plus(step * self.batch * self.strides[0])

    def _weights(self, layer: int) -> Span:
        return self.state.plus(self.layout.starts[layer])

    def is_wide(self, layer: int) -> bool:
        """Whether a layer's products go to the vendor's library."""
        flops = 2 * self.batch * self.plan.sizes[layer] * self.plan.sizes[layer + 1]
        return bool(self.driver.library) and flops >= LIBRARY_FLOPS
