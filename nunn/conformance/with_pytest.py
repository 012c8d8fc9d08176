"""The kit as pytest tests: `test_conformance = backend_tests("mine")`."""

from collections.abc import Callable, Iterable
from typing import Any

from nunn.conformance.runner import Pending, Result, Subject, backend_checks, formula_checks
from nunn.formulas import Activation, Loss, Optimizer


def _as_test(pending: Iterable[Pending]) -> Any:
    import pytest

    @pytest.mark.parametrize("run", [pytest.param(run, id=label) for label, run in pending])
    def test(run: Callable[[], Result]) -> None:
        result = run()
        if result.status == "skipped":
            pytest.skip(result.detail)
        if result.status == "failed":
            pytest.fail(result.detail, pytrace=False)

    return test


def backend_tests(backend: Subject, effort: int = 1) -> Any:
    """A parametrised test of a backend. It fails if the backend is not available."""
    return _as_test(backend_checks(backend, effort))


def formula_tests(formula: Activation | Loss | Optimizer, effort: int = 1) -> Any:
    """A parametrised test of an activation, loss or optimizer."""
    return _as_test(formula_checks(formula, effort))
