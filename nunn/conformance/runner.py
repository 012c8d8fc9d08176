"""Runs checks under Hypothesis, and turns each into a result."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings

from nunn.backend import ComputeBackend
from nunn.conformance import array_checks, elementwise_checks, program_checks
from nunn.conformance.bounds import MismatchError
from nunn.conformance.broken import FAULTS, LIKELY_AREAS, Broken
from nunn.conformance.check import Check
from nunn.errors import NunnError
from nunn.formulas import Activation, Loss, Optimizer
from nunn.formulas.activations import Linear, Sigmoid, Softmax
from nunn.formulas.losses import CrossEntropy, Mse
from nunn.plugins.registry import registry
from nunn.plugins.selection import get_backend

CHECKS = [*array_checks.CHECKS, *elementwise_checks.CHECKS, *program_checks.CHECKS]
DTYPES = ("float32", "float64")
MOST_PATHS = 4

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
        max_examples=check.examples * effort,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    try:
        seed(effort)(search(given(check.cases)(attempt)))()  # it ends on the shrunk failing case
        for case in check.always:
            attempt(case)
    except Exception as error:  # a backend that crashes has failed this check, and no other
        problem = str(error) if isinstance(error, MismatchError) else traceback.format_exc(-4)
        return Result(check.area, dtype, "failed", len(paths), f"{latest}\n{problem}")
    ran = sorted({path for path in paths if path})
    if len(ran) > MOST_PATHS:  # the default program gives a reason for each kind of plan
        ran = sorted({path.partition(" (")[0] for path in ran})
    return Result(check.area, dtype, "passed", len(paths), "; ".join(ran))


def backend_checks(subject: Subject, effort: int = 1) -> Iterator[Pending]:
    """Every check of a backend. `effort` multiplies the number of random cases."""
    started: list[ComputeBackend[Any]] = []

    def run(check: Check, dtype: str) -> Result:
        started[:] = started or [_start(subject)]
        return _run(check, started[0], dtype, effort)

    for check in CHECKS:
        for dtype in DTYPES:
            yield f"{check.area}-{dtype}", partial(run, check, dtype)


def formula_checks(formula: Activation | Loss | Optimizer, effort: int = 1) -> Iterator[Pending]:
    """A formula's gradient, and its numbers in training on every backend."""
    if isinstance(formula, Optimizer):
        cases = program_checks.cases(
            program_checks.HIDDEN[:1], program_checks.ENDINGS[:1], [formula]
        )
    else:
        cases = _cases_with(formula)
        if not isinstance(formula, CrossEntropy | Softmax):  # these two are not elementwise
            yield (
                "gradient",
                partial(_run, elementwise_checks.slope_check(formula), None, "float64", effort),
            )

    def run(name: str, dtype: str) -> Result:
        check = Check(f"on {name}", program_checks.training, cases, 8)
        try:
            backend = get_backend(name)
        except NunnError as error:
            return Result(check.area, dtype, "skipped", 0, str(error))
        return _run(check, backend, dtype, effort)

    for name in sorted(registry().claims["backend"]):
        for dtype in DTYPES:
            yield f"{name}-{dtype}", partial(run, name, dtype)


def _cases_with(formula: Activation | Loss) -> Any:
    hidden, optimizers = program_checks.HIDDEN[:1], program_checks.OPTIMIZERS[:1]
    if isinstance(formula, Loss):
        outputs = [Sigmoid(), Softmax() if isinstance(formula, CrossEntropy) else Linear()]
        return program_checks.cases(hidden, [(output, formula) for output in outputs], optimizers)
    hidden = hidden if isinstance(formula, Softmax) else [formula]
    return program_checks.cases(hidden, [(formula, Mse())], optimizers, least_layers=2)


def self_checks(subject: Subject) -> Iterator[Pending]:
    """Adds each known fault to a sound backend. It passes when the kit catches the fault."""

    def run(fault: str) -> Result:
        broken = Broken(_start(subject), fault)
        if fault == "float64 in float32" and "float64" not in broken.dtypes:
            return Result(fault, "", "skipped", 0, "the device has no float64")
        checks = sorted(CHECKS, key=lambda check: check.area != LIKELY_AREAS.get(fault))
        for dtype in ["float64"] if fault == "float64 in float32" else DTYPES:
            for check in checks:
                result = _run(check, broken, dtype, 1, shrink=False)
                if result.status == "failed" and "Traceback" not in result.detail:
                    return Result(fault, dtype, "passed", result.cases, f"caught by: {check.area}")
        return Result(fault, "", "failed", 0, f"not caught: {FAULTS[fault]}")

    for fault in FAULTS:
        yield fault, partial(run, fault)
