"""Checks with several threads at once: on one backend, on its programs, and on one predictor."""

import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from nunn.backend import Array, ComputeBackend
from nunn.conformance import array_checks
from nunn.conformance.bounds import exact
from nunn.conformance.cases import ALL_STAGES, ENDINGS, Case
from nunn.conformance.check import Check
from nunn.conformance.mismatch import MismatchError, expect
from nunn.conformance.program_checks import Trial
from nunn.formulas.activations import Tanh
from nunn.formulas.optimizers import Adam
from nunn.stages.normalization import RmsNorm

THREADS, ROUNDS = 3, 12
SWITCH_SECONDS = 1e-6  # so that Python changes threads between almost any two statements

Backend = ComputeBackend[Any]


def at_once(jobs: Sequence[Callable[[], None]], rounds: int = ROUNDS) -> None:
    """Run each job over and over in a thread of its own, and raise any error."""
    start = threading.Barrier(len(jobs))

    def repeat(job: Callable[[], None]) -> None:
        start.wait()
        for _ in range(rounds):
            job()

    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(repeat, jobs))
    except MismatchError as error:
        raise MismatchError(f"With {len(jobs)} threads at work, {error}") from None
    finally:
        sys.setswitchinterval(usual)


def _results(trial: Trial, batch: int) -> dict[str, Array]:
    program = trial.program
    program.write(trial.state.copy())
    data = program.load(trial.rows)
    return {
        "train's losses": program.train(data, trial.order, batch, trial.steps),
        "predict": program.predict(trial.rows.x),
        "predict_row": program.predict_row(trial.rows.x[0]),
        "cost": np.array([program.cost(data)]),
        "the gradient": program.gradients(data),
        "the state": program.read(),
    }


def _expect_again(trial: Trial, batch: int, alone: dict[str, Array]) -> None:
    for what, result in _results(trial, batch).items():
        expect(f"{what}, against the same call alone,", result, exact(alone[what]))


def threads(backend: Backend, dtype: np.dtype[Any], case: Any) -> str | None:
    """All threads have the same shapes, so that scratch memory kept by shape would be shared.

    A program is called by one thread at a time, which is not the one that made it.
    """
    variants = [case._replace(seed=seed) for seed in range(THREADS)]
    if isinstance(case, array_checks.Case):
        at_once([partial(array_checks.whole_numbers, backend, dtype, each) for each in variants])
        return None
    trials = [Trial(backend, dtype, each) for each in variants]
    alone = [_results(trial, case.batch) for trial in trials]
    pairs = zip(trials, alone, strict=True)
    at_once([partial(_expect_again, trial, case.batch, own) for trial, own in pairs], ROUNDS // 2)
    return trials[0].program.path


CASES = [
    array_checks.Case(40, 50, 30, False, True, 0),
    array_checks.Case(130, 90, 140, True, False, 0),
    array_checks.Case(9, 2100, 7, False, True, 0),
    array_checks.Case(2100, 5, 9, False, False, 0),
    array_checks.Case(5, 9, 2100, False, False, 0),
    Case([1100, 20, 3], Tanh(), ENDINGS[0], Adam(), 3),
    Case([3, 4, 2], Tanh(), ENDINGS[0], Adam(), 500),
    Case([30, 70, 5], Tanh(), ENDINGS[1], Adam(), 40),
    Case(
        [9, 20, 2],
        Tanh(),
        ENDINGS[0],
        Adam(),
        9,
        embedded=(2, 3),
        counts=((7,), (5,)),
        **ALL_STAGES,
    ),
    Case([9, 20, 2], Tanh(), ENDINGS[0], Adam(), 9, stages=(RmsNorm(),)),
]
CHECKS = [Check("threads", threads, always=CASES)]
