"""Opening a model file of any kind."""

from typing import Any

from nunn.errors import ConfigError, DataError, ModelFileError
from nunn.formats import cpp_reader
from nunn.formats.foreign import foreign_format
from nunn.images.model import ImageModel
from nunn.models import model_file
from nunn.models.matrix import MlpMatrixNN
from nunn.models.migration import migrated
from nunn.models.model import Model
from nunn.models.saved_network import from_document
from nunn.plugins.selection import BackendChoice, named_backend
from nunn.settings import checks_keywords
from nunn.tables.model import TableModel
from nunn.teaching.mlp import MlpNN
from nunn.teaching.perceptron import Perceptron

_NETWORKS: dict[str, type[Model]] = {
    kind.__name__: kind for kind in (MlpMatrixNN, ImageModel, MlpNN, Perceptron)
}


def _read(source: model_file.Source, backend: BackendChoice) -> Model | TableModel:
    content = model_file.read_content(source)
    if foreign := foreign_format(content):
        raise ModelFileError(f"it is {foreign}. Give the JSON file that nunn saved")
    parse = cpp_reader.parse_net_text if cpp_reader.is_net_text(content) else model_file.parse_json
    document = parse(content)
    del content  # it can be large
    if cpp_reader.is_cpp_json(document):
        return cpp_reader.read_cpp_model(document, backend)
    kind, body = migrated(*model_file.split_header(document))
    if kind == "TableModel":
        return TableModel.from_document(body, backend)
    if str(kind) not in _NETWORKS:
        raise ModelFileError(f"it holds an unknown kind of model, {kind!r:.40}")
    return _NETWORKS[str(kind)].from_snapshot(from_document(body, str(kind)), backend)


@checks_keywords
def load(place: model_file.Source, backend: BackendChoice = None) -> Any:
    """Read a model of nunn or of C++ nuNN from a path or a stream. No code in the file runs."""
    backend = named_backend(backend) or "auto"  # first, so that the file is not blamed for it
    name = model_file.name_of(place)
    try:
        return _read(place, backend)
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {name}: {error}") from None
    except (ConfigError, DataError) as error:
        raise ModelFileError(f"cannot load {name}: it is damaged ({error})") from None
