"""Whole epochs in C. This side owns the memory and checks everything that C will trust."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array, Plan, Program, Rows, SparseMatrix, Steps
from nunn.errors import DataError, NotFiniteError
from nunn_backends.c.description import Description
from nunn_backends.c.native import aligned, ffi, lib
from nunn_backends.c.sparse_inputs import SparseInputs
from nunn_backends.c.threads import SplitMasks, Work, best_cut, threads_for

_EXAMPLES, _ROW_NUMBERS, _LOSSES = map(ffi.typeof, ["Examples *", "int64_t[]", "double[]"])
STEP_NUMBERS = 1 << 32  # dropout counts steps in a uint32
MAX_BATCH = 1 << 30  # C counts a batch's rows in an int


class Loaded(NamedTuple):
    """C's view of examples, and the buffers that keep their arrays alive and stop any resizing."""

    examples: Any
    buffers: dict[str, Any]

    @classmethod
    def of(cls, rows: int, buffers: dict[str, Any]) -> "Loaded":
        return cls(ffi.new(_EXAMPLES, {"rows": rows, **buffers}), buffers)

    @property
    def is_sparse(self) -> bool:
        return "starts" in self.buffers


class NativeProgram(Program):
    """Trains on a layout cut into one part a thread, and predicts from a plain copy of it."""

    is_on_host = True

    def __init__(self, plan: Plan, kernels: Any, instruction_set: str, threads: int) -> None:
        super().__init__(plan)
        self.threads = threads
        self._lanes = lib.nunn_lanes(kernels)
        self._description = Description(plan, kernels)
        self.path = f"native epoch ({instruction_set})"
        if self._description.is_interpreted:
            self.path += ", with interpreted formulas"
        layers = pairwise(plan.layer_sizes)
        self._shapes = [(a + 1, lib.nunn_stride(kernels, b)) for a, b in layers]
        self._plain = aligned(sum(rows * stride for rows, stride in self._shapes), plan.dtype)
        self._plain_is_current = False
        self._paces = ffi.new("Pace[2]")
        self._net = ffi.new("Network *", self._description.fields)
        self._net.plain = ffi.from_buffer(self._plain)
        if plan.embedding:
            self._tables = ffi.from_buffer(aligned(lib.nunn_tables_bytes(self._net), np.uint8))
            self._net.tables = self._tables
        self._net.training, self._net.inference = self._paces, self._paces + 1
        self._lay_out(SplitMasks())
        self._batch = 0  # that the parts and the scratch memory were chosen for
        self._is_sparse = False  # likewise
        self._scratch, self._scratch_size = ffi.NULL, 0
        self._reserve(lib.nunn_infer_bytes(self._net, 1, False, 1))
        counts = plan.sizes[0], plan.sizes[-1], 2 * len(plan.update.formula.scalars)
        self._step_bytes = tuple(count * plan.dtype.itemsize for count in counts)
        self._one_output = np.empty(plan.sizes[-1], plan.dtype)
        self._one_output_at = ffi.from_buffer(self._one_output)
        self.row_cost = plan.weights_read / self._lanes + 30  # of a prediction
        self._sparse_inputs = SparseInputs(plan, self._lanes)

    @property
    def takes_sparse(self) -> bool:
        return self._sparse_inputs.suit_plan

    def read(self) -> Array:
        return self._to_rows(self._state)

    def write(self, state: Array) -> None:
        self._plain_is_current = False
        for slot, row in zip(self._state, state, strict=True):
            for own, values in self._matching_views(slot, row):
                own[...] = values
            lib.nunn_exchange(self._net, ffi.from_buffer(slot), self._net.plain, False)

    def checkpoint(self) -> tuple[SplitMasks, Array]:
        return self.cut, self._state.copy()

    def rollback(self, checkpoint: tuple[SplitMasks, Array]) -> None:
        cut, state = checkpoint
        if cut != self.cut:
            self._lay_out(cut)
        self._state[...] = state
        self._plain_is_current = False
        self._batch = 0

    def is_finite(self) -> bool:
        return bool(lib.nunn_state_is_finite(self._net))

    def load(self, rows: Rows) -> Loaded:
        x, y, weights = rows
        size = len(x)
        buffers = self._input_buffers(x)
        buffers["y"] = self._buffer(y, (size, self.plan.sizes[-1]))
        if weights is not None:
            buffers["weights"] = self._buffer(weights, (size,))
        return Loaded.of(size, buffers)

    def train(self, data: Loaded, order: Array, batch_size: int, steps: Steps) -> Array:
        shape = -(-len(order) // batch_size), 2, len(self.plan.update.formula.scalars)
        if batch_size != self._batch or data.is_sparse != self._is_sparse:
            self._prepare(batch_size, is_sparse=data.is_sparse)
        return self._run(data, order, steps.first, self._buffer(steps.scalars, shape), ffi.NULL)

    def try_step(self, rows: Rows, steps: Steps) -> float:
        x, y, weights = rows
        is_plain = weights is None and type(x) is np.ndarray
        if not is_plain or (x.nbytes, y.nbytes, steps.scalars.nbytes) != self._step_bytes:
            return super().try_step(rows, steps)
        if self._batch != 1 or self._is_sparse:
            self._prepare(1, is_sparse=False)
        self._plain_is_current = False
        at = ffi.from_buffer
        loss: float = lib.nunn_try_row(
            self._net,
            at(x),
            at(y),
            steps.first % STEP_NUMBERS,
            at(steps.scalars),
            self._backup,
            self._state.nbytes,
            self._scratch,
        )
        return loss

    def gradients(self, data: Loaded) -> Array:
        self._prepare(data.examples.rows, is_sparse=data.is_sparse)
        gradient = aligned(self._net.slot_size, self.plan.dtype)
        self._run(data, np.arange(data.examples.rows), 0, ffi.NULL, ffi.from_buffer(gradient))
        return self._to_rows(gradient[None]).reshape(-1)

    def predict(self, x: Array) -> Array:
        out = np.empty((len(x), self.plan.sizes[-1]), self.plan.dtype)
        self._infer(Loaded.of(len(x), self._input_buffers(x)), out)
        return out

    def predict_row(self, row: Array) -> Array:
        if not self._plain_is_current or row.nbytes != self._step_bytes[0]:
            return super().predict_row(row)
        if lib.nunn_infer_row(self._net, ffi.from_buffer(row), self._one_output_at, self._scratch):
            raise NotFiniteError
        return self._one_output.copy()

    def cost(self, data: Loaded) -> float:
        total = np.zeros(1)
        self._infer(data, total)
        return float(total[0])

    def ready_to_predict(self) -> Any:
        """C's `Network`, which can predict until any other method is called."""
        net = self._net
        if not self._plain_is_current:
            lib.nunn_exchange(net, net.state, net.plain, True)
            if self.plan.embedding:
                lib.nunn_fill_tables(net)
            self._plain_is_current = True
        return net

    def _input_buffers(self, x: Array | SparseMatrix) -> dict[str, Any]:
        if isinstance(x, SparseMatrix):
            return self._sparse_inputs.buffers(x)
        return {"x": self._buffer(x, (len(x), self.plan.inputs))}

    def _buffer(self, array: Array, shape: tuple[int, ...]) -> Any:
        """cffi would take any dtype or size, so this is what keeps C in bounds."""
        if array.shape != shape or array.dtype != self.plan.dtype or not shape[0]:
            raise DataError(f"expected {self.plan.dtype} {shape}, not {array.dtype} {array.shape}")
        return ffi.from_buffer(array)

    def _lay_out(self, cut: SplitMasks) -> None:
        trial = ffi.new("Network *", self._net[0])
        for field, value in cut._asdict().items():
            setattr(trial, field, value)
        trial.slot_size = lib.nunn_slot_size(trial)
        slots, _ = self.plan.state_shape
        state = aligned(slots * trial.slot_size, self.plan.dtype).reshape(slots, -1)
        trial.state = ffi.from_buffer(state)
        self._net, self._state, self.cut = trial, state, cut  # only once nothing can fail

    def _prepare(self, batch: int, *, is_sparse: bool) -> None:
        if not 0 < batch <= MAX_BATCH:
            raise DataError(f"a batch has 1 to {MAX_BATCH:,} rows, not {batch:,}")
        self._batch = 0
        if not self.plan.embedding:  # which is never cut
            work = Work(self.plan.sizes, batch, self._lanes)
            by_rows = not (is_sparse or self.plan.clipping)
            cut = best_cut(work, self.threads, by_inputs=not is_sparse, by_rows=by_rows)
            if cut != self.cut:
                self._cut_into(cut)
        self._reserve(lib.nunn_train_bytes(self._net, batch, is_sparse))
        self._backup = ffi.from_buffer(aligned(self._state.nbytes * (batch == 1), np.uint8))
        self._paces[0] = 0, 0, 0
        self._is_sparse = is_sparse
        self._batch = batch

    def _cut_into(self, cut: SplitMasks) -> None:
        old_net, old_state, old_cut = self._net, self._state, self.cut
        self._plain_is_current = False
        try:
            self._lay_out(cut)
            for old, new in zip(old_state, self._state, strict=True):
                lib.nunn_exchange(old_net, ffi.from_buffer(old), old_net.plain, True)
                lib.nunn_exchange(self._net, ffi.from_buffer(new), old_net.plain, False)
        except BaseException:  # Ctrl-C here must not leave half of the weights
            self._net, self._state, self.cut = old_net, old_state, old_cut
            raise

    def _reserve(self, size: int) -> None:
        if size > self._scratch_size:
            self._scratch = ffi.from_buffer(aligned(size, np.uint8))
            self._scratch_size = size

    def _run(self, data: Loaded, order: Array, first: int, scalars: Any, gradient: Any) -> Array:
        losses = np.empty(-(-len(order) // self._batch))
        numbers = ffi.from_buffer(_ROW_NUMBERS, np.ascontiguousarray(order, np.int64))
        self._plain_is_current = False
        status = lib.nunn_train(
            self._net, data.examples, numbers, len(numbers), self._batch, first % STEP_NUMBERS,
            scalars, ffi.from_buffer(_LOSSES, losses), gradient, self._scratch,
        )  # fmt: skip
        if status == lib.NO_SUCH_ROW:
            raise DataError(f"a row number is outside the {data.examples.rows} loaded rows")
        if status == lib.NOT_FINITE:
            raise NotFiniteError
        return losses

    def _infer(self, data: Loaded, out: Array) -> None:
        net = self.ready_to_predict()
        rows = data.examples.rows
        threads = threads_for(rows * self.row_cost, self.threads)
        self._reserve(lib.nunn_infer_bytes(net, rows, data.is_sparse, threads))
        if lib.nunn_infer(net, data.examples, ffi.from_buffer(out), threads, self._scratch):
            raise NotFiniteError

    def _matching_views(self, slot: Array, row: Array) -> Iterator[tuple[Array, Array]]:
        """The parameters in C's memory and in a row. The layers' are in the plain layout."""
        # The parameters of bags and of an embedding start a row, and keep their order in a slot.
        in_bags = self.plan.bags.parameter_count if self.plan.bags else 0
        yield slot[lib.nunn_bags_at(self._net) :][:in_bags], row[:in_bags]
        if self.plan.embedding:
            count = self.plan.embedding.parameter_count
            yield slot[lib.nunn_embedding_at(self._net) :][:count], row[in_bags:][:count]
        start = 0
        by_layer = self.plan.split_layers(row)
        for (rows, stride), (weights, bias) in zip(self._shapes, by_layer, strict=True):
            layer = self._plain[start : start + rows * stride].reshape(rows, stride)[:, : len(bias)]
            yield layer[:-1].T, weights
            yield layer[-1], bias
            start += rows * stride

    def _to_rows(self, slots: Array) -> Array:
        self._plain_is_current = False
        rows = np.empty((len(slots), self.plan.parameter_count), self.plan.dtype)
        for slot, row in zip(slots, rows, strict=True):
            lib.nunn_exchange(self._net, ffi.from_buffer(slot), self._net.plain, True)
            for own, values in self._matching_views(slot, row):
                values[...] = own
        return rows
