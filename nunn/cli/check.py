"""`nunn check`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

from nunn.backend import BackendEntry
from nunn.backend.interface import DTYPES
from nunn.cli.terminal import note, say
from nunn.errors import ConfigError
from nunn.formulas import Activation, Loss, Optimizer
from nunn.models.layers import Layer
from nunn.models.nesting import Container
from nunn.network.stage import Stage
from nunn.plugins.registry import registry, resolve
from nunn.plugins.selection import get_backend
from nunn.settings import name_and_options, suggest

KINDS = Activation, Loss, Optimizer, Stage


def _resolved(kind: Any, subject: str) -> Any:
    """A stage that holds layers gets one, unless its settings say which."""
    name, settings = name_and_options(subject)
    if issubclass(registry().find(kind.kind, name).item, Container):
        settings.setdefault("layers", [Layer(8, "tanh")])
    return resolve(kind, {"name": name, **settings})


def _pending(subject: str, effort: int, backends: Sequence[str], self_test: bool) -> list[Any]:
    from nunn import conformance

    name = name_and_options(subject)[0].rpartition("/")[2]
    claims = registry().claims
    kinds: list[Any] = [kind for kind in KINDS if name in claims[kind.kind]]
    if kinds and name not in claims["backend"]:
        formulas = [_resolved(kind, subject) for kind in kinds]
        return [
            each for own in formulas for each in conformance.formula_checks(own, effort, backends)
        ]
    if name not in claims["backend"]:
        if name in claims["schedule"] or name in claims["initializer"]:
            raise ConfigError(
                f"'{name}' runs on the host alone, and is checked whenever it is used"
            )
        if any(fault.item and fault.item[1] == name for fault in registry().faults):
            raise ConfigError(f"'{name}' cannot be used{registry().fault_notes()}")
        known = [each for kind in (BackendEntry, *KINDS) for each in claims[kind.kind]]
        raise ConfigError(
            (f"no backend, formula or stage is named '{name}'. {suggest(name, known)}")
            + registry().fault_notes()
        )
    if backends:
        raise ConfigError(f"--backend is for a formula, and {name} is a backend: leave it out")
    backend = get_backend(subject)
    note(f"Checking {backend.name} on {backend.device}")
    if self_test:
        return list(conformance.self_checks(backend))
    return list(conformance.backend_checks(backend, effort))


def _area(label: str) -> str:
    """As a user may write it, and without its dtype."""
    area, _, dtype = label.rpartition("-")
    return (area if dtype in DTYPES else label).replace("-", " ").replace("_", " ").lower()


def _chosen(pending: list[Any], only: Sequence[str], dtype: str | None) -> list[Any]:
    areas = list(dict.fromkeys(_area(label) for label, _ in pending))
    wanted = list(map(_area, only)) or areas
    for area in wanted:
        if area not in areas:
            raise ConfigError(f"there is no area '{area}'. {suggest(area, areas)}")
    other_dtypes = tuple(f"-{each}" for each in DTYPES if dtype not in (None, each))
    return [
        run for label, run in pending if _area(label) in wanted and not label.endswith(other_dtypes)
    ]


@click.command()
@click.argument("subject", metavar="BACKEND|FORMULA|STAGE")
@click.option("--only", metavar="AREA", multiple=True, help="An area to check, such as training.")
@click.option("--dtype", type=click.Choice(DTYPES), help="Check only this one.")
@click.option(
    "--backend",
    "backends",
    metavar="NAME",
    multiple=True,
    help="To train a formula or stage on, if not all.",
)
@click.option("-x", "--fail-fast", is_flag=True, help="Stop at the first failure.")
@click.option(
    "--effort", type=click.IntRange(1), default=1, help="Try this many times as many cases."
)
@click.option("--self-test", is_flag=True, help="Add known faults, and show that each is caught.")
def check(
    subject: str,
    only: Sequence[str],
    dtype: str | None,
    backends: Sequence[str],
    fail_fast: bool,
    effort: int,
    self_test: bool,
) -> int:
    """Run the conformance kit on a backend, or on an activation, loss, optimizer or stage."""
    runs = _chosen(_pending(subject, effort, backends, self_test), only, dtype)
    counts: Counter[str] = Counter()
    say(f"{'area':21}{'dtype':9}{'result':9}{'cases':>5}  path, or reason")
    for run in runs:
        result = run()
        counts[result.status] += 1
        line = f"{result.area:21}{result.dtype:9}{result.status:9}{result.cases:5}"
        if result.status != "failed":
            say(f"{line}  {result.detail or 'array methods'}")
            continue
        say(f"{line}\n\n{result.detail}\n")
        if fail_fast:
            break
    say(f"\n{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or not counts["passed"] else 0
