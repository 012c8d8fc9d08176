"""Opens the model and the data of `evaluate`, `explain` and `predict`."""

from pathlib import Path

import numpy as np

from nunn.backend import Array
from nunn.cli.config import holds_images
from nunn.cli.terminal import tell
from nunn.errors import DataError
from nunn.formats.loading import load
from nunn.models.model import Model
from nunn.tables.columns.features import Features
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.io.files import FileOptions, has_table_name, read_blocks
from nunn.tables.model import TableModel
from nunn.teaching.neuron_model import NeuronModel


def open_model(model_file: str, backend: str | None) -> Model | TableModel:
    """The model in a file, in the form that predicts fastest."""
    model: Model | TableModel = load(model_file, backend)
    if isinstance(model, TableModel):
        model.warn_if_unfinished()
    # As a matrix network it gives the same numbers, far sooner.
    return model.to_matrix(backend) if isinstance(model, NeuronModel) else model


def is_table(model: Model | TableModel, path: Path) -> bool:
    """Whether a path holds a table, and not IDX files."""
    if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
        raise DataError(f"{path} is a picture: read it with `nunn ocr`")
    if isinstance(model, TableModel):
        return True
    return not holds_images(path) if path.is_dir() else has_table_name(path)


def labelled_rows(model: TableModel, path: Path, options: FileOptions) -> tuple[Features, Array]:
    """All of a table's inputs and targets."""
    reader = SchemaReader(model.schema, labelled=True)
    blocks = map(reader.read, read_blocks(path, options, model.schema.expected()))
    inputs, actual = zip(*blocks, strict=True)
    tell(reader.notices())
    values = np.concatenate([each.values for each in inputs])
    return Features(model.schema.encoder, values), np.concatenate(actual)
