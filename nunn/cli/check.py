"""`nunn check`."""

from collections import Counter
from typing import Any

import click

from nunn.cli.terminal import note, say
from nunn.errors import ConfigError
from nunn.formulas import Activation, Loss, Optimizer
from nunn.plugins.registry import registry, resolve
from nunn.plugins.selection import get_backend
from nunn.settings import name_and_options, suggest


def _pending(subject: str, effort: int, self_test: bool) -> list[Any]:
    from nunn import conformance

    name = name_and_options(subject)[0]
    claims = registry().claims
    kinds: list[Any] = [kind for kind in (Activation, Loss, Optimizer) if name in claims[kind.kind]]
    if kinds and name not in claims["backend"]:
        formulas = [resolve(kind, subject) for kind in kinds]
        return [run for each in formulas for _, run in conformance.formula_checks(each, effort)]
    if name not in claims["backend"]:
        known = [each for names in claims.values() for each in names]
        raise ConfigError(
            (f"no backend or formula is named '{name}'. {suggest(name, known)}")
            + registry().fault_notes()
        )
    backend = get_backend(subject)
    note(f"Checking {backend.name} on {backend.device}")
    checks = (
        conformance.self_checks(backend)
        if self_test
        else conformance.backend_checks(backend, effort)
    )
    return [run for _, run in checks]


@click.command()
@click.argument("subject", metavar="BACKEND|FORMULA")
@click.option(
    "--effort", type=click.IntRange(1), default=1, help="Try this many times as many cases."
)
@click.option("--self-test", is_flag=True, help="Add known faults, and show that each is caught.")
def check(subject: str, effort: int, self_test: bool) -> int:
    """Run the conformance kit on a backend, or on an activation, loss or optimizer."""
    pending = _pending(subject, effort, self_test)
    results = []
    say(f"{'area':21}{'dtype':9}{'result':9}{'cases':>5}  path, or reason")
    for run in pending:
        results.append(result := run())
        detail = "see below" if result.status == "failed" else result.detail or "array methods"
        say(f"{result.area:21}{result.dtype:9}{result.status:9}{result.cases:5}  {detail}")
    for result in results:
        if result.status == "failed":
            say(f"\nFAILED {result.area}, {result.dtype}, on the case {result.detail}")
    counts = Counter(result.status for result in results)
    say(f"\n{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] else 0
