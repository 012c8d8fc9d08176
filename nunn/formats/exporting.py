"""Models in other programs' formats."""

from pathlib import Path

from nunn.errors import ConfigError
from nunn.extras import needs_extra
from nunn.files import StrPath, replacing
from nunn.formats.c_header import c_header
from nunn.formats.cpp_writer import cpp_json
from nunn.models.model import Model
from nunn.tables.model import TableModel


def export(model: Model | TableModel, path: StrPath) -> None:
    """Write ONNX (.onnx), a C99 header (.h) or C++ nuNN's MlpNN JSON (.json), by extension."""
    if not isinstance(model, Model | TableModel):
        raise ConfigError(f"export takes a model, not {model!r:.60}: open a file with nunn.load")
    match Path(path).suffix.lower():
        case ".onnx":
            with needs_extra("onnx"):
                from nunn.formats.onnx_graph import onnx_bytes
            content = onnx_bytes(model)
        case ".h":
            content = c_header(model, Path(path).stem).encode()
        case ".json":
            content = cpp_json(model)
        case _:
            raise ConfigError(f"cannot export to {path}: end the name with .onnx, .h or .json")
    with replacing(path) as stream:
        stream.write(content)
