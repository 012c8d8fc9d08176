"""The default program, with one of the faults that only a program can have."""

from typing import Any

import numpy as np

from nunn.backend import Array, ComputeBackend, Plan, Rows, Steps
from nunn.backend.default_program import DefaultProgram, Loaded


class BrokenProgram(DefaultProgram):
    """Any other `fault` leaves it sound."""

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

    def gradients(self, data: Loaded) -> Array:
        gradient = super().gradients(data)
        if self.fault == "scaled gradient":
            gradient[: self.plan.sizes[0] * self.plan.sizes[1]] *= 1.001
        if self.fault == "frozen gates" and (embedding := self.plan.embedding):
            gradient[embedding.gates_offset : embedding.parameter_count] = 0
        return gradient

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
        if fault == "repeated mask":
            starts = range(0, len(order), batch_size)
            single = [
                Steps(steps.first, rate[None], own[None])
                for rate, own in zip(*steps[1:], strict=True)
            ]
            train = super().train
            pairs = zip(starts, single, strict=True)
            return np.concatenate(
                [train(data, order[k : k + batch_size], batch_size, step) for k, step in pairs]
            )
        if fault == "stale step count":
            steps = steps._replace(scalars=steps.scalars[[0] * len(steps.scalars)])
        if fault == "short table of steps":
            steps = steps._replace(scalars=steps.scalars[np.arange(len(steps.rates)) % 256])
        if fault == "latest data" and self._latest.size == data.size:
            data = self._latest
        if fault == "16-bit row numbers":
            order = order % 2**16
        if fault == "ignored row weights":
            data = data._replace(tables=data.tables[:2])
        if fault != "dropped short batch" or len(order) % batch_size == 0:
            return super().train(data, order, batch_size, steps)
        start = self.read()
        whole = len(order) // batch_size * batch_size
        losses = super().train(data, order, batch_size, steps)
        self.write(start)
        if whole:
            super().train(data, order[:whole], batch_size, steps)
        return losses
