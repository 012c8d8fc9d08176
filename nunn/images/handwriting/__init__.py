"""Reads a handwritten digit from a PNG or JPEG.

`digit` leads a picture through the steps: `desk` papers over the desk, `fan` and `lines` find
straight marks, `ruling` erases the printed ones, and `ink` picks out the writing. `tight_crop`
saves the strokes that those steps would take for a line or a desk.
"""

from typing import IO, Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.labels import predicted_numbers
from nunn.errors import DataError
from nunn.extras import needs_extra
from nunn.limits import MAX_IMAGE_PIXELS
from nunn.models.model import Model
from nunn.models.scores import as_probabilities

with needs_extra("images"):
    from PIL import Image, ImageOps

    from nunn.images.handwriting.digit import SIDE, centred_pixels, digit_pixels

__all__ = ["SIDE", "DigitReader", "Reading", "write_png"]

WORKING_SIDE = 400
SURE = 0.85


class Reading(NamedTuple):
    """A blank page has no prediction, no outputs and nothing seen."""

    prediction: Any
    outputs: list[float]
    sure: bool
    seen: Array | None  # the 28×28 bytes that the network was given


def _open(stream: IO[bytes]) -> Image.Image:
    """Upright, as RGBA, and no larger than needed."""
    image: Image.Image = Image.open(stream, formats=["PNG", "JPEG"])
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError
    image.draft(None, (2 * WORKING_SIDE, 2 * WORKING_SIDE))
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16 bits, which convert() would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    # Pillow's own `thumbnail` can round the short side of a thin strip down to nothing.
    scale = min(1, WORKING_SIDE / max(image.size))
    width, height = (max(1, round(scale * side)) for side in image.size)
    return image.convert("RGBA").resize((width, height), Image.Resampling.BOX)


def _grey(stream: IO[bytes]) -> Array:
    try:
        *colours, alpha = np.moveaxis(np.asarray(_open(stream), np.float32) / 255, -1, 0)
    except Image.DecompressionBombError:
        raise DataError(f"it has over {MAX_IMAGE_PIXELS:,} pixels: shrink or crop it") from None
    except (OSError, SyntaxError, ValueError):
        raise DataError("it is not a whole PNG or JPEG: save it as one") from None
    grey = np.average(colours, axis=0, weights=[0.299, 0.587, 0.114])
    clearest = max(colours, key=np.std)
    if clearest.std() > 3 * grey.std():  # red on green can be one shade of grey
        grey = clearest
    solid = alpha > alpha.max() / 2
    if solid.mean() < 0.5 and (not solid.any() or grey[solid].std() < 0.15):
        return np.asarray(alpha)  # one colour drawn on nothing
    return np.asarray(alpha * grey + (1 - alpha) * np.median(grey[solid]))


class DigitReader:
    """Reads images with a model of 28×28 pixels from 0 to 1."""

    def __init__(self, model: Any) -> None:
        if not isinstance(model, Model) or model.inputs != SIDE * SIDE:
            takes = f"{model.inputs} inputs" if isinstance(model, Model) else "a table"
            raise DataError(
                f"the model takes {takes}, not the 784 pixels of a digit: "
                "make one with `nunn train mnist`"
            )
        self.model = model
        self.labels = model.classes or range(max(2, model.sizes[-1]))

    def read(self, stream: IO[bytes]) -> Reading:
        """Read the image in an open binary file."""
        return self._reading(digit_pixels(_grey(stream)))

    def read_drawing(self, stream: IO[bytes]) -> Reading:
        """Read a drawing on a plain background, where every stroke belongs to the digit."""
        grey = _grey(stream)
        return self._reading(centred_pixels(np.abs(grey - np.median(grey))))

    def _reading(self, seen: Array | None) -> Reading:
        if seen is None:
            return Reading(None, [], False, None)
        outputs = self.model.predict(seen.reshape(1, -1) / 255)
        # Sigmoid outputs can all be low, and then the largest share of them means little.
        sure = as_probabilities(outputs).max() >= SURE and (
            outputs.size == 1 or outputs.max() > 0.5
        )
        return Reading(
            self.labels[predicted_numbers(outputs)[0]], outputs[0].tolist(), bool(sure), seen
        )


def write_png(pixels: Array, stream: IO[bytes]) -> None:
    """Save grey bytes."""
    Image.fromarray(pixels).save(stream, "PNG")
