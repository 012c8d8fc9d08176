"""Level 2 in any order, with several programs and data sets alive at once.

A script's calls are made first, and nothing else, since an extra `read` could put right what a
program has cached or queued wrongly. Each call leaves a verdict. Those are then asked in turn, each
with the state that its program should have had.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from hypothesis import strategies as st

from nunn.backend import Array, ComputeBackend, Program, Rows, Steps
from nunn.backend.default_program import compile_plan
from nunn.conformance.bounds import exact
from nunn.conformance.cases import ALL_STAGES, OPTIMIZERS, Adagrad, Case, Elu
from nunn.conformance.check import SEEDS, Check
from nunn.conformance.mismatch import MismatchError, expect, in_state, require
from nunn.conformance.program_checks import (
    expect_outputs,
    expect_step,
    picked,
    some_steps,
    steps_at,
)
from nunn.conformance.reference import reference_pass
from nunn.conformance.sparse_checks import as_taken
from nunn.errors import NotFiniteError
from nunn.formulas.activations import LeakyRelu, Linear, Softmax, Tanh
from nunn.formulas.kinds import Named
from nunn.formulas.losses import CrossEntropy, Huber, Quantile
from nunn.stages.normalization import RmsNorm

CHANGES = ("write", "train", "try_step", "rollback", "load", "diverge", "refuse")
LOOKS = ("read", "predict", "predict_row", "cost", "gradients", "checkpoint")
PROGRAMS, SHOWN_CALLS = 3, 12
DATA_ROWS = (11, 11, 23)  # of each data set. The second has weights.
ALIKE_WEIGHTS = 0.2  # how often they are all the same, and still count

Verdict = Callable[[Array], Array | None]
"""From the state before a call, it checks the call's results, and gives the new state if any."""
Formula = TypeVar("Formula", bound=Named)


class Call(NamedTuple):
    """`seed` fixes its other arguments."""

    method: str
    program: int
    data: int
    seed: int

    def __repr__(self) -> str:
        takes_data = self.method in ("load", "train", "cost", "gradients")
        return f"{self.method}(data {self.data})" if takes_data else self.method


class Script(NamedTuple):
    """Calls to a case's program, to one with other settings, and to one with other formulas."""

    case: Case
    calls: list[Call]

    def __repr__(self) -> str:
        return f"{len(self.calls)} calls, on {self.case} and two like it"

    def simpler(self) -> Iterator["Script"]:
        """Variants to try if it fails: without a run of its calls, or on a simpler case."""
        length = len(self.calls) // 2
        while length:
            for start in range(0, len(self.calls), length):
                yield self._replace(calls=self.calls[:start] + self.calls[start + length :])
            length //= 2
        yield from (self._replace(case=case) for case in self.case.simpler())

    def cases(self) -> list[Case]:
        case = self.case
        output, loss = case.ending
        resettled = case._replace(
            hidden=_halved(case.hidden),
            ending=(_halved(output), _halved(loss)),
            clip_norm=case.clip_norm and case.clip_norm / 2,
            dropout=case.dropout / 2,
            seed=case.seed + 1,
        )
        return [case, resettled, case._replace(hidden=Tanh(), optimizer=Adagrad())]


def _halved(formula: Formula) -> Formula:
    return type(formula)(**{key: value / 2 for key, value in formula})


