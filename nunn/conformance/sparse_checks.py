"""The check of sparse rows: empty ones, long ones, and columns past every threshold."""

from typing import Any

import numpy as np

from nunn.backend import Array, ComputeBackend, Program, SparseMatrix
from nunn.conformance.cases import ALL_STAGES, ENDINGS, OPTIMIZERS, Case
from nunn.conformance.check import Check
from nunn.conformance.mismatch import MismatchError, expect, in_state
from nunn.conformance.program_checks import Trial, expect_outputs, one_step
from nunn.conformance.reference import reference_pass
from nunn.errors import NotFiniteError
from nunn.formulas.activations import Tanh
from nunn.formulas.optimizers import Adam

DENSITIES = [0.3, 0, 1, 0.001, 0.02]  # of the rows in turn


def as_taken(program: Program, x: Array) -> Any:
    """The rows as a `SparseMatrix`, if the program takes one."""
    if not program.takes_sparse:
        return x
    rows, columns = np.nonzero(x)
    starts = np.searchsorted(rows, np.arange(len(x) + 1)).astype(np.int64)
    return SparseMatrix(starts, columns.astype(np.int32), x[rows, columns], x.shape[1])


def sparse_rows(backend: ComputeBackend[Any], dtype: np.dtype[Any], case: Case) -> str:
    """They give what their dense copy should."""
    trial = Trial(backend, dtype, case)
    program, plan, rows = trial.program, trial.plan, trial.rows
    draws = np.random.default_rng(case.seed).random(rows.x.shape)
    rows.x[draws >= np.resize(DENSITIES, len(draws))[:, None]] = 0
    given = rows._replace(x=as_taken(program, rows.x))

    expect_outputs("predict", program.predict(given.x), plan, trial.state, rows.x)
    expected = reference_pass(plan, trial.state[0], rows)
    data = program.load(given)
    expect("cost", [program.cost(data)], expected.loss)
    expect("the gradient", program.gradients(data), expected.gradient, in_state(plan))
    one_step(trial, rows, trial.order, given)

    rows.x[-1, -1] = np.nan
    try:
        program.predict(as_taken(program, rows.x))
    except NotFiniteError:
        return program.path + ("" if program.takes_sparse else ", as dense rows")
    raise MismatchError("predict took NaN in a sparse row without raising NotFiniteError")


CASES = [
    Case([inputs, units, 2], Tanh(), ENDINGS[0], OPTIMIZERS[k % 2], batch, weighted=k == 1)
    for k, (inputs, units, batch) in enumerate(
        [(300, 70, 4), (1100, 70, 4), (4200, 17, 4), (70_001, 3, 2), (130, 70, 500)]
    )
]
CASES += [
    Case([300, 70, 2], Tanh(), ENDINGS[0], Adam(), 9, centred=False, **ALL_STAGES),
    Case([300, 70, 3], Tanh(), ENDINGS[1], OPTIMIZERS[0], 9, dropout=0.3, clip_norm=0.05),
    Case([300, 70, 3], Tanh(), ENDINGS[1], OPTIMIZERS[0], 9, scaled=True, average=0.9),
]
CHECKS = [Check("sparse rows", sparse_rows, always=CASES)]
