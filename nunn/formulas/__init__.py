"""Activations, losses and optimizers, each written once as a function of scalars."""

from nunn.formulas.activations import ACTIVATIONS
from nunn.formulas.concatenation import concatenate
from nunn.formulas.expression import (
    Value,
    absolute,
    cos,
    erf,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    sigmoid,
    sign,
    sin,
    softplus,
    sqrt,
    tanh,
    where,
)
from nunn.formulas.formula import Formula, trace
from nunn.formulas.kinds import Activation, Initializer, Loss, Optimizer, RowLoss, Schedule, Step
from nunn.formulas.losses import LOSSES
from nunn.formulas.matrices import Matrix
from nunn.formulas.operations import OPERATIONS, OPTIONAL_OPERATIONS
from nunn.formulas.optimizers import OPTIMIZERS
from nunn.formulas.render import render

__all__ = [
    "ACTIVATIONS",
    "LOSSES",
    "OPERATIONS",
    "OPTIMIZERS",
    "OPTIONAL_OPERATIONS",
    "Activation",
    "Formula",
    "Initializer",
    "Loss",
    "Matrix",
    "Optimizer",
    "RowLoss",
    "Schedule",
    "Step",
    "Value",
    "absolute",
    "concatenate",
    "cos",
    "erf",
    "exp",
    "expm1",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "render",
    "sigmoid",
    "sign",
    "sin",
    "softplus",
    "sqrt",
    "tanh",
    "trace",
    "where",
]
