"""Recorded steps in C. This side owns the memory and checks everything that C will trust."""

import math
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from nunn.backend import (
    Array,
    Call,
    Embed,
    Embedding,
    EmbedGradient,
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
from nunn.errors import DataError, NotFiniteError
from nunn_backends.c.description import embedding_struct
from nunn_backends.c.native import Formulas, aligned, ffi, lib
from nunn_backends.c.program import STEP_NUMBERS
from nunn_backends.c.rewriting import HalfProduct, Mirror, Transfer, native_calls
from nunn_backends.c.scheduling import schedule

# Costs are in vector multiply-adds, as in `threads.py`.
ELEMENT_COST = 4  # of one operation on one vector, outside a product
THREAD_COST = 12_000  # the least work in a step that is worth one more thread
JOB_COST = 2e7
THREAD_ROWS = 8  # of a batch, at least
SPARE = 32  # numbers after a spare row, for the kernels that reach past the end of a matrix

LOOKUPS = Embed, EmbedGradient, GatherSum, ScatterAdd  # which run on one thread

# A replay keeps its matrices alive, so no other can come to have their addresses.
_copies: WeakValueDictionary[object, Array] = WeakValueDictionary()


class NativeReplay(Replay):
    """It works on padded copies of the state, and copies back what a run has changed."""

    takes_views = False
    fuses = frozenset({"embedding", "embedding_bag"})
    checks_finite = True
    block_rows = 192

    def __init__(self, backend: Any, recording: Recording) -> None:
        super().__init__(backend, recording)
        self._kernels = backend.kernels(recording.dtype)
        self._kept: list[Any] = []
        self._tables: dict[Embedding, dict[str, Any]] = {}
        calls = native_calls(recording)
        embeds = [call for call in calls if isinstance(call, LOOKUPS)]
        with_spare = {each for call in embeds for each in (*call.inputs, *call.outputs)}

        cost = sum(map(self._cost, calls))
        rows = max(each.shape[0] for call in calls for each in call.outputs)
        useful = min(1 + int(cost / THREAD_COST) // 2, max(1, rows // THREAD_ROWS))
        threads = 1 if embeds else min(useful, backend.threads_for(recording.one_thread))
        phases, owners, turns = schedule(calls, is_shared=threads > 1, kept=with_spare)
        with_spare |= {owners[call.inputs[0]] for call in calls if isinstance(call, Mirror)}
        memory = {each: self._padded(each, each in with_spare) for each in set(owners.values())}
        self._memory = {each: memory[owner] for each, owner in owners.items()}

        written = {each for call in calls for each in call.outputs}
        state = {each: each.matrix for each in owners if each.matrix is not None}
        self._copies = [(self._values(each), matrix) for each, matrix in state.items()]
        changes = [(self._operands((x,)), ffi.from_buffer(state[x])) for x in state if x in written]
        self._is_current = False

        described = [
            self._describe(call)
            | {"waits": number > 0 and call is phase[0], "turn": turns.get(call, 0)}
            for number, phase in enumerate(phases)
            for call in phase
        ]
        fields = {
            "kernels": self._kernels,
            "calls": self._new("RecordedCall[]", described),
            "call_count": len(described),
            "threads": threads,
            "steps_of_a_job": int(JOB_COST / cost),
            "scratch": self._bytes(threads * lib.RECORDING_BYTES),
            "pace": self._new("Pace *", None),
            "changes": self._new("Change[]", changes),
            "change_count": len(changes),
        }
        self._native = ffi.new("Recording *", fields)

    @classmethod
    def path(cls, backend: Any) -> str:
        return f"recorded step ({backend.isa})"

    def state_changed(self) -> None:
        self._is_current = False

    def run(self, feed: Feed) -> Array:
        recording = self.recording
        rows = np.ascontiguousarray(feed.rows, np.int64)
        scalars = np.empty((len(rows), 0)) if feed.scalars is None else feed.scalars
        scalars = np.ascontiguousarray(scalars, recording.dtype)
        self._check(feed.tables, rows, scalars)
        results = np.empty((len(rows), *recording.result.shape), recording.dtype)
        tables = list(map(ffi.from_buffer, feed.tables))
        given = (
            ffi.new("void *[]", tables),
            ffi.from_buffer("int64_t[]", rows),
            len(rows),
            feed.first_step % STEP_NUMBERS,
            ffi.from_buffer(scalars),
            scalars.shape[1],
            ffi.from_buffer(results),
        )
        if not self._is_current:
            for own, matrix in self._copies:
                own[...] = matrix
            self._is_current = True
        if lib.nunn_replay(self._native, ffi.new("Feed *", given)) == lib.NOT_FINITE:
            raise NotFiniteError
        return results

    def _check(self, tables: Any, rows: Array, scalars: Array) -> None:
        recording = self.recording
        last = rows.view(np.uint64).max()  # a negative number is then too large
        for table, variable in zip(tables, recording.inputs, strict=True):
            shape = rows.shape[1], table.shape[1]
            if shape != variable.shape or table.dtype != recording.dtype or last >= len(table):
                raise DataError(f"cannot feed {variable.shape} from {table.dtype} {table.shape}")
        if scalars.shape != (len(rows), recording.scalars.shape[1] if recording.scalars else 0):
            raise DataError(f"{len(rows)} steps cannot take scalars of the shape {scalars.shape}")

    def _cost(self, call: Call) -> float:
        lanes: int = lib.nunn_lanes(self._kernels)
        rows, columns = (call.outputs or call.inputs)[0].shape
        vectors = rows * math.ceil(columns / lanes)
        if isinstance(call, Product):
            return vectors * call.inputs[0].shape[0 if call.transpose_a else 1]
        operations = len(call.formula.instructions) if isinstance(call, Map) else 0
        return ELEMENT_COST * vectors * (1 + operations)

    def _padded(self, variable: Variable, needs_spare: bool) -> Array:
        rows, columns = variable.shape
        stride = lib.nunn_stride(self._kernels, columns)
        size = rows * stride + (stride + SPARE if needs_spare else 0)
        if variable.matrix is None:
            memory = aligned(size, self.recording.dtype)
        else:
            memory = _shared_copy(variable.matrix, size)
        padded = self._keep(memory)[: rows * stride].reshape(rows, stride)
        if variable.values is not None:
            padded[:, :columns] = variable.values
        return np.asarray(padded)

    def _values(self, variable: Variable) -> Array:
        return self._memory[variable][:, : variable.shape[1]]

    def _describe(self, call: Call) -> dict[str, Any]:
        """The fields of C's `RecordedCall`."""
        fields = {"inputs": self._operands(call.inputs), "outputs": self._operands(call.outputs)}
        match call:
            case Transfer(fields=own):
                return fields | own
            case Product(transpose_a=transpose_a, transpose_b=transpose_b):
                flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
                kind = lib.MULTIPLY_HALF if isinstance(call, HalfProduct) else lib.MULTIPLY
                return fields | flags | {"kind": kind, "has_bias": len(call.inputs) == 3}
            case Mirror():
                return fields | {"kind": lib.MIRROR}
            case Map():
                return fields | self._map_fields(call)
            case Reduce(reduction=reduction, axis=axis):
                return fields | {"kind": lib.REDUCE, "axis": axis, "is_max": reduction == "max"}
            case Take(columns=columns):
                pairs = self._keep(ffi.from_buffer("int[]", _with_run_lengths(columns)))
                stride = 2 * columns.shape[1] if len(columns) > 1 else 0
                return fields | {"kind": lib.TAKE, "columns": pairs, "columns_stride": stride}
            case GatherSum():
                return fields | {"kind": lib.GATHER_SUM}
            case ScatterAdd():
                return fields | {"kind": lib.SCATTER_ADD}
        assert isinstance(call, Embed | EmbedGradient)
        kind = lib.EMBED if isinstance(call, Embed) else lib.EMBED_GRADIENT
        return fields | self._embedding_fields(call.embedding) | {"kind": kind}

    def _map_fields(self, call: Map) -> dict[str, Any]:
        def overwrites(output: int) -> list[int]:
            memory = self._memory[call.outputs[output]]
            return [k for k, each in enumerate(call.inputs) if self._memory[each] is memory]

        native = self._keep(Formulas([call.formula], self.recording.dtype, overwrites))
        return {
            "kind": lib.MAP,
            "formula": native.pointer,
            "scalars_at": -1 if call.scalars_at is None else call.scalars_at,
            "repeats": any(each.shape != call.outputs[0].shape for each in call.inputs),
        }

    def _embedding_fields(self, embedding: Embedding) -> dict[str, Any]:
        """The struct and the tables, which `Embed` fills and `EmbedGradient` reads again."""
        if embedding not in self._tables:
            native = embedding_struct(embedding, self._keep)
            net = ffi.new("Network *", {"kernels": self._kernels, "embedding": native})
            tables, sums = (self._bytes(lib.nunn_tables_bytes(net)) for _ in range(2))
            self._tables[embedding] = {"embedding": native, "tables": tables, "sums": sums}
        return self._tables[embedding]

    def _operands(self, variables: tuple[Variable, ...]) -> Any:
        memories = (self._memory[each] for each in variables)
        described = [
            (ffi.from_buffer(memory), *each.shape, memory.shape[1])
            for each, memory in zip(variables, memories, strict=True)
        ]
        return self._new("Operand[]", described)

    def _keep(self, memory: Any) -> Any:
        self._kept.append(memory)
        return memory

    def _new(self, kind: str, values: Any) -> Any:
        return self._keep(ffi.new(kind, values))

    def _bytes(self, count: int) -> Any:
        return self._keep(ffi.from_buffer(aligned(count, np.uint8)))


def _shared_copy(matrix: Array, size: int) -> Array:
    """Memory for a part of a program's state, which all of the program's replays have in common."""
    key = matrix.ctypes.data, matrix.shape, matrix.strides, size
    memory = _copies.get(key)
    if memory is None:
        memory = _copies[key] = aligned(size, matrix.dtype)
    return memory


def _with_run_lengths(columns: Array) -> Array:
    """[rows, columns, 2]: each column's number, and how many from there on follow in order."""
    places = np.arange(columns.shape[1])
    is_last = np.diff(columns, append=-1) != 1
    lasts = np.minimum.accumulate(np.where(is_last, places, len(places))[:, ::-1], axis=1)[:, ::-1]
    return np.ascontiguousarray(np.stack([columns, lasts - places + 1], axis=-1), np.intc)
