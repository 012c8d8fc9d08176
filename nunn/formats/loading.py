"""Opening a model file of any kind."""

import os
from typing import Any

from nunn.errors import ConfigError, DataError, ModelFileError
from nunn.formats import cpp_reader
from nunn.models import model_file
from nunn.models.matrix import MlpMatrixNN
from nunn.plugins.selection import BackendChoice, named_backend
from nunn.tables.migration import from_format_1
from nunn.tables.model import TableModel
from nunn.teaching.mlp import MlpNN
from nunn.teaching.perceptron import Perceptron

_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (MlpMatrixNN, MlpNN, Perceptron, TableModel)
}


def _read(place: model_file.Place, backend: BackendChoice) -> Any:
    content = model_file.read_content(place)
    parse = cpp_reader.parse_net_text if cpp_reader.is_net_text(content) else model_file.parse_json
    document = parse(content)
    del content  # it can be large
    if cpp_reader.is_cpp_json(document):
        return cpp_reader.read_cpp_model(document, backend)
    kind, version, body = model_file.split_header(document)
    if str(kind) not in _KINDS:
        raise ModelFileError(f"it holds an unknown kind of model, {kind!r:.40}")
    if kind == "TableModel" and version == 1:
        body = from_format_1(body)
    return _KINDS[str(kind)]._from_document(body, backend)


def load(place: model_file.Place, backend: BackendChoice = None) -> Any:
    """Read a model of nunn or of C++ nuNN from a path or a stream. No code in the file runs."""
    backend = named_backend(backend) or "auto"  # first, so that the file is not blamed for it
    name = os.fspath(place) if isinstance(place, str | os.PathLike) else "the stream"
    try:
        return _read(place, backend)
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {name}: {error}") from None
    except (ConfigError, DataError) as error:
        raise ModelFileError(f"cannot load {name}: it is damaged ({error})") from None
