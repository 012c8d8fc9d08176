"""Writing a model in another program's format."""

from pathlib import Path

from nunn.errors import ConfigError
from nunn.extras import needs_extra
from nunn.files import StrPath, as_path, replacing
from nunn.formats import c_header, cpp_writer
from nunn.models.model import Model
from nunn.models.snapshot import Snapshot
from nunn.settings import checks_keywords
from nunn.tables.model import TableModel


def _of_network(snapshot: Snapshot, path: Path) -> bytes:
    match path.suffix.lower():
        case ".onnx":
            with needs_extra("onnx"):
                from nunn.formats.onnx_graph import network_graph
            return network_graph(snapshot)
        case ".h":
            return c_header.network_header(snapshot, path.stem).encode()
        case _:
            return cpp_writer.cpp_json(snapshot)


def _of_table(model: TableModel, path: Path) -> bytes:
    model.warn_if_unfinished()
    blends = [blend.exported() for blend in model.blends]
    match path.suffix.lower():
        case ".onnx":
            with needs_extra("onnx"):
                from nunn.formats.onnx_graph import table_graph
            return table_graph(model.schema, blends)
        case ".h":
            dtype = model.networks[0][0].dtype
            return c_header.table_header(model.schema, blends, dtype, path.stem).encode()
        case _:
            raise cpp_writer.cannot_hold("a table's preprocessing: export to .onnx or .h instead")


@checks_keywords
def export(model: Model | TableModel, path: StrPath) -> None:
    """Write ONNX (.onnx), a C99 header (.h) or C++ nuNN's MlpNN JSON (.json), by extension."""
    if not isinstance(model, Model | TableModel):
        raise ConfigError(f"export takes a model, not {model!r:.60}: open a file with nunn.load")
    file = as_path(path)
    if file.suffix.lower() not in (".onnx", ".h", ".json"):
        raise ConfigError(f"cannot export to {path}: end the name with .onnx, .h or .json")
    if isinstance(model, Model):
        content = _of_network(model.snapshot(), file)
    else:
        content = _of_table(model, file)
    with replacing(path) as stream:
        stream.write(content)
