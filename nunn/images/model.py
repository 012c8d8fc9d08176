"""A network that classifies images of one shape."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import PositiveInt

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.examples.arrays import LazyRows
from nunn.examples.labels import class_numbers
from nunn.images.pixels import Pixels
from nunn.models.definition import Definition
from nunn.models.fixed import Fixed
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Model
from nunn.models.outcome import Outcome
from nunn.models.snapshot import Document, Snapshot
from nunn.plugins.selection import BackendChoice
from nunn.settings import Settings


class _Shape(Settings):
    image_shape: tuple[PositiveInt, ...]


class ImageModel(MlpMatrixNN):
    """Beside rows of pixels from 0 to 1, it takes one image or a stack, of such pixels or bytes."""

    image_shape = Fixed[tuple[int, ...]]("_image_shape")

    def __init__(self, topology: Iterable[Any], *, image_shape: Any, **settings: Any) -> None:
        super().__init__(topology, **settings)
        self._image_shape = _Shape(image_shape=image_shape).image_shape
        if math.prod(self._image_shape) != self.inputs:
            raise ConfigError(f"images of shape {image_shape} do not give {self.inputs} inputs")

    def read_inputs(self, x: object) -> tuple[Array | LazyRows, bool]:
        if not isinstance(x, np.ndarray):
            return super().read_inputs(x)
        is_one = x.shape in (self._image_shape, (self.inputs,))
        is_shaped = len(self._image_shape) > 1 and self._image_shape in (x.shape, x.shape[1:])
        rows, _ = super().read_inputs(x.reshape(-1, self.inputs) if is_shaped else x)
        # A flat row of 0 and 1 may be a drawing in black and white that is scaled already.
        if x.dtype == np.uint8 and (is_shaped or x.max() > 1):
            rows = Pixels(rows[:], self.dtype).ready()
        return rows, is_one

    def _options(self) -> Document:
        return super()._options() | {"image_shape": list(self._image_shape)}

    @classmethod
    def _build(cls, definition: Definition, options: Document, backend: BackendChoice) -> Self:
        own: Document = {key: options.get(key) for key in ("gradient", "image_shape")}
        return cls(**definition.arguments(), backend=backend, **own)


def from_noted_shape(snapshot: Snapshot) -> Snapshot:
    """In file format 1, a model of images was a plain network with its shape in a note."""
    shape = snapshot.notes.get("image_shape")
    is_shape = isinstance(shape, list) and all(type(size) is int and size > 0 for size in shape)
    if snapshot.kind != "MlpMatrixNN" or not shape or not is_shape:
        return snapshot
    if math.prod(shape) != snapshot.definition.inputs:
        return snapshot
    return replace(snapshot, kind="ImageModel", options=snapshot.options | {"image_shape": shape})


def image_outcome(model: Model, pixels: Array, labels: Array | None = None) -> Outcome:
    """Classify images of bytes. A plain network takes any with the right number of pixels."""
    shape = pixels.shape[1:]
    trained_on = model.image_shape if isinstance(model, ImageModel) else ()
    is_reshaped = len(trained_on) == len(shape) and trained_on != shape
    if pixels[0].size != model.inputs or is_reshaped:
        raise DataError(
            f"the images have the shape {list(shape)}, but the model takes "
            f"{list(trained_on) or model.inputs}: use images like those that it was trained on"
        )
    outputs = model.predict(Pixels(pixels, model.dtype))
    actual = None
    if labels is not None:
        actual = class_numbers(labels, model.classes, max(2, model.sizes[-1]))
    return replace(Outcome.of_classifier(model.classes, outputs, actual), images=pixels)
