"""The default program, with one of the faults that only a program can have."""

from typing import Any

import numpy as np

from nunn.backend import Array, ComputeBackend, Plan, Rows, Steps
from nunn.backend.default_program import DefaultProgram, Loaded


class BrokenProgram(DefaultProgram):
    """Any other `fault` leaves it sound."""

    first_step: int  # of the latest call

    def __init__(self, backend: ComputeBackend[Any], plan: Plan, fault: str) -> None:
        super().__init__(backend, plan, fault)
        self.fault = fault
        self._predicting_state: Array | None = None
        self._outputs: dict[tuple[int, ...], Array] = {}

    def load(self, rows: Rows) -> Loaded:
        self._latest = super().load(rows)
        return self._latest

    def write(self, state: Array) -> None:
        self._predicting_state = None
        super().write(state)

    def predict_row(self, row: Array) -> Array:
        if self.fault != "stale weights":
            return super().predict_row(row)
        current = self.read()
        if self._predicting_state is None:
            self._predicting_state = current
        super().write(self._predicting_state)
        outputs = super().predict_row(row)
        super().write(current)
        return outputs

    def differentiate(self, data: Loaded, rows: Array, step: int | None) -> Any:
        if self.fault == "repeated mask" and step is not None:
            step = self.first_step
        losses = super().differentiate(data, rows, step)
        if self.fault == "scaled gradient":
            first = self.backend.view(
                self.gradient, 0, (1, self.plan.sizes[0] * self.plan.sizes[1])
            )
            self.backend.write(first, self.backend.read(first) * 1.001)
        if self.fault == "frozen gates" and (embedding := self.plan.embedding):
            shape = 1, embedding.gate_count
            gates = self.backend.view(self.gradient, embedding.gates_offset, shape)
            self.backend.write(gates, np.zeros(shape, self.plan.dtype))
        return losses

    def predict(self, x: Array) -> Array:
        if self.fault == "nearest level" and (embedding := self.plan.embedding):
            is_level = np.arange(x.shape[1]) >= x.shape[1] - len(embedding.levels)
            x = np.where(is_level, np.maximum(x, 0), x)
        outputs = super().predict(x)
        if self.fault != "reused result":
            return outputs
        self._outputs.setdefault(outputs.shape, outputs)[...] = outputs
        return self._outputs[outputs.shape]

    def train(self, data: Any, order: Array, batch_size: int, steps: Steps) -> Array:
        fault = self.fault
        self.first_step = steps.first
        if fault == "stale step count":
            steps = steps._replace(scalars=steps.scalars[[0] * len(steps.scalars)])
        if fault == "short table of steps":
            steps = steps._replace(scalars=steps.scalars[np.arange(len(steps.rates)) % 256])
        if fault == "latest data" and self._latest.size == data.size:
            data = self._latest
        if fault == "16-bit row numbers":
            order = order % 2**16
        if fault == "ignored row weights":
            data = data._replace(weights=None)
        if fault != "dropped short batch" or len(order) % batch_size == 0:
            return super().train(data, order, batch_size, steps)
        start = self.read()
        whole = len(order) // batch_size * batch_size
        losses = super().train(data, order, batch_size, steps)
        self.write(start)
        super().train(data, order[:whole], batch_size, steps)
        return losses