class Player:
    """One program. Each public method makes one call to it, and gives the verdict."""

    def __init__(self, backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> None:
        self._backend = backend
        self._case = case
        self._plan = case.plan(dtype)
        self._random = np.random.default_rng(case.seed)
        self.program = compile_plan(backend, self._plan)
        self.first_state = case.state(self._plan, self._random)
        self.program.write(self.first_state.copy())
        # Arrays are refilled and given again, as a caller's may be.
        self._given = [self._new_rows(count, k == 1) for k, count in enumerate(DATA_ROWS)]
        self._arrays: dict[tuple[int, ...], Array] = {}  # by shape
        self._loaded = [self._load(self.program, k, rows) for k, rows in enumerate(self._given)]
        self._checkpoints = [(self.program.checkpoint(), [self.first_state])]

    def play(self, call: Call) -> Verdict:
        self._random = np.random.default_rng(call.seed)
        verdict: Verdict = getattr(self, call.method)(call.data)
        return verdict

    def read(self, _: int) -> Verdict:
        got = self.program.read()
        return lambda state: expect("read", got, exact(state), in_state(self._plan))

    def write(self, _: int) -> Verdict:
        state = self._case.state(self._plan, self._random)
        self.program.write(given := state.copy())
        given[...] = np.nan
        return lambda _: state

    def load(self, data: int) -> Verdict:
        for old, new in zip(self._given[data], self._new_rows(DATA_ROWS[data], True), strict=True):
            if old is not None:
                old[...] = new
        self._loaded[data] = self._load(self.program, data, self._given[data])
        return lambda _: None

    def predict(self, data: int) -> Verdict:
        x = self._new_rows(DATA_ROWS[data]).x
        got = self.program.predict(self._as_taken(self.program, data, self._refilled(x)))
        return lambda state: expect_outputs("predict", got, self._plan, state, x)

    def predict_row(self, _: int) -> Verdict:
        x = self._new_rows(1).x
        got = self.program.predict_row(self._refilled(x)[0])
        return lambda state: expect_outputs("predict_row", got[None], self._plan, state, x)

    def cost(self, data: int) -> Verdict:
        rows, got = self._copy(data), self.program.cost(self._loaded[data])
        return lambda state: expect("cost", [got], reference_pass(self._plan, state[0], rows).loss)

    def gradients(self, data: int) -> Verdict:
        rows, got = self._copy(data), self.program.gradients(self._loaded[data])

        def verdict(state: Array) -> None:
            expected = reference_pass(self._plan, state[0], rows).gradient
            expect("the gradient", got, expected, in_state(self._plan))

        return verdict

    def checkpoint(self, _: int) -> Verdict:
        state_then: list[Array] = []
        self._checkpoints.append((self.program.checkpoint(), state_then))
        is_finite = self.program.is_finite()

        def verdict(state: Array) -> None:
            require(is_finite, "is_finite is false for a finite state")
            state_then.append(state)

        return verdict

    def rollback(self, _: int) -> Verdict:
        checkpoint, state_then = self._checkpoints[self._random.integers(len(self._checkpoints))]
        self.program.rollback(checkpoint)
        return lambda _: state_then[0]

    def train(self, data: int) -> Verdict:
        """Rows may repeat, and a batch may be larger than all of them."""
        rows, batch = self._copy(data), int(self._random.choice([1, 4, 4, 9, 40]))
        order = self._random.integers(len(rows.x), size=self._random.integers(1, 4 * batch))
        steps = self._new_steps(-(-len(order) // batch))
        given = self._refilled(order)
        losses = self.program.train(self._loaded[data], given, batch, steps)
        given[...] = 0

        def verdict(state: Array) -> Array:
            """A second program takes the same steps one by one, and so shows the exact state."""
            second = self._second
            second.write(state.copy())
            loaded = self._load(second, data, rows)
            by_step = []
            for number, start in enumerate(range(0, len(order), batch)):
                own, step = order[start : start + batch], some_steps(steps, number)
                by_step.append(second.train(loaded, own, batch, step).copy())
                if number == 0:
                    after, learned = second.read(), picked(rows, own)
                    expect_step("a step", by_step[0], after, self._plan, state, learned, step)
            expect("train's losses, against single steps',", losses, exact(np.concatenate(by_step)))
            return second.read().copy()

        return verdict

    def try_step(self, data: int) -> Verdict:
        """Its bits need not be those of `train`, so this alone is followed by a read."""
        rows, step = self._new_rows(1 + 4 * data, data == 1), self._new_steps(1)
        loss, after = self.program.try_step(rows, step), self.program.read().copy()

        def verdict(state: Array) -> Array:
            expect_step("try_step", [loss], after, self._plan, state, rows, step)
            return after

        return verdict

    def diverge(self, data: int) -> Verdict:
        """Training that leaves no finite weight, and is undone."""
        before = self.program.checkpoint()
        steps = self._new_steps(2)
        steps.scalars[...] = np.nan
        with suppress(NotFiniteError):
            self.program.train(self._loaded[data], np.arange(8), 4, steps)
        is_finite = self.program.is_finite()
        self.program.rollback(before)
        return lambda _: require(not is_finite, "is_finite missed the NaN that training left")

    def refuse(self, data: int) -> Verdict:
        """A step with a finite loss and a bad update, and then a bad row. None leaves a trace."""
        rows, ruinous = self._new_rows(1 + 4 * data), self._new_steps(1)
        ruinous.scalars[...] = np.nan
        of_update = self.program.try_step(rows, ruinous)
        rows.x[-1, 0] = np.nan
        of_row = self.program.try_step(rows, self._new_steps(1))
        with suppress(NotFiniteError):
            self.program.predict(rows.x)

        def verdict(_: Array) -> None:
            require(np.isnan(of_update), "try_step left NaN in the state without returning NaN")
            require(np.isnan(of_row), "try_step took NaN in x without returning NaN")

        return verdict

    @cached_property
    def _second(self) -> Program:
        return compile_plan(self._backend, self._plan)

    def _new_rows(self, count: int, weighted: bool = False) -> Rows:
        rows = self._case._replace(weighted=weighted).rows(self._plan, count, self._random)
        if rows.weights is not None and self._random.random() < ALIKE_WEIGHTS:
            rows.weights[...] = 2
        return rows

    def _new_steps(self, count: int) -> Steps:
        first = int(self._random.choice([1, 2, 3, 15, 70_000]))
        return steps_at(self._plan, first, self._random.uniform(0.005, 0.02, count))

    def _copy(self, data: int) -> Rows:
        return picked(self._given[data], np.arange(DATA_ROWS[data]))

    def _refilled(self, values: Array) -> Array:
        given = self._arrays.setdefault(values.shape, np.empty_like(values))
        given[...] = values
        return given

    def _load(self, program: Program, data: int, rows: Rows) -> Any:
        return program.load(rows._replace(x=self._as_taken(program, data, rows.x)))

    def _as_taken(self, program: Program, data: int, x: Array) -> Any:
        """The last data set is sparse, for a program that takes that."""
        return as_taken(program, x) if data == len(DATA_ROWS) - 1 else x


def program_sequence(backend: ComputeBackend[Any], dtype: np.dtype[Any], script: Script) -> str:
    """Every result follows from the calls to its own program alone, and stays as it was given."""
    players = [Player(backend, dtype, case) for case in script.cases()]
    calls = [*script.calls, *(Call("read", number, 0, 0) for number in range(PROGRAMS))]
    verdicts = [players[call.program].play(call) for call in calls]
    states = [player.first_state for player in players]
    for number, (call, verdict) in enumerate(zip(calls, verdicts, strict=True)):
        try:
            after = verdict(states[call.program])
        except MismatchError as error:
            own = [each for each in calls[: number + 1] if each.program == call.program]
            raise MismatchError(
                f"The latest calls to program {call.program} were {own[-SHOWN_CALLS:]}. Other "
                "programs had calls between them, and `load` and `predict` get arrays that were "
                f"refilled in place. At the last,\n{error}"
            ) from None
        states[call.program] = states[call.program] if after is None else after
    return players[0].program.path


def _around_each_change() -> list[Call]:
    """Each look is made before each change, and again after it."""
    calls = []
    for number, (change, look) in enumerate(product(CHANGES, LOOKS)):
        looking = Call(look, number % 2, number // 2 % len(DATA_ROWS), number)
        fresh = looking._replace(method="write", seed=2000 + number)  # unlike any checkpoint
        calls += [fresh, looking, looking._replace(method=change, seed=1000 + number), looking]
    return calls


def _random_calls(count: int, seed: int) -> list[Call]:
    random = np.random.default_rng(seed)
    methods = random.choice([*CHANGES, *LOOKS, "train", "train", "predict"], count).tolist()
    limits = PROGRAMS, len(DATA_ROWS), 1000
    return [Call(method, *random.integers(limits).tolist()) for method in methods]


# Every formula has a setting, which differs from one program to the next.
PLAIN = [
    Case(
        [7, 12, 9, 3],
        LeakyRelu(leak=0.4),
        (LeakyRelu(leak=0.6), Huber(delta=0.4)),
        OPTIMIZERS[1],
        1,
    ),
    Case(
        [40, 17, 4],
        Elu(),
        (Softmax(), CrossEntropy(label_smoothing=0.3)),
        OPTIMIZERS[0],
        1,
        sparse=True,
    ),
]
STAGED = Case([6, 19, 2], Elu(), (Linear(), Quantile(quantile=0.8)), OPTIMIZERS[2], 1, **ALL_STAGES)
RECORDED = STAGED._replace(stages=(RmsNorm(),))
CASES = [*PLAIN, STAGED, STAGED._replace(embedded=(2, 3), seed=1), RECORDED]
CALLS = st.builds(
    Call,
    st.sampled_from([*LOOKS, *CHANGES]),
    st.integers(0, PROGRAMS - 1),
    st.integers(0, len(DATA_ROWS) - 1),
    SEEDS,
)
SCRIPTS = st.builds(Script, st.sampled_from(CASES), st.lists(CALLS, min_size=1, max_size=40))
FIXED = [
    *(Script(case, _around_each_change()) for case in (PLAIN[0], STAGED, RECORDED)),
    *(Script(case, _random_calls(150 if case in PLAIN else 50, k)) for k, case in enumerate(CASES)),
]
CHECKS = [Check("program sequences", program_sequence, SCRIPTS, 6, FIXED)]
