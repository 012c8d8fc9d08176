"""The program that runs any plan on any backend, by replaying recordings of its passes."""

import math
from typing import Any, NamedTuple

import numpy as np

from nunn.backend.interface import ComputeBackend, Declined
from nunn.backend.plan import Plan
from nunn.backend.probing import lacking_operations
from nunn.backend.program import Program, Rows, Steps, require_finite
from nunn.backend.recorded_passes import Goal, PassRecorder, Purpose
from nunn.backend.recording import Feed, Map
from nunn.backend.replay import Replay
from nunn.backend.routine import Predictor, Routine
from nunn.errors import DataError, LackingOperationError
from nunn.network.algebra import Array

MAX_REPLAYS = {"outputs": 12, "losses": 12}  # by goal. These hold no gradient, and vary in size.
MAX_OTHER_REPLAYS = 4


class Loaded(NamedTuple):
    """Examples on the device."""

    tables: list[Any]  # x, then y, and then the weights if there are any
    size: int


class DefaultProgram(Program):
    """It runs when a backend has no program of its own for a plan."""

    def __init__(
        self, backend: ComputeBackend[Any], plan: Plan, reason: str, kind: type[Replay] = Replay
    ) -> None:
        super().__init__(plan)
        self.backend = backend
        self.is_on_host = backend.is_on_host
        self.path = kind.path(backend) or f"default program ({reason})"
        self.state = backend.allocate(plan.state_shape, plan.dtype)
        self.gradient = backend.allocate((1, plan.parameter_count), plan.dtype)
        self._kind = kind
        self._replays: dict[Purpose, Replay] = {}  # the latest comes last
        self._operations: set[str] = set()  # that the backend is known to have
        self._require_operations(plan.operations)

    def train(self, data: Loaded, order: Array, batch_size: int, steps: Steps) -> Array:
        if not 0 <= order.min() <= order.max() < data.size:
            raise DataError(f"a row number is outside the {data.size} loaded rows")
        full = len(order) // batch_size
        batches = order[: full * batch_size].reshape(full, batch_size)
        short_batch = order[None, full * batch_size :]
        scalars = scalar_rows(steps)
        feeds = [
            Feed(data.tables, batches, steps.first, scalars[:full]),
            Feed(data.tables, short_batch, steps.first + full, scalars[full:]),
        ]
        losses = [self.run("step", feed, training=True) for feed in feeds if feed.rows.size]
        return np.concatenate(losses).reshape(-1)

    def gradients(self, data: Loaded) -> Array:
        self.run("gradient", Feed(data.tables, np.arange(data.size)[None]))
        return self.backend.read(self.gradient).reshape(-1)

    def cost(self, data: Loaded) -> float:
        return float(self._by_blocks("losses", data).sum(dtype=np.float64))

    def predict(self, x: Array) -> Array:
        return self._by_blocks("outputs", self._loaded([x]))

    def load(self, rows: Rows) -> Loaded:
        x, y, weights = rows
        return self._loaded([x, y] if weights is None else [x, y, weights[:, None]])

    def read(self) -> Array:
        return self.backend.read(self.state)

    def write(self, state: Array) -> None:
        self._note_change()
        self.backend.write(self.state, state)

    def run(self, goal: Goal, feed: Feed, *, training: bool = False) -> Array:
        """Replay a pass for each of the feed's steps. Only `training` has dropout."""
        is_weighted = len(feed.tables) == 3
        replay = self._replay(Purpose(goal, feed.rows.shape[1], is_weighted, training))
        if self._kind.checks_finite and not replay.checks_finite:  # the backend's has declined
            require_finite(*map(self.backend.read, feed.tables))
        if goal in ("step", "update"):
            self._note_change(made_by=replay)
        return replay.run(feed)

    def try_replay(self) -> None:
        """Record a step now, so that `path` says whether the backend's replay takes it."""
        if self._kind.path(self.backend):
            self._replay(Purpose("step", training=True))

    def _note_change(self, made_by: Replay | None = None) -> None:
        for replay in self._replays.values():
            if replay is not made_by:
                replay.state_changed()

    def _loaded(self, arrays: list[Array]) -> Loaded:
        if not self._kind.checks_finite:
            require_finite(*arrays)
        return Loaded(list(map(self.backend.upload, arrays)), len(arrays[0]))

    def _by_blocks(self, goal: Goal, data: Loaded) -> Array:
        """A row of results for each example. Blocks have few sizes, since each is recorded."""
        blocks = math.ceil(data.size / self._kind.block_rows)
        rows = _rounded_up(math.ceil(data.size / blocks))
        numbers = np.arange(math.ceil(data.size / rows) * rows)
        numbers[data.size :] = 0
        results = self.run(goal, Feed(data.tables, numbers.reshape(-1, rows)))
        return results.reshape(len(numbers), -1)[: data.size]

    def _replay(self, purpose: Purpose) -> Replay:
        replay = self._replays.pop(purpose, None)
        if replay is None:
            alike = [each for each in self._replays if each.goal == purpose.goal]
            if len(alike) == MAX_REPLAYS.get(purpose.goal, MAX_OTHER_REPLAYS):
                del self._replays[alike[0]]
            try:
                replay = self._record(purpose, self._kind)
            except Declined as reason:
                self.path = f"default program ({reason})"
                replay = self._record(purpose, Replay)
        self._replays[purpose] = replay
        return replay

    def _record(self, purpose: Purpose, kind: type[Replay]) -> Replay:
        if self.plan.bags and kind is not Replay and "embedding_bag" not in kind.fuses:
            raise Declined("this backend's replay takes no embedding_bag")
        recorder = PassRecorder(self.backend, kind, self.plan, self.state, self.gradient)
        recording = recorder.record(purpose)._replace(one_thread=self.plan.one_thread)
        maps = (call for call in recording.calls if isinstance(call, Map))
        self._require_operations(set[str]().union(*(call.formula.operations for call in maps)))
        return kind(self.backend, recording)

    def _require_operations(self, names: set[str]) -> None:
        if not (new := names - self._operations):
            return
        for name, error in lacking_operations(self.backend, new, self.plan.dtype).items():
            raise LackingOperationError(
                f"backend '{self.backend.name}' lacks the operation {name}, which this network "
                f"uses ({error!r:.200}): choose another backend, or other formulas"
            ) from error
        self._operations |= new


