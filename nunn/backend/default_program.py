"""The program that runs any plan on the eight array methods of any backend."""

from typing import Any, Literal, NamedTuple

import numpy as np

from nunn.backend.backpropagation import Batch, backpropagate, clip, row_losses
from nunn.backend.interface import ComputeBackend, Declined
from nunn.backend.plan import Plan
from nunn.backend.probing import lacking_operations
from nunn.backend.program import SMALLEST_MOMENT, Program, Rows, Steps, require_finite
from nunn.backend.recording import Recorded, Recording
from nunn.backend.routine import Predictor, Routine
from nunn.errors import LackingOperationError
from nunn.formulas import trace, where
from nunn.network import passes
from nunn.network.algebra import Array
from nunn.network.chain import ParameterPlace

# A moment that only decays goes subnormal and sticks there, which slows a processor many times.
FLUSH = trace(lambda moment: where(abs(moment) < SMALLEST_MOMENT, 0, moment), 1)
FLUSH_EVERY = 16
BLOCK_ROWS = 1024  # for prediction and cost
MAX_PASSES = 6  # full and short blocks, for training, validation and prediction


class Loaded(NamedTuple):
    """Examples on the device."""

    x: Any
    y: Any
    weights: Any
    size: int


class Purpose(NamedTuple):
    """What a pass is recorded for."""

    goal: Literal["outputs", "losses", "gradient"]
    rows: int
    weighted: bool = False
    training: bool = False


class Pass(NamedTuple):
    """A recording, with the matrices that it reads and the one that it leaves."""

    recording: Recording
    batch: Batch
    result: Any  # the outputs, or else each row's loss


