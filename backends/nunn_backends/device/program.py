"""Whole epochs on a device. The host queues the work, and waits only for the losses."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nunn.backend import FROM_STANDARD, TO_STANDARD, Array, Plan, Program, Rows, Steps
from nunn.errors import DataError, NotFiniteError
from nunn_backends.device.driver import Span
from nunn_backends.device.kernels import Kernels
from nunn_backends.device.layout import Layout
from nunn_backends.device.schedule import Schedule, power_of_two_up_to
from nunn_backends.device.tiling import CHUNK

INFER_ROWS, INFER_VALUES = 4096, 1 << 23  # limits on a block of rows for prediction and cost
MAX_SCHEDULES = 6


class Loaded(NamedTuple):
    """Examples on the device."""

    size: int
    x: Span
    y: Span | None = None
    weights: Span | None = None


class DeviceProgram(Program):
    """Holds the state on the device, and schedules for the latest few batch sizes."""

    def __init__(self, plan: Plan, kernels: Kernels, path: str) -> None:
        super().__init__(plan)
        self.kernels = kernels
        self.driver = kernels.driver
        self.layout = Layout(plan)
        self._input_scaling = kernels.scaling(plan.input_scaling, TO_STANDARD)
        self._target_scaling = kernels.scaling(plan.output_scaling, TO_STANDARD)
        self._output_scaling = kernels.scaling(plan.output_scaling, FROM_STANDARD)
        self._no_scaling = kernels.scaling(None, TO_STANDARD)
        self.path = self._plain_path = path
        self.state = self.driver.allocate(self.layout.size, plan.dtype)
        self._flag = self.driver.allocate(2, np.int64)
        self._schedules: dict[tuple[int, bool], Schedule] = {}  # the latest comes last

    def read(self) -> Array:
        slots = self.driver.read(self.state, self.layout.size, self.plan.dtype)
        return self._to_rows(slots.reshape(-1, self.layout.slot_size))

    def write(self, state: Array) -> None:
        slots = np.zeros((len(state), self.layout.slot_size), self.plan.dtype)
        for padded, plain in self.layout.matching_views(slots, state):
            padded[...] = plain
        self.driver.write(self.state, slots)
        self.driver.wait()

    def checkpoint(self) -> Span:
        copy = self.driver.allocate(self.layout.size, self.plan.dtype)
        self.driver.copy(copy, self.state, self.layout.size, self.plan.dtype)
        self.driver.wait()
        return copy

    def rollback(self, checkpoint: Span) -> None:
        self.driver.copy(self.state, checkpoint, self.layout.size, self.plan.dtype)
        self.driver.wait()  # as after any change, since the next call may come on another stream

    def is_finite(self) -> bool:
        size = self.layout.size
        self.driver.launch(
            self.kernels.get("finite").over(-(-size // CHUNK), self.state, self._flag, size)
        )
        return not self._take_flag()

    def load(self, rows: Rows) -> Loaded:
        on_host = [array for array in rows if isinstance(array, np.ndarray)]
        if sum(array.nbytes for array in on_host) > self.driver.data_bytes:
            raise self.driver.out_of_memory()
        x, y, weights = (None if array is None else self.driver.upload(array) for array in rows)
        assert x is not None
        return Loaded(len(rows.x), x, y, weights)

    def train(self, data: Loaded, order: Array, batch_size: int, steps: Steps) -> Array:
        if not 0 <= order.min() <= order.max() < data.size:
            raise DataError(f"a row number is outside the {data.size} loaded rows")
        driver, dtype = self.driver, self.plan.dtype
        schedule = self._schedule(batch_size, training=True)
        self.path = self._plain_path
        if any(schedule.is_wide(layer, batch_size) for layer in range(len(schedule.a))):
            self.path += f", with {driver.library}"
        step_count = len(steps.rates)
        width = steps.scalars[0].size
        row_numbers = driver.upload(np.ascontiguousarray(order, np.int64))
        scalars = driver.upload(steps.scalars.reshape(-1))
        step_numbers = None
        if any(self.plan.dropouts):
            step_numbers = driver.upload((steps.first + np.arange(step_count)).astype(np.uint32))
        losses = driver.allocate(step_count, dtype)
        done = 0
        while done < step_count:
            left = len(order) - done * batch_size
            # Powers of two keep the number of recorded sequences small.
            count = min(schedule.steps, power_of_two_up_to(left // batch_size))
            rows = min(batch_size, left)
            self._stage(schedule, data, 0, count * rows, row_numbers.plus(done * batch_size))
            driver.copy(schedule.scalars, scalars.plus(done * width), count * width, dtype)
            if step_numbers:
                driver.copy(schedule.step_numbers, step_numbers.plus(done), count, np.uint32)
            schedule.replay(count, rows)
            self._sum_losses(schedule, count, rows, losses.plus(done))
            done += count
        return self._unless_flagged(driver.read(losses, done, dtype))

    def gradients(self, data: Loaded) -> Array:
        schedule = self._schedule(data.size, training=True)
        self._stage(schedule, data, 0, data.size)
        self.driver.run(schedule.gradient_alone(data.size))
        slot = self.driver.read(schedule.gradient, self.layout.slot_size, self.plan.dtype)
        return self._to_rows(self._unless_flagged(slot)[None]).reshape(-1)

    def cost(self, data: Loaded) -> float:
        schedule = self._schedule_for_inference()
        starts = range(0, data.size, schedule.batch)
        losses = self.driver.allocate(len(starts), self.plan.dtype)
        for block, start in enumerate(starts):
            rows = self._infer(schedule, data, start)
            self.driver.launch(schedule.loss(0, rows))
            self._sum_losses(schedule, 1, rows, losses.plus(block))
        found = self._unless_flagged(self.driver.read(losses, len(starts), self.plan.dtype))
        return float(found.sum(dtype=np.float64))

    def predict(self, x: Array) -> Array:
        schedule = self._schedule_for_inference()
        outputs = self.plan.sizes[-1]
        data = Loaded(len(x), self.driver.upload(x))
        out = self.driver.allocate(data.size * outputs, self.plan.dtype)
        for start in range(0, data.size, schedule.batch):
            rows = self._infer(schedule, data, start)
            self.driver.launch(
                schedule.outputs(rows, out.plus(start * outputs), self._output_scaling)
            )
        found = self.driver.deliver(out, data.size * outputs, x)
        return self._unless_flagged(found).reshape(-1, outputs)

    def _infer(self, schedule: Schedule, data: Loaded, start: int) -> int:
        rows = min(schedule.batch, data.size - start)
        self._stage(schedule, data, start, rows)
        self.driver.run(schedule.forward(0, rows))
        return rows

    def _schedule_for_inference(self) -> Schedule:
        rows = max(1, min(INFER_ROWS, INFER_VALUES // sum(self.plan.layer_sizes)))
        return self._schedule(rows, training=False)

    def _schedule(self, batch: int, *, training: bool) -> Schedule:
        key = batch, training
        schedule = self._schedules.pop(key, None)
        if schedule is None:
            if len(self._schedules) == MAX_SCHEDULES:
                del self._schedules[next(iter(self._schedules))]
            new = partial(Schedule, self.plan, self.kernels, self.state, batch, training=training)
            try:
                schedule = new()
            except MemoryError:
                self._schedules.clear()
                schedule = new()
        self._schedules[key] = schedule
        return schedule

    def _stage(
        self, schedule: Schedule, data: Loaded, start: int, rows: int, order: Span | None = None
    ) -> None:
        """Copy the rows in `order`, or else those from `start`, to the staging area."""
        inputs, *_, outputs = self.plan.sizes
        for source, out, columns, stride, scaling in [
            (data.x, schedule.x, inputs, schedule.x_stride, self._input_scaling),
            (data.y, schedule.y, outputs, outputs, self._target_scaling),
            (data.weights, schedule.weights, 1, 1, self._no_scaling),
        ]:
            if source is None:
                continue
            gather = self.kernels.get("gather", (), **scaling.macros)
            spans = source.plus(start * columns), order or self._flag, out, self._flag
            sizes = columns, stride, order is not None
            self.driver.launch(gather.over(rows, *spans, scaling.vectors, *sizes))
        if data.y is not None and data.weights is None:
            self.driver.copy(schedule.weights, schedule.ones, rows, self.plan.dtype)

    def _sum_losses(self, schedule: Schedule, steps: int, rows: int, out: Span) -> None:
        reduce = self.kernels.get("reduce")
        self.driver.launch(reduce.over(steps, schedule.losses, out, rows, schedule.batch, 1, False))

    def _take_flag(self) -> bool:
        raised = bool(self.driver.read(self._flag, 1, np.int64)[0])
        if raised:
            self.driver.write(self._flag, np.zeros(1, np.int64))
        return raised

    def _unless_flagged(self, result: Array) -> Array:
        if self._take_flag():
            raise NotFiniteError
        return result

    def _to_rows(self, slots: Array) -> Array:
        rows = np.empty((len(slots), self.plan.parameter_count), self.plan.dtype)
        for padded, plain in self.layout.matching_views(slots, rows):
            plain[...] = padded
        return rows