def scalar_rows(steps: Steps) -> Array:
    """Each step's scalars as one row, which is never empty."""
    rows = steps.scalars.reshape(len(steps.rates), -1)
    return rows if rows.size else np.zeros((len(rows), 1), rows.dtype)


def _rounded_up(rows: int) -> int:
    """To a number with at most two significant bits."""
    unit = 1 << max(0, rows.bit_length() - 2)
    return math.ceil(rows / unit) * unit


def compile_plan(backend: ComputeBackend[Any], plan: Plan) -> Program:
    """The backend's own program if it can run all of the plan, and else the default one."""
    if missing := sorted(plan.needs - set(backend.compiles)):
        reason = f"this backend compiles no {', '.join(missing)}"
        return DefaultProgram(backend, plan, reason, replay_of(backend))
    try:
        return backend.compile(plan)
    except Declined as declined:
        program = DefaultProgram(backend, plan, str(declined), replay_of(backend))
    program.try_replay()
    return program


def replay_of(backend: ComputeBackend[Any]) -> type[Replay]:
    """Its own, unless it inherits one that would bypass the array methods that it overrides."""
    for owner in type(backend).__mro__:
        if "Replay" in vars(owner):
            break
        if vars(owner).keys() & {"matmul", "map", "reduce", "gather"}:
            return Replay
    return backend.Replay


def compile_routine(backend: ComputeBackend[Any], routine: Routine) -> Predictor | None:
    """None unless the backend can run all of it."""
    try:
        return backend.compile_routine(routine) if routine.needs <= set(backend.compiles) else None
    except Declined:
        return None
