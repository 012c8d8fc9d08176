"""A recorded step as a fixed sequence of launches: a CUDA graph, or kernels with their arguments.

Many batches are gathered into a staging area at once. A cursor on the device then tells each step
which of them is its own, so that no launch's arguments ever change.
"""

import math
from typing import Any

import numpy as np

from nunn.backend import (
    Array,
    Call,
    Dropout,
    Feed,
    GatherSum,
    Map,
    Product,
    Recording,
    Reduce,
    Replay,
    ScatterAdd,
    Take,
    Variable,
)
from nunn_backends.device import launches
from nunn_backends.device.driver import Launch, Span
from nunn_backends.device.kernels import Kernels
from nunn_backends.device.launches import Matrix
from nunn_backends.device.tiling import CHUNK

STAGED_STEPS, STAGED_VALUES = 64, 1 << 22  # at most


class DeviceReplay(Replay):
    """The host queues each step with one call, and waits once for all the staged ones."""

    fuses = frozenset({"embedding_bag"})

    def __init__(self, backend: Any, recording: Recording) -> None:
        super().__init__(backend, recording)
        self._kernels: Kernels = backend.kernels(recording.dtype)
        self._driver = driver = backend.driver
        fed = [each for each in recording.fed() if each not in recording.masks]
        sizes = [math.prod(each.shape) for each in (*fed, recording.result)]
        self._steps = max(1, min(STAGED_STEPS, STAGED_VALUES // sum(sizes)))
        *staged, self._results = (driver.allocate(self._steps * n, recording.dtype) for n in sizes)
        self._staged: dict[Variable, Span] = dict(zip(fed, staged, strict=True))
        self._cursor = driver.allocate(2, np.uint32)  # and the number of the first staged step
        self._step = driver.sequence(
            [
                *(self._from_staging(each) for each in fed),
                *(self._mask(*pair) for pair in recording.masks.items()),
                *map(self._launch, recording.calls),
                self._to_staging(recording.result),
                self._kernels.get("advance").over(1, self._cursor),
            ]
        )

    @classmethod
    def path(cls, backend: Any) -> str:
        return str(backend.recorded_path)

    def run(self, feed: Feed) -> Array:
        starts = range(0, len(feed.rows), self._steps)
        return np.concatenate([self._run_staged(feed, start) for start in starts])

    def _run_staged(self, feed: Feed, start: int) -> Array:
        recording, driver = self.recording, self._driver
        rows = feed.rows[start : start + self._steps]
        order = driver.upload(np.ascontiguousarray(rows, np.int64).reshape(-1))
        for variable, table in zip(recording.inputs, feed.tables, strict=True):
            staged = Matrix(self._staged[variable], rows.size, variable.shape[1], recording.dtype)
            driver.launch(launches.gather(self._kernels, table.span, order, staged))
        if recording.scalars and feed.scalars is not None:
            scalars = np.ascontiguousarray(feed.scalars[start : start + len(rows)])
            driver.write(self._staged[recording.scalars], scalars)
        first = feed.first_step + start
        driver.write(self._cursor, np.array([0, first % 2**32], np.uint32))
        for step in range(first, first + len(rows)):
            self._step()
            self.flush_moments(step)
        shape = len(rows), *recording.result.shape
        return np.asarray(driver.read(self._results, math.prod(shape), recording.dtype)).reshape(
            shape
        )

    def _launch(self, call: Call) -> Launch:
        kernels = self._kernels
        inputs = [self.matrices[each] for each in call.inputs]
        outputs = [self.matrices[each] for each in call.outputs]
        match call:
            case Product(transpose_a=transpose_a, transpose_b=transpose_b):
                return launches.product(kernels, inputs, outputs[0], transpose_a, transpose_b)
            case Map(formula=formula, scalars_at=start):
                scalars = None
                if self.recording.scalars and start is not None:
                    scalars = self.matrices[self.recording.scalars].span.plus(start)
                return launches.elementwise(kernels, formula, inputs, outputs, scalars)
            case Reduce(reduction=reduction, axis=axis):
                return launches.reduction(kernels, reduction, inputs[0], axis, outputs[0])
            case GatherSum():
                return launches.gather_sum(kernels, inputs[0], inputs[1], outputs[0])
            case ScatterAdd():
                return launches.scatter_add(kernels, inputs[0], inputs[1], outputs[0])
        assert isinstance(call, Take)
        places = call.flat_places()
        as_column = outputs[0]._replace(rows=len(places), columns=1)
        return launches.gather(kernels, inputs[0].span, self._driver.upload(places), as_column)

    def _from_staging(self, variable: Variable) -> Launch:
        count = math.prod(variable.shape)
        spans = self._staged[variable], self.matrices[variable].span, self._cursor
        return self._kernels.get("feed").over(-(-count // CHUNK), *spans, count, count, 0)

    def _to_staging(self, variable: Variable) -> Launch:
        count = math.prod(variable.shape)
        spans = self.matrices[variable].span, self._results, self._cursor
        return self._kernels.get("feed").over(-(-count // CHUNK), *spans, count, 0, count)

    def _mask(self, variable: Variable, dropout: Dropout) -> Launch:
        rows, columns = variable.shape
        numbers = np.array([dropout.key, dropout.threshold], np.uint32).view(np.int32).tolist()
        spans = self.matrices[variable].span, self._cursor
        return self._kernels.get("mask").over(
            rows, *spans, columns, *numbers, scalars=[dropout.gain]
        )
