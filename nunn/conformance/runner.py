"""Runs checks under Hypothesis, and turns each into a result."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings

from nunn.backend import ComputeBackend
from nunn.backend.interface import DTYPES
from nunn.conformance import (
    array_checks,
    array_sequences,
    elementwise_checks,
    extremes,
    program_checks,
    program_sequences,
    recorded_checks,
    routine_checks,
    sparse_checks,
    thread_checks,
    thresholds,
)
from nunn.conformance.broken import FAULTS, Broken
from nunn.conformance.check import Check, Skipped
from nunn.conformance.formula_checks import Plugin, host_checks, networks_with
from nunn.conformance.mismatch import MismatchError
from nunn.conformance.shrinking import shrunk
from nunn.errors import FormulaError, LackingOperationError, NunnError
from nunn.plugins.registry import registry
from nunn.plugins.selection import get_backend

CHECKS = [
    *array_checks.CHECKS,
    *array_sequences.CHECKS,
    *elementwise_checks.CHECKS,
    *program_checks.CHECKS,
    *recorded_checks.CHECKS,
    *sparse_checks.CHECKS,
    *program_sequences.CHECKS,
    *thread_checks.CHECKS,
    *thresholds.CHECKS,
    *extremes.CHECKS,
    *routine_checks.CHECKS,
]
MAX_PATHS = 4

Subject = str | Mapping[str, Any] | ComputeBackend[Any]


@dataclass(frozen=True)
class Result:
    """`detail` is the path that ran, the reason for a skip, or the failure in full."""

    area: str
    dtype: str
    status: Literal["passed", "failed", "skipped"]
    cases: int = 0
    detail: str = ""


Pending = tuple[str, Callable[[], Result]]
"""A label, and the call that runs that check."""


def _start(subject: Subject) -> ComputeBackend[Any]:
    return subject if isinstance(subject, ComputeBackend) else get_backend(subject)


def _run(check: Check, backend: Any, dtype: str, effort: int, *, shrink: bool = True) -> Result:
    if backend is not None and dtype not in backend.dtypes:
        return Result(check.area, dtype, "skipped", 0, f"the device has no {dtype}")
    paths: list[str | None] = []
    latest: list[object] = []

    def attempt(case: Any) -> None:
        latest[:] = [case]
        paths.append(check.test(backend, np.dtype(dtype), case))

    search = settings(
        max_examples=max(1, check.examples * effort),
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    try:
        if check.cases is not None:  # it ends on the shrunk failing case
            seed(effort)(search(given(check.cases)(attempt)))()
        for case in check.always:
            attempt(case)
    except Skipped as reason:
        return Result(check.area, dtype, "skipped", 0, str(reason))
    except Exception as error:  # a backend that crashes has failed this check, and no other
        cases_passed = len(paths)
        case, failure = shrunk(latest[0], error, attempt) if shrink and latest else (None, error)
        return Result(check.area, dtype, "failed", cases_passed, _described(case, failure))
    ran = sorted({path for path in paths if path})
    if len(ran) > MAX_PATHS:  # the default program gives a reason for each kind of plan
        ran = sorted({path.partition(" (")[0] for path in ran})
    return Result(check.area, dtype, "passed", len(paths), "; ".join(ran))


def _described(case: object, failure: Exception) -> str:
    heading = "" if case is None else f"On {case}:\n"
    if isinstance(failure, MismatchError | FormulaError):
        return heading + str(failure)
    return heading + "".join(traceback.format_exception(failure, limit=-4, chain=False))


def backend_checks(subject: Subject, effort: int = 1) -> Iterator[Pending]:
    """Every check of a backend. `effort` multiplies the number of random cases."""
    started: list[ComputeBackend[Any]] = []

    def run(check: Check, dtype: str) -> Result:
        started[:] = started or [_start(subject)]
        return _run(check, started[0], dtype, effort)

    for check in CHECKS:
        for dtype in DTYPES:
            yield f"{check.area}-{dtype}", partial(run, check, dtype)


def formula_checks(
    formula: Plugin, effort: int = 1, backends: Sequence[str] = ()
) -> Iterator[Pending]:
    """A formula's or a stage's gradient, and its training on these backends, or else on all."""
    for own in host_checks(formula):
        yield own.area, partial(_run, own, None, "float64", effort)

    networks = networks_with(formula)

    def run(name: str, dtype: str) -> Result:
        check = Check(f"on {name}", _training_if_it_can, networks, 8)
        try:
            backend = get_backend(name)
        except NunnError as error:
            return Result(check.area, dtype, "failed" if backends else "skipped", 0, str(error))
        return _run(check, backend, dtype, effort)

    for name in backends or sorted(registry().claims["backend"]):
        for dtype in DTYPES:
            yield f"{name}-{dtype}", partial(run, name, dtype)


def _training_if_it_can(*arguments: Any) -> str:
    try:
        return program_checks.training(*arguments)
    except LackingOperationError as error:
        raise Skipped(str(error)) from None


def self_checks(subject: Subject) -> Iterator[Pending]:
    """Adds each known fault to a sound backend. It passes when the kit catches the fault."""

    def run(fault: str) -> Result:
        broken = Broken(_start(subject), fault)
        if fault == "float64 in float32" and "float64" not in broken.dtypes:
            return Result(fault, "", "skipped", 0, "the device has no float64")
        checks = sorted(CHECKS, key=lambda check: check.area != FAULTS[fault].area)
        for dtype in ["float64"] if fault == "float64 in float32" else DTYPES:
            for check in checks:
                result = _run(check, broken, dtype, 1, shrink=False)
                if result.status == "failed" and "Traceback" not in result.detail:
                    return Result(fault, dtype, "passed", result.cases, f"caught by: {check.area}")
        return Result(fault, "", "failed", 0, f"not caught: {FAULTS[fault].description}")

    for fault in FAULTS:
        yield fault, partial(run, fault)
