"""A pass written down once as calls to a backend's array methods, to be replayed many times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nunn.backend.interface import ComputeBackend
from nunn.formulas import Formula, trace
from nunn.network.algebra import Algebra, Array, Reduction, Shape

ADD = trace(lambda a, b: a + b, 2)
COPY = trace(lambda a: a, 1)


@dataclass(eq=False)
class Slot:
    """A matrix of the recording. It gets its memory last, unless `store` has found it a home."""

    shape: Shape
    matrix: Any = None  # the backend's
    last_read: int = -1  # the number of the last call that reads it
    made_by: int = -1  # the number of the `map` call that fills it
    made_from: Sequence["Slot"] = ()  # that call's inputs, if this is its first output


class Recording(Algebra):
    """Nothing is computed until `replay`, and nothing is allocated after `finish`."""

    def __init__(self, backend: ComputeBackend[Any], dtype: np.dtype[Any]) -> None:
        self.backend = backend
        self.dtype = dtype
        self._slots: list[Slot] = []
        self._calls: list[Callable[[], None]] = []
        self._by_step: list[tuple[Slot, Callable[[int], Array]]] = []

    def slot(self, shape: Shape) -> Slot:
        """A new matrix."""
        self._slots.append(Slot(shape))
        return self._slots[-1]

    def constant(self, values: Array) -> Slot:
        rows, columns = values.shape
        return Slot((rows, columns), self.backend.upload(values.astype(self.dtype, order="C")))

    def matmul(
        self,
        a: Slot,
        b: Slot,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        plus: Slot | None = None,
    ) -> Slot:
        rows = a.shape[1] if transpose_a else a.shape[0]
        columns = b.shape[0] if transpose_b else b.shape[1]
        out = self.slot((rows, columns))
        matmul = self.backend.matmul
        self._record(
            [a, b],
            lambda: matmul(
                a.matrix, b.matrix, out.matrix, transpose_a=transpose_a, transpose_b=transpose_b
            ),
        )
        if plus is not None:
            self._record_map(ADD, [out, plus], [out])
        return out

    def map(self, formula: Formula, *inputs: Slot) -> list[Slot]:
        rows, columns = np.broadcast_shapes(*(slot.shape for slot in inputs))
        outputs = [self.slot((rows, columns)) for _ in formula.outputs]
        outputs[0].made_by, outputs[0].made_from = len(self._calls), inputs
        self._record_map(formula, list(inputs), outputs)
        return outputs

    def reduce(self, reduction: Reduction, matrix: Slot, axis: int) -> Slot:
        rows, columns = matrix.shape
        out = self.slot((rows, 1) if axis else (1, columns))
        reduce = self.backend.reduce
        self._record([matrix], lambda: reduce(reduction, matrix.matrix, axis, out.matrix))
        return out

    def for_each_step(self, shape: Shape, make: Callable[[int], Array]) -> Slot:
        slot = self.slot(shape)
        self._by_step.append((slot, make))
        return slot

    def store(self, result: Slot, home: Slot) -> None:
        """Have a result computed straight into `home`, or else copied there."""
        if result.matrix is None:
            result.matrix = home.matrix
        else:
            self._record_map(COPY, [result], [home])

    def finish(self) -> None:
        """Give every matrix its memory. A `map` works in place on an input that is done with."""
        temporaries = dict.fromkeys(slot for slot in self._slots if slot.matrix is None)
        for slot in temporaries:
            spent = [
                each.matrix
                for each in slot.made_from
                if each in temporaries
                and each.last_read == slot.made_by
                and each.shape == slot.shape
            ]
            slot.matrix = spent[0] if spent else self.backend.allocate(slot.shape, self.dtype)

    def replay(self, step: int | None = None) -> None:
        """Compute. A pass of training needs the number of its step."""
        for slot, make in self._by_step:
            assert step is not None
            self.backend.write(slot.matrix, make(step).astype(self.dtype))
        for call in self._calls:
            call()

    def _record(self, inputs: list[Slot], call: Callable[[], None]) -> None:
        for slot in inputs:
            slot.last_read = len(self._calls)
        self._calls.append(call)

    def _record_map(self, formula: Formula, inputs: list[Slot], outputs: list[Slot]) -> None:
        apply = self.backend.map
        self._record(
            inputs, lambda: apply(formula, [s.matrix for s in inputs], [s.matrix for s in outputs])
        )
