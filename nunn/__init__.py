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
    NunnWarning,
    PluginError,
)
from nunn.formats.exporting import export
from nunn.formats.loading import load
from nunn.formulas import Activation, Initializer, Loss, Optimizer, RowLoss, Schedule
from nunn.formulas.muon import Muon
from nunn.formulas.optimizers import Adam, AdamW, Sgd
from nunn.images.augment import Augmented
from nunn.images.model import ImageModel
from nunn.models.layers import Layer
from nunn.models.matrix import MlpMatrixNN
from nunn.pages.live import LiveView
from nunn.plugins.hooks import hookimpl
from nunn.plugins.registry import register
from nunn.plugins.selection import get_backend
from nunn.reports.diagnosis import diagnose
from nunn.reports.gradient_check import check_gradients
from nunn.stages import Stage
from nunn.stages.normalization import LayerNorm, RmsNorm
from nunn.stages.residual import Residual
from nunn.tables.candidate import Candidate
from nunn.tables.columns.column_type import ColumnType
from nunn.tables.fit import fit_table
from nunn.tables.io.files import read_table
from nunn.tables.model import TableModel
from nunn.teaching.mlp import MlpNN
from nunn.teaching.perceptron import Perceptron, StepFunction
from nunn.training.history import History

__version__ = "0.3.0"

__all__ = [
    "Activation",
    "Adam",
    "AdamW",
    "Augmented",
    "BackendEntry",
    "BackendError",
    "Candidate",
    "ColumnType",
    "ComputeBackend",
    "ConfigError",
    "DataError",
    "DivergenceError",
    "FileError",
    "FormulaError",
    "History",
    "ImageModel",
    "Initializer",
    "Layer",
    "LayerNorm",
    "LiveView",
    "Loss",
    "MissingExtraError",
    "MlpMatrixNN",
    "MlpNN",
    "ModelFileError",
    "Muon",
    "NunnError",
    "NunnWarning",
    "Optimizer",
    "Perceptron",
    "PluginError",
    "Residual",
    "RmsNorm",
    "RowLoss",
    "Schedule",
    "Sgd",
    "Stage",
    "StepFunction",
    "TableModel",
    "check_gradients",
    "diagnose",
    "export",
    "fit_table",
    "get_backend",
    "hookimpl",
    "load",
    "read_table",
    "register",
]
