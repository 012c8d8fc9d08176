"""Names a setting in the words of the interface that is in use, for a refusal's remedy."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

Interface = Literal["python", "command", "config"]

_INTERFACE = ContextVar[Interface]("interface", default="python")


@contextmanager
def speaking(interface: Interface) -> Iterator[None]:
    """Within the block, settings are named as that interface takes them."""
    token = _INTERFACE.set(interface)
    try:
        yield
    finally:
        _INTERFACE.reset(token)


def setting(key: str, value: Any) -> str:
    """What to write to set `key`, as in `--gap -200` or `gaps=['-200']`."""
    match _INTERFACE.get():
        case "command":
            return _as_flag(key, value)
        case "config":
            return f"{key} = {_as_toml(value)}"
    return f"{key}={value!r}"


def column_setting(name: str, kind: str) -> str:
    """What to write to set a column's kind."""
    return setting("columns", {name: kind})


def missing_setting(text: str) -> str:
    """What to write to make a cell's text mean a missing value."""
    return setting("gaps", [text[:60]])


def _as_flag(key: str, value: Any) -> str:
    match key:
        case "header":
            return "--header" if value else "--no-header"
        case "gaps":
            return f"--gap {shlex.quote(value[0])}"
        case "columns":
            [(name, kind)] = value.items()
            return f"--column {shlex.quote(f'{name}={kind}')}"
    return f"--{key.replace('_', '-')} {shlex.quote(str(value))}"


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        [(name, kind)] = value.items()
        return f"{{ {_as_toml(name)} = {_as_toml(kind)} }}"
    return json.dumps(value, ensure_ascii=False)
