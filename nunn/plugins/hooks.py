"""The hooks that a module in the `nunn` entry-point group may implement."""

from collections.abc import Iterable

import pluggy

from nunn.backend import BackendEntry
from nunn.formulas import Activation, Initializer, Loss, Optimizer, Schedule
from nunn.formulas.kinds import Named
from nunn.network.stage import Stage

hookimpl = pluggy.HookimplMarker("nunn")
_hookspec = pluggy.HookspecMarker("nunn")


@_hookspec
def nunn_backends() -> Iterable[BackendEntry]:  # type: ignore[empty-body]
    """The plugin's backends."""


@_hookspec
def nunn_activations() -> Iterable[type[Activation]]:  # type: ignore[empty-body]
    """The plugin's activation classes."""


@_hookspec
def nunn_losses() -> Iterable[type[Loss]]:  # type: ignore[empty-body]
    """The plugin's loss classes."""


@_hookspec
def nunn_optimizers() -> Iterable[type[Optimizer]]:  # type: ignore[empty-body]
    """The plugin's optimizer classes."""


@_hookspec
def nunn_stages() -> Iterable[type[Stage]]:  # type: ignore[empty-body]
    """The plugin's stage classes."""


@_hookspec
def nunn_schedules() -> Iterable[type[Schedule]]:  # type: ignore[empty-body]
    """The plugin's schedule classes."""


@_hookspec
def nunn_initializers() -> Iterable[type[Initializer]]:  # type: ignore[empty-body]
    """The plugin's initializer classes."""


@_hookspec
def nunn_candidates() -> Iterable[type[Named]]:  # type: ignore[empty-body]
    """The plugin's subclasses of `Candidate`."""


@_hookspec
def nunn_column_types() -> Iterable[type[Named]]:  # type: ignore[empty-body]
    """The plugin's subclasses of `ColumnType`."""