class DefaultProgram(Program):
    """It runs when a backend has no faster program for a plan."""

    def __init__(self, backend: ComputeBackend[Any], plan: Plan, reason: str) -> None:
        super().__init__(plan)
        for name, error in lacking_operations(backend, plan.operations, plan.dtype).items():
            raise LackingOperationError(
                f"backend '{backend.name}' lacks the operation {name}, which this network uses "
                f"({error!r:.200}): choose another backend, or other formulas"
            ) from error
        self.backend = backend
        self.is_on_host = backend.is_on_host
        self.path = f"default program ({reason})"
        self.state = backend.allocate(plan.state_shape, plan.dtype)
        self.gradient = backend.allocate((1, plan.parameter_count), plan.dtype)
        self._links = plan.links(lambda place: self._view(self.state, place))
        # The optimizer sees all weights as one matrix, and all biases as another.
        weights, biases = plan.weight_count, plan.parameter_count - plan.weight_count
        self._groups = [self._group(0, weights), self._group(weights, biases)]
        self._clipping = self._record_clipping()
        self._passes: dict[Purpose, Pass] = {}

    def train(self, data: Loaded, order: Array, batch_size: int, steps: Steps) -> Array:
        totals = self.backend.allocate((len(steps.rates), 1), self.plan.dtype)
        for step, start in enumerate(range(0, len(order), batch_size)):
            number = steps.first + step
            losses = self.differentiate(data, order[start : start + batch_size], number)
            self.backend.reduce("sum", losses, 0, self.backend.view(totals, step, (1, 1)))
            self._clipping.replay()
            self._update(steps.scalars[step], number)
        return self.backend.read(totals)[:, 0]

    def differentiate(self, data: Loaded, rows: Array, step: int | None) -> Any:
        """Fill `gradient`, and return each row's loss. Outside training, `step` is None."""
        return self._run("gradient", data, rows, step)

    def losses(self, data: Loaded, rows: Array, step: int | None) -> Any:
        """Each row's loss."""
        return self._run("losses", data, rows, step)

    def gradients(self, data: Loaded) -> Array:
        self.differentiate(data, np.arange(data.size), None)
        return self.backend.read(self.gradient).reshape(-1)

    def cost(self, data: Loaded) -> float:
        cost = 0.0
        for start in range(0, data.size, BLOCK_ROWS):
            rows = np.arange(start, min(start + BLOCK_ROWS, data.size))
            cost += self.backend.read(self.losses(data, rows, None)).sum(dtype=np.float64)
        return float(cost)

    def predict(self, x: Array) -> Array:
        require_finite(x)
        blocks = []
        for start in range(0, len(x), BLOCK_ROWS):
            block = x[start : start + BLOCK_ROWS]
            recording, batch, outputs = self._pass(Purpose("outputs", len(block)))
            self.backend.write(batch.x.matrix, block)
            recording.replay()
            blocks.append(self.backend.read(outputs))
        return np.concatenate(blocks)

    def load(self, rows: Rows) -> Loaded:
        require_finite(*rows)
        upload = self.backend.upload
        weights = None if rows.weights is None else upload(rows.weights[:, None])
        return Loaded(upload(rows.x), upload(rows.y), weights, len(rows.x))

    def read(self) -> Array:
        return self.backend.read(self.state)

    def write(self, state: Array) -> None:
        self.backend.write(self.state, state)

    def _update(self, scalars: Array, number: int) -> None:
        """Apply the optimizer's formula to every weight and bias."""
        for group, values in zip(self._groups, scalars.tolist(), strict=True):
            formula = self.plan.update.formula._replace(scalars=tuple(values))
            self.backend.map(formula, group, group[1:])
            if number % FLUSH_EVERY == 0:
                for moment in group[2:]:
                    self.backend.map(FLUSH, [moment], [moment])

    def _run(
        self, goal: Literal["losses", "gradient"], data: Loaded, rows: Array, step: int | None
    ) -> Any:
        weighted = data.weights is not None
        recording, batch, losses = self._pass(Purpose(goal, len(rows), weighted, step is not None))
        self.backend.gather(data.x, rows, batch.x.matrix)
        self.backend.gather(data.y, rows, batch.y.matrix)
        if weighted:
            self.backend.gather(data.weights, rows, batch.weights.matrix)
        recording.replay(step)
        return losses

    def _pass(self, purpose: Purpose) -> Pass:
        if purpose not in self._passes:
            if len(self._passes) == MAX_PASSES:
                self._passes.clear()
            self._passes[purpose] = self._record(purpose)
        return self._passes[purpose]

    def _record(self, purpose: Purpose) -> Pass:
        goal, rows, weighted, training = purpose
        plan, links = self.plan, self._links
        recording = Recording(self.backend, plan.dtype)
        batch = Batch(
            x=recording.empty((rows, plan.inputs)),
            y=recording.empty((rows, plan.sizes[-1])),
            weights=recording.empty((rows, 1)) if weighted else recording.constant(np.ones((1, 1))),
        )
        if goal == "outputs":
            result = passes.forward(recording, links, batch.x)
        elif goal == "losses":
            result = row_losses(recording, plan, links, batch, training=training)
        else:
            result, gradients = backpropagate(recording, plan, links, batch, training=training)
            for gradient, place in zip(gradients, plan.all_places(), strict=True):
                recording.store(gradient, self._view(self.gradient, place))
        recording.finish()
        return Pass(recording, batch, result.matrix)

    def _record_clipping(self) -> Recording:
        """It is empty for a plan that does not clip."""
        recording = Recording(self.backend, self.plan.dtype)
        if self.plan.clipping:
            gradient = Recorded((1, self.plan.parameter_count), self.gradient)
            recording.store(clip(recording, self.plan.clipping, gradient), gradient)
        recording.finish()
        return recording

    def _view(self, flat: Any, place: ParameterPlace) -> Recorded:
        shape = place.parameter.matrix_shape
        return Recorded(shape, self.backend.view(flat, place.offset, shape))

    def _group(self, start: int, size: int) -> list[Any]:
        """The optimizer's inputs for a run of parameters: gradient, parameters and moments."""
        slots, count = self.plan.state_shape
        state = [self.backend.view(self.state, k * count + start, (1, size)) for k in range(slots)]
        return [self.backend.view(self.gradient, start, (1, size)), *state]


def compile_plan(backend: ComputeBackend[Any], plan: Plan) -> Program:
    """The backend's own program if it can run all of the plan, and else the default one."""
    if missing := sorted(plan.needs - set(backend.compiles)):
        return DefaultProgram(backend, plan, f"this backend compiles no {', '.join(missing)}")
    try:
        return backend.compile(plan)
    except Declined as reason:
        return DefaultProgram(backend, plan, str(reason))


def compile_routine(backend: ComputeBackend[Any], routine: Routine) -> Predictor | None:
    """None unless the backend can run all of it."""
    needs = {"routine"}.union(*(plan.needs for plan, _ in routine.networks))
    try:
        return backend.compile_routine(routine) if needs <= set(backend.compiles) else None
    except Declined:
        return None
