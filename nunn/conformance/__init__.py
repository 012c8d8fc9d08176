"""The conformance kit: checks that a backend or a formula computes the right numbers."""

from nunn.extras import needs_extra

with needs_extra("conformance"):
    from nunn.conformance.runner import Result, backend_checks, formula_checks, self_checks
    from nunn.conformance.with_pytest import backend_tests, formula_tests

__all__ = [
    "Result",
    "backend_checks",
    "backend_tests",
    "formula_checks",
    "formula_tests",
    "self_checks",
]
