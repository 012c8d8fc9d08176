"""A snapshot as part of a model file. Arrays are base64, so that every bit survives."""

import base64
import math
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.errors import ModelFileError
from nunn.models.definition import Definition, Scalings
from nunn.models.layers import describe, describe_item
from nunn.models.model_file import checked_notes
from nunn.models.saved_plugins import Owners, owners_of, saved_item, saved_loss, saved_optimizer
from nunn.models.snapshot import Document, Snapshot
from nunn.network.chain import ParameterPlace
from nunn.network.row_loss import prediction_stages
from nunn.network.stage import Stage
from nunn.settings import Settings
from nunn.training.averaging import parameter_rows

BYTES_PER_LAYER, BYTES_PER_NUMBER = 1000, 32  # of JSON, beside the arrays

Texts = list[str]  # of one array: the parameter, then each of the optimizer's moments, if any


class SavedLayer(Settings):
    """A layer, with its W and b."""

    size: int
    activation: Document
    dropout: float = 0.0
    weights: Texts
    biases: Texts

    def arrays(self) -> list[Texts]:
        return [self.weights, self.biases]


class SavedStage(Settings):
    """Any other stage of a topology, with each of its parameters."""

    stage: Document
    parameters: list[Texts]

    def arrays(self) -> list[Texts]:
        return self.parameters


class SavedNetwork(Settings):
    """What every kind of network saves. A key at its default is left out of the file."""

    dtype: str
    inputs: int
    loss: Document
    optimizer: Document
    plugins: Owners
    seed: int
    epochs: int = Field(ge=0, lt=2**53)
    steps: int = Field(ge=0, lt=2**53)
    classes: list[Any] | None
    notes: Document
    options: Document
    clip_norm: float | None = None
    standardize: bool = False
    scalings: Scalings | None = None
    multilabel: bool | None = None
    signed: bool = False
    average: float | None = None
    predicts_with_loss: bool = False
    layers: list[Document]


def _text_length(count: int, dtype: str) -> int:
    """How many characters this many numbers take in a file."""
    return 4 * math.ceil(count * np.dtype(dtype).itemsize / 3)


def file_bytes(definition: Definition) -> int:
    """About how much of a file a network takes, and rather more than less."""
    slots, count = definition.state_shape
    json_bytes = BYTES_PER_LAYER * len(definition.plugins())
    if definition.standardize:
        json_bytes += 2 * BYTES_PER_NUMBER * (definition.inputs + definition.sizes[-1])
    return slots * _text_length(count, definition.dtype) + json_bytes


def to_document(snapshot: Snapshot, *, optimizer_state: bool = True) -> Document:
    """Everything but the file's header. Without its state, the optimizer will start afresh."""
    definition = snapshot.definition
    if not optimizer_state:
        snapshot = snapshot.with_optimizer(definition.optimizer)
    document = {
        "dtype": definition.dtype,
        "inputs": definition.inputs,
        "loss": describe(definition.loss),
        "optimizer": describe(definition.optimizer),
        "plugins": owners_of(definition.plugins()),
        "seed": definition.seed,
        "epochs": snapshot.epochs,
        "steps": snapshot.steps,
        "classes": definition.classes and list(definition.classes),
        "notes": checked_notes(snapshot.notes),
        "options": snapshot.options,
    }
    optional = {
        "clip_norm": definition.clip_norm,
        "standardize": definition.standardize,
        "signed": definition.signed,
        "average": definition.average,
        "predicts_with_loss": bool(prediction_stages(definition.loss)),
        "scalings": definition.scalings and definition.scalings.model_dump(mode="json"),
    }
    document |= {key: value for key, value in optional.items() if value}
    if definition.multilabel is not None:
        document["multilabel"] = definition.multilabel
    return document | {"layers": list(_saved_topology(snapshot))}


def from_document(document: Document, kind: str = "") -> Snapshot:
    """Check everything, and allocate no more than the file holds."""
    saved = SavedNetwork(**document)
    entries = [
        SavedStage(**each) if "stage" in each else SavedLayer(**each) for each in saved.layers
    ]
    plugins = saved.plugins
    items = [entry.model_dump(exclude={"weights", "biases", "parameters"}) for entry in entries]
    slots = max((len(texts) for entry in entries for texts in entry.arrays()), default=1)
    definition = Definition.read(
        [saved.inputs, *(saved_item(item, plugins) for item in items)],
        loss=saved_loss(saved.loss, plugins, is_required=saved.predicts_with_loss),
        optimizer=saved_optimizer(saved.optimizer, plugins, slots - 1 - bool(saved.average)),
        dtype=saved.dtype,
        seed=saved.seed,
        classes=saved.classes,
        standardize=saved.standardize,
        clip_norm=saved.clip_norm,
        multilabel=saved.multilabel,
        average=saved.average,
    ).changed(scalings=saved.scalings, signed=saved.signed)
    state = _state(definition, [entry.arrays() for entry in entries], saved.steps)
    return Snapshot(definition, state, saved.epochs, saved.steps, saved.notes, kind, saved.options)


def _saved_topology(snapshot: Snapshot) -> Iterator[Document]:
    definition = snapshot.definition
    # An optimizer that is yet to start has only zeros, and they would be most of the file.
    has_moments = (
        snapshot.steps or (snapshot.state != definition.first_state(snapshot.state[0])).any()
    )
    rows = snapshot.state if has_moments else snapshot.state[:1]
    for item, places in zip(definition.topology, definition.places_by_item(), strict=True):
        arrays = [[_encode(place.view(row)) for row in rows] for place in places]
        if isinstance(item, Stage):
            yield describe_item(item) | {"parameters": arrays}
        else:
            yield describe_item(item) | {"weights": arrays[0], "biases": arrays[1]}


def _state(definition: Definition, arrays_by_item: list[list[Texts]], steps: int) -> Array:
    slots, _ = definition.state_shape
    found: list[tuple[ParameterPlace, Texts]] = []
    by_item = zip(definition.places_by_item(), arrays_by_item, strict=True)
    for number, (places, arrays) in enumerate(by_item, 1):
        if len(arrays) != len(places):
            raise ModelFileError(f"layer {number} does not hold {len(places)} arrays")
        for place, texts in zip(places, arrays, strict=True):
            count = math.prod(place.parameter.shape)
            if {len(text) for text in texts} != {_text_length(count, definition.dtype)}:
                raise ModelFileError(f"layer {number} does not hold {count:,} numbers")
            omits_moments = len(texts) == 1 and steps == 0
            if len(texts) != slots and not omits_moments:
                raise ModelFileError("its moments do not match its optimizer")
            found.append((place, texts))
    state = np.zeros(definition.state_shape, definition.dtype)
    for place, texts in found:
        rows = parameter_rows(definition.average) if len(texts) == 1 else range(slots)
        for text, row in zip(cycle(texts), rows):
            _decode(text, place.view(state[row]))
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
