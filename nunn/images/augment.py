"""Images that are shifted, rotated and scaled anew in every epoch."""

from typing import Any

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.errors import DataError
from nunn.settings import Settings

WARPS = 32  # in each epoch. Rows share them, so that one lookup moves many images.


class Distortion(Settings):
    """The most of each: in pixels, in degrees, and as a share of the size."""

    shift: float = Field(default=1.5, ge=0)
    rotation: float = Field(default=12, ge=0, le=180)
    scale: float = Field(default=0.12, ge=0, lt=1)


class Augmented(LazyRows):
    """Pass it to `fit` as x. `images` is [count, height, width]; bytes are scaled to 0 to 1."""

    varies = True

    def __init__(self, images: Any, **distortion: float) -> None:
        images = np.asarray(images)
        if images.ndim != 3 or images.dtype.kind not in "fiub" or images.size == 0:
            raise DataError(
                f"to be augmented, images need the shape (count, height, width), not {images.shape}"
            )
        self.images = images
        self.distortion = Distortion(**distortion)
        self.shape = len(images), images[0].size
        self.begin_epoch(0, 0)

    def begin_epoch(self, seed: int, epoch: int) -> None:
        random = np.random.default_rng([seed, epoch, 1])
        most = self.distortion
        height, width = self.images.shape[1:]
        angle, dy, dx, stretch_y, stretch_x = random.uniform(-1, 1, (5, WARPS, 1))
        turn = np.radians(most.rotation * angle)
        cos, sin = np.cos(turn), np.sin(turn)
        middle = np.array([[height - 1], [width - 1]]) / 2
        y, x = np.indices((height, width)).reshape(2, -1) - middle
        rows = np.rint(
            (cos * y - sin * x) / (1 + most.scale * stretch_y) + most.shift * dy + middle[0]
        )
        columns = np.rint(
            (sin * y + cos * x) / (1 + most.scale * stretch_x) + most.shift * dx + middle[1]
        )
        # Each pixel copies its nearest source. Beyond the edge, the edge repeats.
        self._sources = (rows.clip(0, height - 1) * width + columns.clip(0, width - 1)).astype(
            np.intp
        )
        self._warp_of = random.integers(WARPS, size=len(self), dtype=np.uint8)

    def __getitem__(self, rows: slice | Array) -> Array:
        warps = self._warp_of[rows]
        pixels: Array = self.images[rows].reshape(len(warps), -1).copy()
        for warp, sources in enumerate(self._sources):
            chosen = np.flatnonzero(warps == warp)
            pixels[chosen] = pixels[chosen].take(sources, axis=1, mode="clip")
        return np.divide(pixels, 255, dtype=np.float32) if pixels.dtype == np.uint8 else pixels
