"""Checks of whole programs, whether a backend's own or the default one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nunn.backend import Array, ComputeBackend, Plan, Program, Rows, Steps
from nunn.backend.default_program import compile_plan
from nunn.conformance import cases
from nunn.conformance.bounds import Bounded, exact
from nunn.conformance.cases import ENDINGS, HIDDEN, OPTIMIZERS, Case
from nunn.conformance.check import Check
from nunn.conformance.mismatch import expect, in_rows, in_state, require
from nunn.conformance.reference import reference_outputs, reference_pass, reference_update
from nunn.errors import NotFiniteError

DIVERGING = 1000  # times the first loss


def steps_at(plan: Plan, first: int, rates: Array) -> Steps:
    """One for each rate."""
    return Steps(first, rates, plan.update.scalars(rates, first, plan.dtype))


def some_steps(steps: Steps, start: int, count: int = 1) -> Steps:
    """From number `start`, counted from 0."""
    own = slice(start, start + count)
    return Steps(steps.first + start, steps.rates[own], steps.scalars[own])


def picked(rows: Rows, numbers: Array) -> Rows:
    """Copies of some rows."""
    x, y, weights = rows
    return Rows(x[numbers], y[numbers], None if weights is None else weights[numbers])


def expect_outputs(what: str, got: Array, plan: Plan, state: Array, x: Array) -> None:
    """Those of `predict`."""
    expect(what, got, reference_outputs(plan, state[0], x), in_rows(x=x))


def expect_step(
    what: str, loss: Any, after: Array, plan: Plan, before: Array, rows: Rows, step: Steps
) -> None:
    """The loss of one update on some rows, and the state that it leaves."""
    expected = reference_pass(plan, before[0], rows, step.first)
    expect(f"the loss of {what}", loss, expected.loss)
    updated = reference_update(plan, before, expected.gradient, step.scalars[0])
    where = in_state(plan, before=before, gradient=expected.gradient.value)
    expect(f"the state after {what}", after, updated, where)


class Trial:
    """A compiled case with a state part-way through training, and three batches of examples."""

    def __init__(self, backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> None:
        self.plan = plan = case.plan(dtype)
        random = np.random.default_rng(case.seed)
        self.state = case.state(plan, random)
        count = 2 * case.batch + (case.batch + 1) // 2  # the last batch is short
        self.rows = case.rows(plan, count, random)
        self.order = random.permutation(count)
        self.steps = steps_at(plan, case.first_step, np.array([0.05, 0.03, 0.04]))
        self.program: Program = compile_plan(backend, plan)
        self.program.write(self.state.copy())

    def expect_state(self, what: str, state: Array) -> None:
        """To the bit."""
        expect(what, self.program.read(), exact(state), in_state(self.plan))


def gradients(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """Outputs, cost and gradient from one state, which they leave as it was."""
    trial = Trial(backend, dtype, case)
    program, plan = trial.program, trial.plan
    rows = picked(trial.rows, trial.order[: case.batch])
    outputs = reference_outputs(plan, trial.state[0], rows.x)
    predicted = program.predict(rows.x)
    expect("predict", predicted, outputs, in_rows(x=rows.x))
    require(predicted.dtype == dtype, f"predict gave {predicted.dtype}, not {dtype}")
    require(program.read().dtype == dtype, f"read did not give {dtype}")
    first = Bounded(outputs.value[:1], outputs.error[:1])
    expect("predict_row", [program.predict_row(rows.x[0])], first, in_rows(x=rows.x))
    data = program.load(rows)
    expected = reference_pass(plan, trial.state[0], rows)
    expect("cost", [program.cost(data)], expected.loss)
    expect("the gradient", program.gradients(data), expected.gradient, in_state(plan))
    trial.expect_state("the state, after no training,", trial.state)
    return program.path


def training(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """Each update is right from the state before it, and an epoch equals its steps to the bit."""
    trial = Trial(backend, dtype, case)
    program, plan = trial.program, trial.plan
    given = picked(trial.rows, np.arange(len(trial.order)))
    data = program.load(given)
    start = program.checkpoint()
    losses = []
    for number in range(len(trial.steps.rates)):
        before, step = program.read(), some_steps(trial.steps, number)
        batch = trial.order[number * case.batch :][: case.batch]
        losses.append(program.train(data, batch, case.batch, step))
        rows = picked(trial.rows, batch)
        expect_step(f"step {number + 1}", losses[-1], program.read(), plan, before, rows, step)
        if abs(losses[-1][0]) > DIVERGING * (1 + abs(losses[0][0])):
            return program.path  # rightly so far, and the next step may overflow
    stepwise = program.read()
    expect_outputs("predict after training", program.predict(given.x), plan, stepwise, trial.rows.x)

    program.rollback(start)
    trial.expect_state("the state after a rollback", trial.state)
    whole = program.train(data, trial.order, case.batch, trial.steps)
    expect("an epoch's losses, against its steps',", whole, exact(np.concatenate(losses)))
    trial.expect_state("an epoch's state, against its steps',", stepwise)

    path = program.path
    row, step = picked(trial.rows, trial.order[:1]), some_steps(trial.steps, 0)
    loss = program.try_step(row, step)
    expect_step("try_step", [loss], program.read(), plan, stepwise, row, step)
    expect("x after training", given.x, exact(trial.rows.x))
    expect("y after training", given.y, exact(trial.rows.y))
    return path


def _some_place(matrix: Array, bad: float, random: np.random.Generator) -> int:
    """Infinity goes to the very end, which a search that stops short would miss."""
    return int(random.integers(matrix.size)) if np.isnan(bad) else matrix.size - 1


def bad_numbers(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """NaN and infinity are reported wherever they are, and never swallowed."""
    trial = Trial(backend, dtype, case)
    program = trial.program
    random = np.random.default_rng(case.seed)
    require(program.is_finite(), "is_finite is false for a finite state")
    for name, bad in [("x", np.nan), ("x", -np.inf), ("y", np.nan), ("y", np.inf)]:
        rows = picked(trial.rows, trial.order)
        matrix = getattr(rows, name)
        matrix.flat[_some_place(matrix, bad, random)] = bad
        calls: dict[str, Callable[[Rows], object]] = {
            "train": lambda r: program.train(program.load(r), trial.order, case.batch, trial.steps)
        }
        if name == "x":
            calls["predict"] = lambda r: program.predict(r.x)
        for method, call in calls.items():
            program.write(trial.state)
            try:
                call(rows)
            except NotFiniteError:
                continue
            require(False, f"{method} took {bad} in {name} without raising NotFiniteError")
        program.write(trial.state)
        row = picked(trial.rows, trial.order[:1])
        getattr(row, name)[0, -1] = bad
        loss = program.try_step(row, some_steps(trial.steps, 0))
        require(np.isnan(loss), f"try_step took {bad} in {name} without returning NaN")
        trial.expect_state("the state after a refused step", trial.state)
        state = trial.state.copy()
        state.flat[_some_place(state, bad, random)] = bad
        program.write(state)
        require(not program.is_finite(), f"is_finite missed {bad} in the state")
    return program.path


def one_step(trial: Trial, rows: Rows, order: Array, given: Rows | None = None) -> str:
    """One update on some of the rows, which the program may be `given` in another form."""
    program, step = trial.program, some_steps(trial.steps, 0)
    loss = program.train(program.load(given or rows), order, len(order), step)
    what = f"a step on {len(order):,} rows of {len(rows.x):,}, up to number {order.max():,},"
    expect_step(what, loss, program.read(), trial.plan, trial.state, picked(rows, order), step)
    return program.path


def stages(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """Dropout and clipping act in training alone, and scalings and embeddings everywhere."""
    gradients(backend, dtype, case)
    return training(backend, dtype, case)


BAD_NUMBER_CASES = [
    *cases.FIXED_WITH_STAGES[:1],
    *cases.FIXED_WITH_EMBEDDING[:1],
    *cases.FIXED_WITH_BAGS[1:2],
    Case([3, 4, 2], HIDDEN[0], ENDINGS[0], OPTIMIZERS[1], 5000),
    Case([5000, 60, 2], HIDDEN[0], ENDINGS[0], OPTIMIZERS[1], 3),
]
CHECKS = [
    Check("gradients", gradients, cases.dense(), 25, cases.FIXED),
    Check("training", training, cases.dense(), 20, cases.FIXED),
    Check("stages", stages, cases.with_stages(), 12, cases.FIXED_WITH_STAGES),
    Check("embedding", stages, cases.with_embedding(), 6, cases.FIXED_WITH_EMBEDDING),
    Check("embedding bag", stages, cases.with_bags(), 4, cases.FIXED_WITH_BAGS),
    Check(
        "bad numbers",
        bad_numbers,
        cases.dense(HIDDEN[:2], ENDINGS[:2], OPTIMIZERS[:1]),
        8,
        BAD_NUMBER_CASES,
    ),
]
