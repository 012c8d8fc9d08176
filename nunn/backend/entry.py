"""What nunn knows of a backend before it imports the backend's code."""

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, ClassVar

from nunn.backend.interface import ComputeBackend
from nunn.errors import BackendError, ConfigError, NunnError

OWNS_STDOUT = ContextVar("owns_stdout", default=False)
"""Set by the command line. Inside another program, nunn leaves the streams alone."""


def printing_to_stderr() -> AbstractContextManager[object]:
    """For importing a plugin: what it prints must not end up among a command's results."""
    return redirect_stdout(sys.stderr) if OWNS_STDOUT.get() else nullcontext()


@dataclass(frozen=True, kw_only=True)
class Auto:
    """When `backend="auto"` may choose a backend."""

    priority: int  # the highest that works is taken
    min_parameters: int = 0  # for a smaller network the backend is not even probed
    probe: Callable[[], str | None] = lambda: None  # a further reason to move on
    options: Mapping[str, Any] = field(default_factory=dict)
    self_test: bool = True  # trust it only after a small training step gave the right numbers


@dataclass(frozen=True, kw_only=True)
class BackendEntry:
    """A name, a light probe and a lazy factory."""

    kind: ClassVar[str] = "backend"

    name: str
    interface_version: int
    factory: str | Callable[[], type[ComputeBackend[Any]]]  # "module:Class", or returns the class
    probe: Callable[[], str | None] = lambda: None  # why it cannot run here, and the remedy
    auto: Auto | None = None  # without it, the backend runs only when asked for by name

    def create(self, options: Mapping[str, Any]) -> ComputeBackend[Any]:
        """Import the backend and start it."""
        try:
            with printing_to_stderr():
                if reason := self.probe():
                    raise BackendError(reason)
                kind = (
                    resolve_name(self.factory) if isinstance(self.factory, str) else self.factory()
                )
            backend: ComputeBackend[Any] = kind(kind.Options(**options))
        except ConfigError as error:
            raise ConfigError(f"backend '{self.name}': {error}") from None
        except Exception as error:  # a stranger's code: whatever it raises, nunn goes on
            cause = str(error) if isinstance(error, NunnError) else repr(error)
            raise BackendError(f"backend '{self.name}' is not available: {cause}") from error
        backend.name = self.name
        return backend
