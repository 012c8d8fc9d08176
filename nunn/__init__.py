"""Feedforward neural networks on pluggable compute backends."""

from nunn.backend import BackendEntry, ComputeBackend
from nunn.errors import (
    BackendError,
    ConfigError,
    DataError,
    DivergenceError,
    FileError,
    FormulaError,
    MissingExtraError,
    ModelFileError,
    NunnError,
    PluginError,
)
from nunn.formulas import Activation, Loss, Optimizer
from nunn.formulas.optimizers import Adam, AdamW, Sgd
from nunn.loading import load
from nunn.models.history import History
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.plugins.hooks import hookimpl
from nunn.plugins.registry import register
from nunn.plugins.selection import get_backend

__version__ = "0.1.0"

__all__ = [
    "Activation",
    "Adam",
    "AdamW",
    "BackendEntry",
    "BackendError",
    "ComputeBackend",
    "ConfigError",
    "DataError",
    "DivergenceError",
    "FileError",
    "FormulaError",
    "History",
    "Layer",
    "Loss",
    "MissingExtraError",
    "MlpMatrixNN",
    "ModelFileError",
    "NunnError",
    "Optimizer",
    "PluginError",
    "Sgd",
    "get_backend",
    "hookimpl",
    "load",
    "register",
]
