"""The kit as pytest tests: `test_conformance = backend_tests("mine")`."""

from collections.abc import Callable, Iterable
from typing import Any

from nunn.conformance.formula_checks import Plugin
from nunn.conformance.runner import Pending, Result, Subject, backend_checks, formula_checks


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


def formula_tests(formula: Plugin, effort: int = 1) -> Any:
    """A parametrised test of an activation, loss, optimizer or stage."""
    return _as_test(formula_checks(formula, effort))
