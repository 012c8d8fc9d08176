"""A routine in C: steps and several networks, in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nunn.backend import Array, Lookups, Ranks, Routine, Terms
from nunn.errors import DataError, NotFiniteError
from nunn_backends.c.native import Formulas, ffi, lib
from nunn_backends.c.program import NativeProgram
from nunn_backends.c.threads import threads_for

CALL_COST = 5e8  # for each thread. Ctrl-C is seen only between calls.
_DOUBLES = ffi.typeof("double[]")


class NativePredictor:
    """It owns its programs and changes nothing, so any number of threads may call it at once."""

    def __init__(
        self, routine: Routine, programs: Sequence[NativeProgram], kernels: Any, threads: int
    ) -> None:
        self._kept: list[Any] = list(programs)
        self._threads = threads
        self._inputs = routine.inputs
        self._outputs = len(routine.outputs)
        self._row_cost = sum(program.row_cost for program in programs)
        networks = [program.ready_to_predict() for program in programs]
        steps = [*routine.before, *routine.after]
        formulas = [step.formula for step in steps if isinstance(step, Terms)]
        offsets = routine.offsets or [0] * len(networks)
        fields = {
            "kernels": kernels,
            "inputs": routine.inputs,
            "width": routine.width,
            "arguments": max((formula.inputs for formula in formulas), default=0),
            "before": self._new("RoutineStep[]", list(map(self._step, routine.before))),
            "before_count": len(routine.before),
            "after": self._new("RoutineStep[]", list(map(self._step, routine.after))),
            "after_count": len(routine.after),
            "networks": self._new("Network *[]", networks),
            "network_count": len(networks),
            "is_double": programs[0].plan.dtype == np.float64,
            "features_at": self._new("int[]", [routine.features_at + each for each in offsets]),
            "results_at": routine.results_at,
            "widest_input": max(program.plan.inputs for program in programs),
            "widest_output": max(program.plan.sizes[-1] for program in programs),
            "outputs": self._new("int[]", routine.outputs.tolist()),
            "output_count": self._outputs,
        }
        self._routine = ffi.new("Routine *", fields)
        self._row_bytes = lib.nunn_routine_bytes(self._routine, 1, 1)

    def __call__(self, x: Array) -> Array:
        if x.shape[1:] != (self._inputs,) or x.dtype != np.float64:
            raise DataError(f"expected float64 rows of {self._inputs}, not {x.dtype} {x.shape}")
        rows = len(x)
        out = np.empty((rows, self._outputs))
        if rows == 1:
            self._run(x, out, 1, self._row_bytes)
            return out
        threads = threads_for(rows * self._row_cost, self._threads)
        at_once = 1 + int(threads * CALL_COST / self._row_cost)
        for start in range(0, rows, at_once):
            own = slice(start, start + at_once)
            size = lib.nunn_routine_bytes(self._routine, len(out[own]), threads)
            self._run(x[own], out[own], threads, size)
        return out

    def _run(self, x: Array, out: Array, threads: int, scratch_bytes: int) -> None:
        by_column = x.strides[0] < x.strides[1]
        x_at = ffi.from_buffer(_DOUBLES, np.ascontiguousarray(x.T if by_column else x))
        out_at = ffi.from_buffer(_DOUBLES, out)
        scratch = ffi.from_buffer(np.empty(scratch_bytes, np.uint8))
        if lib.nunn_run_routine(self._routine, x_at, len(x), by_column, out_at, threads, scratch):
            raise NotFiniteError

    def _new(self, kind: str, values: Any) -> Any:
        self._kept.append(ffi.new(kind, values))
        return self._kept[-1]

    def _tables(self, step: Lookups) -> Any:
        lookup = step.lookup
        hashes, rows = lookup.joined
        fields = {
            "count": len(lookup.tables),
            "size": lookup.size,
            "multipliers": self._new("uint32_t[]", lookup.multipliers.ravel().tolist()),
            "hashes": self._new("uint32_t[]", hashes.tolist()),
            "starts": self._new("int[]", lookup.starts.tolist()),
            "rows": self._new("float[]", rows.ravel().tolist()),
        }
        return self._new("HashTables *", fields)

    def _step(self, step: Terms | Ranks | Lookups) -> dict[str, Any]:
        fields = {
            "terms": len(step.places),
            "sources": self._new("int[]", step.sources.ravel().tolist()),
            "places": self._new("int[]", step.places.tolist()),
        }
        if isinstance(step, Lookups):
            return fields | {"tables": self._tables(step), "source_count": len(step.sources)}
        if isinstance(step, Ranks):
            first_knots = np.cumsum([0, *map(len, step.knots)])
            fields["first_knots"] = self._new("int[]", first_knots.tolist())
            settings = np.concatenate(step.knots)
        else:
            self._kept.append(Formulas([step.formula], np.dtype(np.float64)))
            fields["formula"] = self._kept[-1].pointer
            fields["source_count"] = len(step.sources)
            settings = step.settings.ravel()
        return fields | {"settings": self._new("double[]", settings.tolist())}
