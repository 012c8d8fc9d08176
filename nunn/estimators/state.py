"""A fitted estimator's attributes as plain data: text, numbers, lists, dicts and arrays.

pickle, joblib, skops and MLflow all keep such data. It names none of nunn's classes, and the model
is the text of a model file, so every later release can open it.
"""

import io
from dataclasses import asdict
from typing import Any

import numpy as np

from nunn.backend import SparseMatrix
from nunn.data.arrays import SparseRows
from nunn.estimators.batch import Batch, Targets
from nunn.estimators.stream_weights import StreamWeights
from nunn.formats.loading import load
from nunn.models.custom_classes import custom_classes, register_classes
from nunn.plugins.selection import SideBySide
from nunn.tables.io.table import Table
from nunn.tables.model import TableModel
from nunn.tables.parsing.cells import Cells
from nunn.training.history import History

State = dict[str, Any]


def as_plain(attributes: State) -> State:
    """The state of an estimator that has these attributes."""
    if (model := attributes.get("model_")) is None:
        return attributes
    model.save(file := io.StringIO())
    ensembles = model.networks if isinstance(model, TableModel) else [[model]]
    networks = [net for nets in ensembles for net in nets]
    column_types = [each.type for each in model.columns] if isinstance(model, TableModel) else []
    backend = networks[0].backend_to_pickle()
    return attributes | {
        "model_": {
            "file": file.getvalue(),
            "backend": backend.choice if isinstance(backend, SideBySide) else backend,
            "one_thread": isinstance(backend, SideBySide),
            "classes": custom_classes((net.definition for net in networks), column_types),
        },
        "histories_": list(map(asdict, attributes["histories_"])),
        "_stream_weights": asdict(attributes["_stream_weights"]),
        "_early_batches": list(map(_plain_batch, attributes["_early_batches"])),
    }


def from_plain(state: State) -> State:
    """The attributes of an estimator that has this state."""
    if not isinstance(saved := state.get("model_"), dict):
        return state
    register_classes(saved["classes"])
    backend = SideBySide(saved["backend"]) if saved["one_thread"] else saved["backend"]
    return state | {
        "model_": load(io.StringIO(saved["file"]), backend),
        "histories_": [History(**each) for each in state["histories_"]],
        "_stream_weights": StreamWeights(**state["_stream_weights"]),
        "_early_batches": list(map(_batch, state["_early_batches"])),
    }


def _plain_batch(batch: Batch) -> State:
    x, (y, classes), weights = batch
    inputs: State = {"dense": x}
    if isinstance(x, Table):
        columns = {
            name: [cells.values, cells.places, cells.origin, cells.zone]
            for name, cells in x.columns.items()
        }
        inputs = {"columns": columns, "has_names": x.has_names}
    elif isinstance(x, SparseRows):
        inputs = {"sparse": dict(vars(x.matrix))}
    return inputs | {"y": y, "classes": classes, "weights": weights}


def _batch(state: State) -> Batch:
    x = state.get("dense")
    if "columns" in state:
        columns = {name: Cells(*fields) for name, fields in state["columns"].items()}
        x = Table(columns, np.arange(len(state["y"])), has_names=state["has_names"])
    elif "sparse" in state:
        x = SparseRows(SparseMatrix(**state["sparse"]))
    assert x is not None
    return Batch(x, Targets(state["y"], state["classes"]), state["weights"])
