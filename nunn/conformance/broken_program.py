"""A program, a replay and a predictor, each with the faults that only it can have."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from nunn.backend import (
    Array,
    Call,
    ComputeBackend,
    Feed,
    Plan,
    Recording,
    Replay,
    Routine,
    Rows,
    SparseMatrix,
    Steps,
    Take,
)
from nunn.backend.default_program import DefaultProgram, Loaded
from nunn.network.network import Network


class FrozenScalars(Replay):
    _first: Array | None = None

    def run(self, feed: Feed) -> Array:
        if feed.scalars is not None:
            self._first = feed.scalars[0] if self._first is None else self._first
            feed = feed._replace(scalars=np.tile(self._first, (len(feed.rows), 1)))
        return super().run(feed)


class ShortTake(Replay):
    """Its takes repeat their first column in place of their last."""

    def __init__(self, backend: ComputeBackend[Any], recording: Recording) -> None:
        def shortened(call: Call) -> Call:
            if not isinstance(call, Take):
                return call
            return replace(call, columns=np.hstack([call.columns[:, :-1], call.columns[:, :1]]))

        super().__init__(backend, recording._replace(calls=list(map(shortened, recording.calls))))


REPLAY_FAULTS = {"frozen scalars": FrozenScalars, "short take": ShortTake}


class SharedPredictor:
    """It is right as long as one thread at a time calls it."""

    def __init__(self, routine: Routine) -> None:
        self._routine = routine
        self._networks = [Network(plan.inputs, plan.stages, own) for plan, own in routine.networks]

    def __call__(self, x: Array) -> Array:
        routine = self._routine
        [(plan, _), *_] = routine.networks
        self._numbers = np.zeros((routine.width, len(x)))
        self._numbers[: routine.inputs] = x.T
        for step in routine.before:
            step.add(self._numbers, self._numbers)
        features = self._numbers[routine.features_at :][: plan.inputs].T.astype(plan.dtype)
        results = np.hstack([network.outputs(features) for network in self._networks]).T
        self._numbers[routine.results_at :][: len(results)] = results
        for step in routine.after:
            step.add(self._numbers, self._numbers)
        return np.asarray(self._numbers[routine.outputs].T)


class EagerTables(Plan):
    """Its bags' tables are updated as any other weights are."""

    @property
    def bag_tables(self) -> list[Any]:
        return []


class BrokenProgram(DefaultProgram):
    """Any other `fault` leaves it sound."""

    def __init__(self, backend: ComputeBackend[Any], plan: Plan, fault: str) -> None:
        if fault == "eager tables":
            plan = EagerTables(**{own.name: getattr(plan, own.name) for own in fields(plan)})
        super().__init__(backend, plan, fault, REPLAY_FAULTS.get(fault, Replay))
        self.fault = fault
        self._predicting_state: Array | None = None
        self._outputs: dict[tuple[int, ...], Array] = {}

    @property
    def takes_sparse(self) -> bool:
        return self.fault == "cut sparse rows"

    def load(self, rows: Rows) -> Loaded:
        self._latest = super().load(rows._replace(x=self._as_read(rows.x)))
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
        outputs = super().predict(self._as_read(x))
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

    def _as_read(self, x: Array | SparseMatrix) -> Array:
        if isinstance(x, SparseMatrix):
            is_read = np.arange(len(x.values)) - x.starts[x.entry_rows()] < 1024
            return x.with_values(x.values * is_read).dense()
        if self.fault == "short bags" and (bags := self.plan.bags):
            is_late = np.concatenate([np.arange(slots) >= 32 for slots in bags.slots])
            return np.where(np.pad(is_late, (x.shape[1] - len(is_late), 0)), -1, x)
        levels = len(self.plan.embedding.levels) if self.plan.embedding else 0
        is_level = np.arange(x.shape[1]) >= x.shape[1] - levels
        if self.fault == "nearest level":
            return np.where(is_level, np.maximum(x, 0), x)
        if self.fault == "8-bit levels":
            return np.where(is_level & (x > 255.5), x - 256, x)
        return x
