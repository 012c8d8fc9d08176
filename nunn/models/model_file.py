"""The model file: one JSON document, with arrays as base64 so that every bit survives."""

import base64
import io
import json
import os
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from pydantic import Field

from nunn.backend import Array, Plan
from nunn.errors import FileError, ModelFileError
from nunn.files import StrPath, reading, replacing
from nunn.formulas.kinds import Named
from nunn.limits import MAX_MODEL_FILE_BYTES
from nunn.models.layers import Layer
from nunn.plugins.registry import CORE, SCRIPT, registry
from nunn.settings import Settings

FORMAT, VERSION = "nunn", 2

Place = StrPath | IO[str] | IO[bytes]
Document = dict[str, Any]


class SavedLayer(Settings):
    """One layer's numbers: the parameters, then each of the optimizer's moments."""

    size: int
    activation: Document
    weights: list[str]
    biases: list[str]


class SavedNetwork(Settings):
    """What every kind of network saves."""

    dtype: str
    inputs: int
    layers: list[SavedLayer]
    loss: Document
    optimizer: Document
    plugins: dict[str, dict[str, str]]  # the owner of each formula that is not nunn's, by kind
    seed: int
    epochs: int = Field(ge=0, lt=2**53)
    steps: int = Field(ge=0, lt=2**53)
    classes: list[Any] | None
    notes: Document
    options: Document  # what only this kind of network has

    def require_plugins(self) -> None:
        """Fail, naming the plugin, if one of the formulas is not registered."""
        for kind, owners in self.plugins.items():
            for name, owner in owners.items():
                if name not in registry().claims.get(kind, {}):
                    remedy = f"install the plugin {owner}"
                    if owner == SCRIPT:
                        remedy = "it came from a script, so pass its class to nunn.register first"
                    raise ModelFileError(f"it needs the {kind} '{name}': {remedy}")

    def require_sizes(self, dtype: str) -> None:
        """Fail before anything is allocated if the layers claim more than the file holds."""
        inputs = self.inputs
        for number, layer in enumerate(self.layers, 1):
            for texts, count in [(layer.weights, inputs * layer.size), (layer.biases, layer.size)]:
                length = -(-count * np.dtype(dtype).itemsize // 3) * 4
                if not texts or any(len(text) != length for text in texts):
                    raise ModelFileError(f"layer {number} does not hold {count:,} numbers")
            inputs = layer.size

    def state(self, plan: Plan) -> Array:
        """The parameters and moments."""
        state = np.empty(plan.state_shape, plan.dtype)
        if any({len(layer.weights), len(layer.biases)} != {len(state)} for layer in self.layers):
            raise ModelFileError("its moments do not match its optimizer")
        for slot, row in enumerate(state):
            for layer, (weights, biases) in zip(self.layers, plan.split(row), strict=True):
                _decode(layer.weights[slot], weights)
                _decode(layer.biases[slot], biases)
        if not np.isfinite(state).all():
            raise ModelFileError("its weights are not all finite")
        return state


def _encode(array: Array) -> str:
    """Little-endian, row-major bytes in base64."""
    return base64.b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()


def _decode(text: str, into: Array) -> None:
    try:
        data = base64.b64decode(text, validate=True)
        into[...] = np.frombuffer(data, into.dtype.newbyteorder("<")).reshape(into.shape)
    except ValueError as error:
        raise ModelFileError(f"its weights are damaged ({error})") from None


def saved_layers(layers: Sequence[Layer], plan: Plan, state: Array) -> list[Document]:
    """Each layer, with its share of every row of the state."""
    by_layer = zip(*map(plan.split, state), strict=True)
    return [
        {
            "size": layer.size,
            "activation": describe(layer.activation),
            "weights": [_encode(weights) for weights, _ in slots],
            "biases": [_encode(biases) for _, biases in slots],
        }
        for layer, slots in zip(layers, by_layer, strict=True)
    ]


def describe(formula: Named) -> Document:
    """A formula's name and settings."""
    return {"name": formula.name, **formula.model_dump(mode="json")}


def checked_notes(notes: object) -> Document:
    """Notes that will load again."""
    if not isinstance(notes, dict):
        raise ModelFileError(f"a model's notes must be a dict, not {notes!r:.60}")
    return notes


def plugin_owners(formulas: list[Named]) -> dict[str, dict[str, str]]:
    """Who provides each formula that nunn does not."""
    owners: dict[str, dict[str, str]] = {}
    for formula in formulas:
        if (owner := registry().find(formula.kind, formula.name).owner) != CORE:
            owners.setdefault(formula.kind, {})[formula.name] = owner
    return owners


def write_json(document: Document, place: Place) -> None:
    """Write to a path, atomically, or to an open text or binary stream."""
    try:
        text = json.dumps(document, indent=1, allow_nan=False) + "\n"
    except (TypeError, ValueError) as error:
        raise ModelFileError(f"the model's notes cannot be saved as JSON: {error}") from None
    if len(text) > MAX_MODEL_FILE_BYTES:
        raise ModelFileError(f"a file of over {MAX_MODEL_FILE_BYTES:,} bytes could not be loaded")
    if isinstance(place, str | os.PathLike):
        with replacing(place) as stream:
            stream.write(text.encode())
        return
    try:
        is_text = isinstance(place, io.TextIOBase) or hasattr(place, "encoding")
        place.write(text if is_text else text.encode())  # type: ignore[arg-type]
    except (OSError, ValueError, AttributeError) as error:
        raise FileError(f"cannot write to {place!r}: {error}. Give a path or a stream") from None


def write_model(kind: str, body: Document, place: Place) -> None:
    """Write a model file."""
    write_json({"format": FORMAT, "version": VERSION, "model": kind, **body}, place)


def read_content(place: Place) -> str | bytes:
    """All of a model file or stream."""
    if isinstance(place, str | os.PathLike):
        with reading(place) as stream:
            if os.fstat(stream.fileno()).st_size > MAX_MODEL_FILE_BYTES:
                raise ModelFileError(f"it is over the limit of {MAX_MODEL_FILE_BYTES:,} bytes")
            return stream.read()
    try:
        return place.read()
    except (OSError, ValueError, AttributeError) as error:
        raise FileError(f"cannot read from {place!r}: {error}. Give a path or a stream") from None


def parse_json(content: str | bytes) -> Document:
    """The JSON object in a file."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"it is cut short or is not JSON ({error}). Give a whole file that nunn saved"
        ) from None
    if not isinstance(document, dict):
        raise ModelFileError("it is JSON, but not a model. Give a file that nunn saved")
    return document


def split_header(document: Document) -> tuple[object, int, Document]:
    """The kind of model in a file, its format version, and the rest of the file."""
    body = dict(document)
    if body.pop("format", None) != FORMAT:
        raise ModelFileError("it is JSON, but not a model. Give a file that nunn saved")
    version = body.pop("version", None)
    if not isinstance(version, int) or version < 1:
        raise ModelFileError(f"its format version, {version!r:.40}, is not valid")
    if version > VERSION:
        raise ModelFileError(
            f"its format version is {version}, newer than this nunn reads ({VERSION}): upgrade nunn"
        )
    return body.pop("model", None), version, body
