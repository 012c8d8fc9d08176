"""Activations, losses and optimizers, each written once as a function of scalars."""

from nunn.formulas.activations import ACTIVATIONS
from nunn.formulas.expression import (
    Value,
    absolute,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    sigmoid,
    sign,
    softplus,
    sqrt,
    tanh,
    where,
)
from nunn.formulas.formula import Formula, trace
from nunn.formulas.kinds import Activation, Loss, Optimizer, Step
from nunn.formulas.losses import LOSSES
from nunn.formulas.operations import OPERATIONS
from nunn.formulas.optimizers import OPTIMIZERS
from nunn.formulas.render import render

__all__ = [
    "ACTIVATIONS",
    "LOSSES",
    "OPERATIONS",
    "OPTIMIZERS",
    "Activation",
    "Formula",
    "Loss",
    "Optimizer",
    "Step",
    "Value",
    "absolute",
    "exp",
    "expm1",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "render",
    "sigmoid",
    "sign",
    "softplus",
    "sqrt",
    "tanh",
    "trace",
    "where",
]
