"""Checks at the far ends: large values, tall data and long calls."""

from contextlib import suppress
from typing import Any

import numpy as np

from nunn.backend import MAX_STEPS_A_CALL, ComputeBackend, Program, Replay, Rows
from nunn.backend.default_program import DefaultProgram, replay_of
from nunn.conformance.array_checks import FAR_ROWS, TALL, far_values, many_matrices, tall_matrix
from nunn.conformance.bounds import exact
from nunn.conformance.cases import ALL_STAGES, ENDINGS, OPTIMIZERS, Case
from nunn.conformance.check import Check
from nunn.conformance.mismatch import expect
from nunn.conformance.program_checks import (
    Trial,
    expect_outputs,
    gradients,
    one_step,
    picked,
    some_steps,
    stages,
    steps_at,
)
from nunn.formulas.activations import Relu, Sigmoid, Silu, Tanh
from nunn.formulas.optimizers import Adam
from nunn.stages.normalization import RmsNorm

PIECE = 32  # steps
DEFAULT_PROGRAM_STEPS = 10 * PIECE
MANY_PREDICTIONS = 2**20 + 5

Backend = ComputeBackend[Any]

# Logits that overflow exp, or underflow it, together or apart. Then inputs of any size.
LARGE = [
    *(
        Case([5, 9, 7], Tanh(), ending, Adam(), 6, last_biases=biases)
        for ending in ENDINGS[1:4]
        for biases in [(1000, 1), (-1000, 1), (0, 700)]
    ),
    *(
        Case([5, 9, 6, 3], hidden, ENDINGS[0], Adam(), 6, second=Relu(), magnitude=magnitude)
        for hidden, magnitude in [
            (Relu(), 1e6),
            (Tanh(), 1e3),
            (Sigmoid(), 1e3),
            (Silu(), 1e3),
            (Relu(), 1e-9),
        ]
    ),
    *(
        Case([5, 9, 3], Tanh(), ENDINGS[0], Adam(), 6, scaled=True, magnitude=m)
        for m in (1e-12, 1e12)
    ),
    Case([5, 9, 3], Tanh(), ENDINGS[0], Adam(), 6, magnitude=1e-12, moments=1e-24),
]
TALL_OR_WIDE = [
    Case([2, 3, 2], Tanh(), ENDINGS[0], OPTIMIZERS[0], 70_001, **ALL_STAGES),
    Case([2, 70_001], Tanh(), ENDINGS[1], OPTIMIZERS[0], 2),
    Case([2, 70_001, 1], Tanh(), ENDINGS[0], OPTIMIZERS[0], 2),
    Case([2, 3, 2], Tanh(), ENDINGS[1], OPTIMIZERS[0], 70_001, weighted=True),
    Case([70_001, 2], Tanh(), ENDINGS[0], OPTIMIZERS[0], 2),
    Case([1, 1], Tanh(), ENDINGS[0], OPTIMIZERS[0], len(FAR_ROWS)),
]
LONG = [
    Case([3, 5, 2], Tanh(), ENDINGS[1], Adam(), 2),
    Case([40, 4, 1], Relu(), ENDINGS[0], OPTIMIZERS[0], 1, sparse=True),
    Case([3, 5, 2], Tanh(), ENDINGS[0], OPTIMIZERS[2], 3, **ALL_STAGES),
    Case([3, 2], Tanh(), ENDINGS[0], Adam(), 2, stages=(RmsNorm(),)),
]


def large_values(backend: Backend, dtype: np.dtype[Any], case: Case | None) -> str | None:
    """With no case, of level 1."""
    if case is None:
        far_values(backend, dtype)
        many_matrices(backend, dtype)
        return None
    return stages(backend, dtype, case)


def tall_data(backend: Backend, dtype: np.dtype[Any], case: Case | None) -> str | None:
    """With no case, of level 1. A device may say that it has no room for the tallest."""
    if case and case.sizes != [1, 1]:
        gradients(backend, dtype, case)
        trial = Trial(backend, dtype, case)
        return one_step(trial, trial.rows, trial.order[: case.batch])
    with suppress(MemoryError):
        if case is None:
            tall_matrix(backend, dtype)
        else:
            _far_rows(Trial(backend, dtype, case))
    return None


def _far_rows(trial: Trial) -> None:
    """All the other rows are zeros."""
    order = np.array(FAR_ROWS)
    x, y = np.zeros((2, TALL, 1), trial.plan.dtype)
    x[order], y[order], _ = picked(trial.rows, np.arange(len(order)))
    near = np.append(order[order < MANY_PREDICTIONS], MANY_PREDICTIONS - 1)
    outputs = trial.program.predict(x[:MANY_PREDICTIONS])[near]
    expect_outputs(f"predict of rows {near.tolist()}", outputs, trial.plan, trial.state, x[near])
    one_step(trial, Rows(x, y, None), order)


def _most_steps(backend: Backend, program: Program) -> int:
    """Fewer where the loop is nunn's own, or where each step is dozens of launches on a device."""
    if not isinstance(program, DefaultProgram):
        return MAX_STEPS_A_CALL
    if replay_of(backend).run is Replay.run:
        return DEFAULT_PROGRAM_STEPS
    return MAX_STEPS_A_CALL if backend.is_on_host else MAX_STEPS_A_CALL // 4


def long_calls(backend: Backend, dtype: np.dtype[Any], case: Case) -> str:
    """The longest call that nunn makes gives the bits of many short ones."""
    trial = Trial(backend, dtype, case)
    program, batch = trial.program, case.batch
    count = _most_steps(backend, program)
    random = np.random.default_rng(case.seed)
    order = random.integers(len(trial.order), size=count * batch - batch // 2)
    steps = steps_at(trial.plan, case.first_step, random.uniform(0, 0.002, count))
    data = program.load(trial.rows)
    starts = [*range(PIECE), *range(PIECE, count, PIECE)]
    losses = [
        program.train(
            data, order[start * batch : end * batch], batch, some_steps(steps, start, end - start)
        )
        for start, end in zip(starts, [*starts[1:], count], strict=True)
    ]
    in_pieces = program.read()
    program.write(trial.state)
    whole = program.train(data, order, batch, steps)
    what = f"one call of {count:,} steps, against short calls,"
    expect(f"the losses of {what}", whole, exact(np.concatenate(losses)))
    trial.expect_state(f"the state after {what}", in_pieces)
    return program.path


CHECKS = [
    Check("large values", large_values, always=[None, *LARGE]),
    Check("tall data", tall_data, always=[None, *TALL_OR_WIDE]),
    Check("long calls", long_calls, always=LONG),
]
