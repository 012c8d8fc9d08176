"""Opening a model file of any kind."""

import os
from typing import Any

from nunn.errors import ConfigError, DataError, ModelFileError
from nunn.models import model_file
from nunn.models.matrix import MlpMatrixNN
from nunn.plugins.selection import BackendChoice, named_backend


def load(place: model_file.Place, backend: BackendChoice = None) -> Any:
    """Read a model from a path or an open stream. Loading runs no code from the file."""
    backend = (
        named_backend(backend) or "auto"
    )  # first, so that a wrong one is not blamed on the file
    name = os.fspath(place) if isinstance(place, str | os.PathLike) else "the stream"
    try:
        kind, body = model_file.split_header(model_file.parse_json(model_file.read_content(place)))
        if kind != "MlpMatrixNN":
            raise ModelFileError(f"it holds an unknown kind of model, {kind!r:.40}")
        return MlpMatrixNN._from_document(body, backend)
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {name}: {error}") from None
    except (ConfigError, DataError) as error:
        raise ModelFileError(f"cannot load {name}: it is damaged ({error})") from None
