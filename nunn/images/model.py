"""A network that classifies images of one shape."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from pydantic import PositiveInt

from nunn.backend import Array
from nunn.data.arrays import LazyRows, as_array, is_sparse, to_host
from nunn.data.labels import class_numbers
from nunn.errors import ConfigError, DataError
from nunn.images.pixels import Pixels, WholeNumbers
from nunn.models.definition import Definition
from nunn.models.fixed import Fixed
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Model
from nunn.models.outcome import Outcome
from nunn.models.snapshot import Document
from nunn.plugins.selection import BackendChoice
from nunn.settings import Settings, keywords_of, passes_keywords


class _Shape(Settings):
    image_shape: tuple[PositiveInt, ...]


class ImageModel(MlpMatrixNN):
    """It takes flat rows, one image or a stack: of pixels from 0 to 1, or of whole bytes."""

    image_shape = Fixed[tuple[int, ...]]("_image_shape")

    @passes_keywords(keywords_of(MlpMatrixNN.__init__))
    def __init__(
        self, topology: Iterable[Any], *, image_shape: Any = None, **settings: Any
    ) -> None:
        super().__init__(topology, **settings)
        self._image_shape = _Shape(image_shape=image_shape).image_shape
        if math.prod(self._image_shape) != self.inputs:
            raise ConfigError(f"images of shape {image_shape} do not give {self.inputs} inputs")

    def read_inputs(self, x: object) -> tuple[Array | LazyRows, bool]:
        if isinstance(x, LazyRows) or is_sparse(x):
            return super().read_inputs(x)
        given = as_array(x, "x", self._adopt)
        is_one_image = given.shape == self._image_shape
        if is_one_image or given.shape[1:] == self._image_shape:
            given = given.reshape(-1, self.inputs)
        rows, is_row = super().read_inputs(given)
        if given.dtype.kind in "iu":
            rows = WholeNumbers(to_host(rows))
        return rows, is_row or is_one_image

    def _options(self) -> Document:
        return super()._options() | {"image_shape": list(self._image_shape)}

    @classmethod
    def _build(cls, definition: Definition, options: Document, backend: BackendChoice) -> Self:
        own: Document = {key: options.get(key) for key in ("gradient", "image_shape")}
        return cls(**definition.arguments(), backend=backend, **own)


def check_shape(model: Model, pixels: Array) -> None:
    """A plain network takes any images with the right number of pixels."""
    shape = pixels.shape[1:]
    trained_on = model.image_shape if isinstance(model, ImageModel) else ()
    is_reshaped = len(trained_on) == len(shape) and trained_on != shape
    if pixels[0].size != model.inputs or is_reshaped:
        raise DataError(
            f"the images have the shape {list(shape)}, but the model takes "
            f"{list(trained_on) or model.inputs}: use images like those that it was trained on"
        )


def image_outputs(model: Model, pixels: Array) -> Array:
    """For images of bytes."""
    check_shape(model, pixels)
    return model.predict(Pixels(pixels, model.dtype))


def image_outcome(model: Model, pixels: Array, labels: Array | None = None) -> Outcome:
    """Classify images of bytes."""
    return replace(labelled_outcome(model, labels, image_outputs(model, pixels)), images=pixels)


def labelled_outcome(model: Model, labels: Array | None, outputs: Array) -> Outcome:
    """From the outputs for some images."""
    actual = None
    if labels is not None:
        actual = class_numbers(labels, model.classes, max(2, model.sizes[-1]))
    return Outcome.of_classifier(model.classes, outputs, actual)
