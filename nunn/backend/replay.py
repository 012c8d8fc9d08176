"""Between the two levels of the interface: running a recording, step after step."""

from collections.abc import Callable, Set
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

from nunn.backend.program import SMALLEST_MOMENT
from nunn.backend.recording import (
    Call,
    Feed,
    GatherSum,
    Map,
    Product,
    Recording,
    Reduce,
    ScatterAdd,
    Take,
    Variable,
)
from nunn.formulas import trace, where
from nunn.network.algebra import COPY, HOST, Array

if TYPE_CHECKING:
    from nunn.backend.interface import ComputeBackend

ADD = trace(lambda a, b: a + b, 2)
# A moment that only decays goes subnormal and sticks there, which slows a processor many times.
FLUSH = trace(lambda moment: where(abs(moment) < SMALLEST_MOMENT, 0, moment), 1)
FLUSH_EVERY = 16


class Replay:
    """Runs a recording through the eight array methods. A subclass overrides `step` or `run`."""

    takes_views: ClassVar[bool] = True  # whether variables of the state may overlap
    fuses: ClassVar[Set[str]] = frozenset()  # the stages that it takes as calls of their own
    checks_finite: ClassVar[bool] = False  # whether `run` raises NotFiniteError for bad rows
    block_rows: ClassVar[int] = 1024  # of a step that only predicts

    def __init__(self, backend: "ComputeBackend[Any]", recording: Recording) -> None:
        self.backend = backend
        self.recording = recording

    @classmethod
    def path(cls, backend: Any) -> str | None:
        """Names the code that runs, unless that is just the backend's array methods."""
        return None

    @cached_property
    def matrices(self) -> dict[Variable, Any]:
        """The backend's matrix for each variable. Temporaries share memory where they can."""
        owners = self.recording.shared_memory()
        memory = {each: self._matrix_for(each) for each in dict.fromkeys(owners.values())}
        return {each: memory[owner] for each, owner in owners.items()}

    def state_changed(self) -> None:
        """Says that something else has written to the state, for a subclass that copies it."""

    def run(self, feed: Feed) -> Array:
        """Feed and run each step. Returns their results, [step, row, column]."""
        backend, recording = self.backend, self.recording
        result = self.matrices[recording.result]
        steps = len(feed.rows)
        if steps == 1:
            self._feed_and_step(feed, 0)
            return backend.read(result)[None]
        rows, columns = shape = recording.result.shape
        results = backend.allocate((steps * rows, columns), recording.dtype)
        for number in range(steps):
            self._feed_and_step(feed, number)
            backend.map(COPY, [result], [backend.view(results, number * rows * columns, shape)])
        return backend.read(results).reshape(steps, *shape)

    def step(self) -> None:
        """Run the calls once, on `matrices`."""
        for call in self._method_calls:
            call()

    def flush_moments(self, step: int) -> None:
        """Set tiny moments to zero, if this is one of the steps after which that is done."""
        for moment in self.recording.moments if step % FLUSH_EVERY == 0 else ():
            self.backend.map(FLUSH, [moment.matrix], [moment.matrix])

    def run_on_host(self, call: GatherSum | ScatterAdd) -> None:
        """Run one of a bag's calls in NumPy, since no array method looks rows up by a matrix."""
        first, second = (self.backend.read(self.matrices[each]) for each in call.inputs)
        [out] = call.outputs
        if isinstance(call, GatherSum):
            result = HOST.gather_sum(first, second)
        else:
            result = HOST.scatter_add(first, second, out.shape[0])
        self.backend.write(self.matrices[out], result.astype(self.recording.dtype))

    def _matrix_for(self, variable: Variable) -> Any:
        if variable.values is not None:
            return self.backend.upload(variable.values)
        if variable.matrix is not None:
            return variable.matrix
        return self.backend.allocate(variable.shape, self.recording.dtype)

    def _feed_and_step(self, feed: Feed, number: int) -> None:
        backend, recording, matrices = self.backend, self.recording, self.matrices
        step = feed.first_step + number
        for variable, table in zip(recording.inputs, feed.tables, strict=True):
            backend.gather(table, feed.rows[number], matrices[variable])
        for variable, dropout in recording.masks.items():
            mask = dropout.mask(variable.shape, step)
            backend.write(matrices[variable], mask.astype(recording.dtype))
        if recording.scalars and feed.scalars is not None:
            self._scalars = feed.scalars[number]
            backend.write(matrices[recording.scalars], self._scalars[None])
        self.step()
        self.flush_moments(step)

    @cached_property
    def _method_calls(self) -> list[Callable[[], None]]:
        return [each for call in self.recording.calls for each in self._as_methods(call)]

    def _as_methods(self, call: Call) -> list[Callable[[], None]]:
        backend = self.backend
        inputs = [self.matrices[each] for each in call.inputs]
        outputs = [self.matrices[each] for each in call.outputs]
        [out, *_] = outputs
        match call:
            case Product(transpose_a=transpose_a, transpose_b=transpose_b):
                a, b, *bias = inputs
                product = partial(backend.matmul, a, b, out, transpose_a, transpose_b)
                return [product, *(partial(backend.map, ADD, [out, row], [out]) for row in bias)]
            case Map():
                return [partial(self._map, call, inputs, outputs)]
            case Reduce(reduction=reduction, axis=axis):
                return [partial(backend.reduce, reduction, inputs[0], axis, out)]
            case GatherSum() | ScatterAdd():
                return [partial(self.run_on_host, call)]
        assert isinstance(call, Take)
        rows, columns = call.inputs[0].shape
        places = call.flat_places()
        as_column = backend.view(inputs[0], 0, (rows * columns, 1))
        return [partial(backend.gather, as_column, places, backend.view(out, 0, (len(places), 1)))]

    def _map(self, call: Map, inputs: list[Any], outputs: list[Any]) -> None:
        formula = call.formula
        if place := call.step_scalars:
            formula = formula._replace(scalars=tuple(self._scalars[place].tolist()))
        self.backend.map(formula, inputs, outputs)
