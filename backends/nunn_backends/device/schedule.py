"""The launches of a training step, and the memory that they work in."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from nunn.backend import Plan
from nunn.formulas import render, trace
from nunn_backends.device.driver import Launch, Product, Span
from nunn_backends.device.embedding import DeviceEmbedding
from nunn_backends.device.kernels import DeviceScaling, Kernels, formula_macros
from nunn_backends.device.layout import Layout, stride_for
from nunn_backends.device.tiling import CHUNK, LIBRARY_FLOPS

_IDENTITY = trace(lambda z: z, 1)
_LOSS_INPUTS = {"logits": 0, "softmax": 1, "log_softmax": 2}
MAX_STAGED_STEPS, STAGED_BYTES = 64, 16 << 20
MAX_RECORDINGS = 32
MAX_SQUARE_SUMS = 128  # every group of a clipped update adds these up for itself

Work = list[Launch | Product]


class Block(NamedTuple):
    """A layer's weights or its biases, as update.h reads them."""

    a_at: int
    a_stride: int
    delta_at: int
    rows: int
    columns: int
    stride: int
    state_at: int
    is_bias: bool
    ready: bool  # whether its gradient is stored already


def power_of_two_up_to(limit: int) -> int:
    """At least 1."""
    return 1 << max(limit.bit_length() - 1, 0)


