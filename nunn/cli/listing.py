"""`nunn backends` and `nunn plugins`."""

from typing import Any

import click

from nunn.backend import BackendEntry
from nunn.cli.terminal import columns, json_option, note, say, say_json
from nunn.errors import NunnError
from nunn.formulas.kinds import Named
from nunn.plugins.registry import registry
from nunn.plugins.selection import get_backend


def _status(name: str, owner: str) -> dict[str, Any]:
    status = {"name": name, "owner": owner, "available": False, "device": None, "dtypes": []}
    try:
        backend = get_backend(name)
    except NunnError as error:
        return {**status, "detail": str(error).removeprefix(f"backend '{name}' is not available: ")}
    found = {"device": backend.device, "dtypes": list(backend.dtypes), "detail": backend.device}
    return {**status, "available": True, **found}


def _settings(item: type[Named] | BackendEntry) -> list[str]:
    if isinstance(item, BackendEntry):
        return []
    return [name for name in item.model_fields if name not in item.learned_fields]


def _report_faults() -> None:
    for owner, problem, _ in registry().faults:
        note(f"Plugin {owner} has a fault: {problem}")


@click.command()
@json_option
def backends(as_json: bool) -> None:
    """Show each backend, and why any is not available."""
    claims = sorted(registry().claims["backend"].items())
    found = [_status(name, claim[0].owner) for name, claim in claims]
    if as_json:
        say_json(found)
    else:
        rows = [
            (
                b["name"],
                "yes" if b["available"] else "no",
                b["owner"],
                " ".join(b["dtypes"]),
                b["detail"],
            )
            for b in found
        ]
        say(columns([("name", "available", "owner", "dtypes", "device, or reason"), *rows]))
    _report_faults()


@click.command()
@json_option
def plugins(as_json: bool) -> None:
    """List the installed backends, formulas, stages and table plugins, with their settings."""
    found = [
        {
            "kind": kind,
            "name": name,
            "owner": owner,
            "settings": _settings(item),
        }
        for kind, names in registry().claims.items()
        for name, claims in sorted(names.items())
        for item, owner in claims
    ]
    if as_json:
        say_json(found)
    else:
        rows = [(p["kind"], p["name"], p["owner"], ", ".join(p["settings"])) for p in found]
        say(columns([("kind", "name", "owner", "settings"), *rows]))
    _report_faults()
