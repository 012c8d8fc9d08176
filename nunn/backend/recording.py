"""A pass written down once as calls to a backend's array methods, to be replayed many times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nunn.backend.interface import ComputeBackend
from nunn.formulas import Formula, trace
from nunn.network.algebra import COPY, Algebra, Array, Reduction, Shape

ADD = trace(lambda a, b: a + b, 2)


@dataclass(eq=False)
class Recorded:
    """A matrix of the recording. It gets its memory last, unless `store` has found it a home."""

    shape: Shape
    matrix: Any = None  # the backend's
    last_read: int = -1  # the number of the last call that reads it
    made_by: int = -1  # the number of the `map` call that fills it
    made_from: Sequence["Recorded"] = ()  # that call's inputs, if this is its first output


class Recording(Algebra):
    """Nothing is computed until `replay`, and nothing is allocated after `finish`."""

    def __init__(self, backend: ComputeBackend[Any], dtype: np.dtype[Any]) -> None:
        self.backend = backend
        self.dtype = dtype
        self._matrices: list[Recorded] = []
        self._calls: list[Callable[[], None]] = []
        self._by_step: list[tuple[Recorded, Callable[[int], Array]]] = []

    def empty(self, shape: Shape) -> Recorded:
        """A new matrix."""
        self._matrices.append(Recorded(shape))
        return self._matrices[-1]

    def constant(self, values: Array) -> Recorded:
        rows, columns = values.shape
        return Recorded((rows, columns), self.backend.upload(values.astype(self.dtype, order="C")))

    def matmul(
        self,
        a: Recorded,
        b: Recorded,
        *,
        transpose_a: bool = False,
        transpose_b: bool = False,
        plus: Recorded | None = None,
    ) -> Recorded:
        rows = a.shape[1] if transpose_a else a.shape[0]
        columns = b.shape[0] if transpose_b else b.shape[1]
        out = self.empty((rows, columns))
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

    def map(self, formula: Formula, *inputs: Recorded) -> list[Recorded]:
        rows, columns = np.broadcast_shapes(*(recorded.shape for recorded in inputs))
        outputs = [self.empty((rows, columns)) for _ in formula.outputs]
        outputs[0].made_by = len(self._calls)
        outputs[0].made_from = inputs
        self._record_map(formula, list(inputs), outputs)
        return outputs

    def reduce(self, reduction: Reduction, matrix: Recorded, axis: int) -> Recorded:
        rows, columns = matrix.shape
        out = self.empty((rows, 1) if axis else (1, columns))
        reduce = self.backend.reduce
        self._record([matrix], lambda: reduce(reduction, matrix.matrix, axis, out.matrix))
        return out

    def take(self, matrix: Recorded, columns: Array) -> Recorded:
        """A gather, from the matrix as one long column."""
        rows, width = matrix.shape
        places = np.arange(rows, dtype=np.int64)[:, None] * width + columns
        out = self.empty((places.shape[0], places.shape[1]))
        view, gather = self.backend.view, self.backend.gather
        self._record(
            [matrix],
            lambda: gather(
                view(matrix.matrix, 0, (rows * width, 1)),
                places.reshape(-1),
                view(out.matrix, 0, (places.size, 1)),
            ),
        )
        return out

    def for_each_step(self, shape: Shape, make: Callable[[int], Array]) -> Recorded:
        recorded = self.empty(shape)
        self._by_step.append((recorded, make))
        return recorded

    def store(self, result: Recorded, home: Recorded) -> None:
        """Have a result computed straight into `home`, or else copied there."""
        if result.matrix is None:
            result.matrix = home.matrix
        else:
            self._record_map(COPY, [result], [home])

    def finish(self) -> None:
        """Give every matrix its memory. A `map` works in place on an input that is done with."""
        temporaries = dict.fromkeys(
            recorded for recorded in self._matrices if recorded.matrix is None
        )
        for recorded in temporaries:
            spent = [
                each.matrix
                for each in recorded.made_from
                if each in temporaries
                and each.last_read == recorded.made_by
                and each.shape == recorded.shape
            ]
            recorded.matrix = (
                spent[0] if spent else self.backend.allocate(recorded.shape, self.dtype)
            )

    def replay(self, step: int | None = None) -> None:
        """Compute. A pass of training needs the number of its step."""
        for recorded, make in self._by_step:
            assert step is not None
            self.backend.write(recorded.matrix, make(step).astype(self.dtype))
        for call in self._calls:
            call()

    def _record(self, inputs: list[Recorded], call: Callable[[], None]) -> None:
        for recorded in inputs:
            recorded.last_read = len(self._calls)
        self._calls.append(call)

    def _record_map(
        self, formula: Formula, inputs: list[Recorded], outputs: list[Recorded]
    ) -> None:
        apply = self.backend.map
        self._record(
            inputs,
            lambda: apply(
                formula, [each.matrix for each in inputs], [each.matrix for each in outputs]
            ),
        )
