"""The built-in formulas, which come in by an entry point like anyone else's."""

from collections.abc import Iterable

from nunn.formulas import (
    ACTIVATIONS,
    LOSSES,
    OPTIMIZERS,
    Activation,
    Initializer,
    Loss,
    Optimizer,
    Schedule,
)
from nunn.formulas.initializers import INITIALIZERS
from nunn.formulas.muon import Muon
from nunn.formulas.row_losses import Gaussian
from nunn.formulas.schedules import SCHEDULES
from nunn.plugins.hooks import hookimpl


@hookimpl
def nunn_activations() -> Iterable[type[Activation]]:
    return ACTIVATIONS


@hookimpl
def nunn_losses() -> Iterable[type[Loss]]:
    return [*LOSSES, Gaussian]


@hookimpl
def nunn_optimizers() -> Iterable[type[Optimizer]]:
    return [*OPTIMIZERS, Muon]


@hookimpl
def nunn_schedules() -> Iterable[type[Schedule]]:
    return SCHEDULES


@hookimpl
def nunn_initializers() -> Iterable[type[Initializer]]:
    return INITIALIZERS