class Schedule:
    """For batches of up to `batch` rows.

    Several batches are gathered into a staging area at once, with their steps' numbers and
    scalars. The steps on it then have fixed arguments, so they can be recorded once and replayed.
    """

    def __init__(
        self, plan: Plan, kernels: Kernels, state: Span, batch: int, *, training: bool
    ) -> None:
        self.plan = plan
        self.kernels = kernels
        self.driver = kernels.driver
        self.state = state
        self.batch = batch
        self.layout = Layout(plan)
        self.strides = [stride_for(size) for size in plan.layer_sizes]
        self.x_stride = stride_for(plan.inputs)
        batch_bytes = batch * (self.x_stride + plan.sizes[-1]) * plan.dtype.itemsize
        affordable = min(MAX_STAGED_STEPS, power_of_two_up_to(STAGED_BYTES // batch_bytes))
        self.steps = affordable if training else 1
        self._allocate()
        self.gradient = self.driver.allocate(self.layout.slot_size if training else 1, plan.dtype)
        self._embedding = None
        if plan.embedding:
            parameters = state.plus(self.layout.embedding_at)
            self._embedding = DeviceEmbedding(plan.embedding, kernels, parameters, batch)
        self._tables: dict[tuple[Block, ...], Span] = {}
        self._recorded: dict[tuple[int, int], Callable[[], None]] = {}

    def _allocate(self) -> None:
        """One buffer, since the update finds every layer's matrices by their offsets in it."""
        plan, staged = self.plan, self.steps * self.batch
        scalars = self.steps * 2 * len(plan.update.formula.scalars)
        layers = [self.batch * stride for stride in self.strides[1:]]
        embedded = self.batch * self.strides[0] if plan.embedding else 0
        counts = {
            "one": [1],
            "x": [staged * self.x_stride],
            "embedded": [embedded, embedded],
            "y": [staged * plan.sizes[-1]],
            "weights": [staged],
            "losses": [staged],
            "scalars": [scalars],
            "square_sums": [MAX_SQUARE_SUMS],
            "a": layers,
            "slope": layers,
            "delta": layers,
        }
        sizes = [stride_for(count) for each in counts.values() for count in each]
        self.work = self.driver.allocate(sum(sizes), plan.dtype)
        starts = accumulate(sizes, initial=0)
        spans = {key: [self.work.plus(next(starts)) for _ in each] for key, each in counts.items()}
        [self.one] = spans["one"]
        [self.x] = spans["x"]
        self.embedded, self.embedded_delta = spans["embedded"]
        [self.y] = spans["y"]
        [self.weights] = spans["weights"]
        [self.losses] = spans["losses"]
        [self.scalars] = spans["scalars"]
        [self.square_sums] = spans["square_sums"]
        self.a, self.slope, self.delta = spans["a"], spans["slope"], spans["delta"]
        self.step_numbers = self.driver.allocate(self.steps, np.uint32)
        self.driver.write(self.one, np.ones(1, plan.dtype))
        self.ones = self.driver.upload(np.ones(staged, plan.dtype))

    def replay(self, steps: int, rows: int) -> None:
        """Queue the first `steps` staged steps, of `rows` rows each."""
        if (steps, rows) not in self._recorded:
            if len(self._recorded) > MAX_RECORDINGS:
                self._recorded.clear()
            work = [each for step in range(steps) for each in self._step(step, rows)]
            self._recorded[steps, rows] = self.driver.sequence(work)
        self._recorded[steps, rows]()

    def gradient_alone(self, rows: int) -> Work:
        """Store the gradient of the first staged batch, with no dropout, clipping or update."""
        deltas = [*self.forward(0, rows, slopes=True), self.loss(0, rows), *self._backward(0, rows)]
        return [
            *deltas,
            *self._products(0, rows),
            self._update(0, rows, self._blocks(0, rows), keep=True),
        ]

    def forward(self, step: int, rows: int, *, slopes: bool = False, drops: bool = False) -> Work:
        """Up to the logits, in `a[-1]`."""
        plan = self.plan
        formulas = [*(plan.hidden if slopes else plan.activations[:-1]), _IDENTITY]
        dropouts = [*plan.dropouts, None]
        work: Work = []
        if self._embedding:
            work.append(self._embedding.forward(rows, self._staged(step), self.embedded))
        for layer, (inputs, outputs) in enumerate(pairwise(plan.layer_sizes)):
            x = self._input(step, layer)
            w = self._weights(layer)
            a = self.a[layer]
            x_stride, stride = self.strides[layer : layer + 2]
            if ready := self.is_wide(layer, rows):
                work.append(Product(rows, inputs, outputs, (x, w, a), (x_stride, stride, stride)))
            formula = formulas[layer]
            macros = formula_macros(formula, ["z"], ["a[at]", "slope[at]"][: len(formula.outputs)])
            arguments: list[Span | int] = [x, w, a, self.slope[layer]]
            arguments += [rows, inputs, outputs, x_stride, stride, ready]
            scalars = formula.scalars
            if drops and (dropout := dropouts[layer]):
                macros["DROPOUT"] = ""
                signed = np.array([dropout.key, dropout.threshold], np.uint32).view(np.int32)
                arguments += [self.step_numbers.plus(step), *signed.tolist()]
                scalars = dropout.gain, *scalars
            kernel = self.kernels.get("forward", [(self.batch, outputs)], **macros)
            groups = kernel.tiling.groups(rows, outputs)
            work.append(kernel.over(groups, *arguments, scalars=scalars))
        return work

    def loss(self, step: int, rows: int) -> Launch:
        """Each row's loss and the output delta."""
        plan = self.plan
        first, outputs = step * self.batch, plan.sizes[-1]
        macros = formula_macros(plan.loss, ["u", "t"], ["loss", "slope"])
        kernel = self.kernels.get("loss", (), LOSS_INPUT=_LOSS_INPUTS[plan.loss_input], **macros)
        y = self.y.plus(first * outputs)
        spans = self.a[-1], y, self.weights.plus(first), self.delta[-1], self.losses.plus(first)
        return kernel.over(rows, *spans, rows, outputs, self.strides[-1], scalars=plan.loss.scalars)

    def outputs(self, rows: int, out: Span, scaling: DeviceScaling) -> Launch:
        """Predictions, from the logits."""
        plan = self.plan
        formula = plan.activations[-1]
        macros = formula_macros(formula, ["z[j]"], ["out[j]"]) | scaling.macros
        kernel = self.kernels.get("outputs", (), **macros)
        sizes = plan.sizes[-1], self.strides[-1], plan.softmax
        return kernel.over(rows, self.a[-1], out, scaling.vectors, *sizes, scalars=formula.scalars)

    def is_wide(self, layer: int, rows: int) -> bool:
        """Whether a layer's products for so many rows go to the vendor's library."""
        flops = 2 * rows * self.plan.layer_sizes[layer] * self.plan.layer_sizes[layer + 1]
        return bool(self.driver.library) and flops >= LIBRARY_FLOPS

    def _step(self, step: int, rows: int) -> Work:
        work = self.forward(step, rows, slopes=True, drops=True)
        work += [self.loss(step, rows), *self._backward(step, rows), *self._products(step, rows)]
        blocks = self._blocks(step, rows)
        if self.plan.clipping:  # the gradient is stored and measured first
            work += [self._update(step, rows, blocks, keep=True), self._sum_squares()]
            blocks = [block._replace(ready=True) for block in blocks]
        return [*work, self._update(step, rows, blocks, keep=False)]

    def _backward(self, step: int, rows: int) -> Work:
        work: Work = []
        for layer in reversed(range(1, len(self.a))):
            work += self._pass_back(layer, rows, self.delta[layer - 1], self.slope[layer - 1])
        if self._embedding:
            delta = self.embedded_delta
            gradient = self.gradient.plus(self.layout.embedding_at)
            work += self._pass_back(0, rows, delta, None)
            work.append(self._embedding.gradient(rows, self._staged(step), delta, gradient))
        return work

    def _pass_back(self, layer: int, rows: int, before: Span, slope: Span | None) -> Work:
        """A layer's delta, to its inputs."""
        inputs, outputs = self.plan.layer_sizes[layer : layer + 2]
        before_stride, stride = self.strides[layer : layer + 2]
        delta = self.delta[layer]
        w = self._weights(layer)
        work: Work = []
        if ready := self.is_wide(layer, rows):
            strides = stride, stride, before_stride
            work.append(
                Product(rows, outputs, inputs, (delta, w, before), strides, transpose_b=True)
            )
        macros = {"SLOPE": "slope[at]" if slope else "1"}
        kernel = self.kernels.get("backward", [(self.batch, inputs)], **macros)
        spans = delta, w, slope or self.one, before
        sizes = rows, inputs, outputs, before_stride, stride
        return [*work, kernel.over(kernel.tiling.groups(rows, inputs), *spans, *sizes, ready)]

    def _products(self, step: int, rows: int) -> Work:
        """The gradients of the wide layers' weights, by the vendor's library."""
        work: Work = []
        for layer in filter(partial(self.is_wide, rows=rows), range(len(self.a))):
            inputs, outputs = self.plan.layer_sizes[layer : layer + 2]
            a_stride, stride = self.strides[layer : layer + 2]
            gradient = self.gradient.plus(self.layout.starts[layer])
            spans = self._input(step, layer), self.delta[layer], gradient
            strides = a_stride, stride, stride
            work.append(Product(inputs, rows, outputs, spans, strides, transpose_a=True))
        return work

    def _blocks(self, step: int, rows: int) -> list[Block]:
        blocks = []
        for layer, (inputs, outputs) in enumerate(pairwise(self.plan.layer_sizes)):
            a_stride, stride = self.strides[layer : layer + 2]
            weights = Block(
                a_at=self._input(step, layer).at,
                a_stride=a_stride,
                delta_at=self.delta[layer].at,
                rows=inputs,
                columns=outputs,
                stride=stride,
                state_at=self.layout.starts[layer],
                is_bias=False,
                ready=self.is_wide(layer, rows),
            )
            biases = weights._replace(
                a_at=self.one.at,
                a_stride=0,
                rows=1,
                state_at=weights.state_at + inputs * stride,
                is_bias=True,
                ready=False,
            )
            blocks += [weights, biases]
        if self._embedding:
            size, at = self.layout.embedding_size, self.layout.embedding_at
            blocks.append(blocks[0]._replace(rows=1, columns=size, state_at=at, ready=True))
        return blocks

    def _square_sum_count(self) -> int:
        return min(MAX_SQUARE_SUMS, -(-self.layout.slot_size // CHUNK))

    def _sum_squares(self) -> Launch:
        """Nothing ever writes the gradient's padding, so it stays zero."""
        groups = self._square_sum_count()
        kernel = self.kernels.get("squares")
        return kernel.over(groups, self.gradient, self.square_sums, self.layout.slot_size, groups)

    def _update(self, step: int, rows: int, blocks: list[Block], *, keep: bool) -> Launch:
        """The gradient of each block that is not ready, and then the optimizer unless `keep`."""
        formula = self.plan.update.formula
        count = len(formula.scalars)
        state = [f"state[at + {slot} * (int64)slot_size]" for slot in range(len(formula.outputs))]
        scalars = [f"scalars[{number}]" for number in range(count)]
        macros = {"FORMULA": render(formula, ["g", *state, *scalars], state, "real")}
        clipping = None if keep else self.plan.clipping
        if clipping:
            of_clipping = formula_macros(clipping, ["sum_of_squares"], ["factor"])
            macros |= {"CLIPPING": of_clipping["FORMULA"], "SCALARS": of_clipping["SCALARS"]}
        kernel = self.kernels.get("update", list(pairwise(self.plan.layer_sizes)), **macros)

        end_groups = np.cumsum([kernel.tiling.groups(each.rows, each.columns) for each in blocks])
        if (key := tuple(blocks)) not in self._tables:
            table = np.column_stack([end_groups, blocks]).astype(np.int64)
            self._tables[key] = self.driver.upload(table)
        arguments: list[Span | int] = [self._tables[key], self.work, self.state, self.gradient]
        arguments += [self.scalars.plus(step * 2 * count), self.layout.slot_size, count, rows, keep]
        if clipping:
            arguments += [self.square_sums, self._square_sum_count()]
        return kernel.over(
            int(end_groups[-1]), *arguments, scalars=clipping.scalars if clipping else ()
        )

    def _staged(self, step: int) -> Span:
        return self.x.plus(step * self.batch * self.x_stride)

    def _input(self, step: int, layer: int) -> Span:
        if layer:
            return self.a[layer - 1]
        return self.embedded if self._embedding else self._staged(step)

    def _weights(self, layer: int) -> Span:
        return self.state.plus(self.layout.starts[layer])
