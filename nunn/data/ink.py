"""From a grey photograph of a digit to 28×28 pixels, as MNIST's were made."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from nunn.backend import Array

SIDE, BOX = 28, 20
LEAST_CONTRAST = 0.06  # of ink against paper, where black on white is 1
THINNEST, STROKE, THICKEST = 0.085, 0.115, 0.2  # as shares of the digit's size


def resized(values: Array, height: int, width: int) -> Array:
    """Averages when it shrinks, and interpolates when it grows."""
    how = Image.Resampling.BOX if height < len(values) else Image.Resampling.BILINEAR
    return np.array(Image.fromarray(values.astype(np.float32)).resize((width, height), how))


def fitted(values: Array, side: int) -> Array:
    """Resized so that its longer side is `side`."""
    height, width = (max(1, round(length * side / max(values.shape))) for length in values.shape)
    return resized(values, height, width)


def _filtered(values: Array, radius: int, combine: Callable[..., Array] = np.max) -> Array:
    """The largest, or another summary, of the square around each pixel."""
    for _ in range(2):
        padded = np.pad(values, [(radius, radius), (0, 0)], mode="edge")
        values = combine(sliding_window_view(padded, 2 * radius + 1, axis=0), axis=-1).T
    return values


def _closed(values: Array, radius: int, **padding: Any) -> Array:
    """Wipes out dark marks that are narrower than the window, and follows uneven light."""
    padded = np.pad(values, 2 * radius, **padding)
    inner = slice(2 * radius, -2 * radius)
    return _filtered(_filtered(padded, radius), radius, np.min)[inner, inner]


def _darkness(grey: Array) -> Array:
    """How far each pixel is from the paper under it, for dark ink or light."""
    small, radius = fitted(grey, 64), 12

    def with_margin(values: Array) -> Array:
        """The paper, if the lightest of it goes on beyond the edges."""
        return np.minimum(
            _closed(values, radius, constant_values=values.max()), _filtered(values, 2 * radius)
        )

    def implausibility(sign: int) -> float:
        """With the wrong guess, the digit stays in the paper, or the corners are ink."""
        paper = with_margin(sign * small)
        roughness = sum(np.abs(np.diff(paper, axis=axis)).sum() for axis in (0, 1))
        ink = paper - sign * small
        return float(roughness / 64 + ink.mean() + ink[[0, 0, -1, -1], [0, -1, 0, -1]].mean())

    sign = min((1, -1), key=implausibility)
    paper, cropped = _closed(sign * small, radius, mode="edge"), with_margin(sign * small)
    ink = paper - sign * small
    # In a tight crop, a stroke along an edge would pass for a shadow.
    reaches = (ink > ink.max() / 2).any(axis=1).mean() > 0.6
    if reaches and (cropped - paper).max() > 0.7 * ink.max() > 2.5 * LEAST_CONTRAST:
        paper = cropped
    return np.asarray(resized(paper, *grey.shape) - sign * grey)


def _blobs(mask: Array) -> list[Array]:
    """The [row, column] pairs of each connected patch."""
    left, blobs = set(map(tuple, np.argwhere(mask).tolist())), []
    while left:
        blob = [left.pop()]
        for row, column in blob:
            near = left & {(row + i, column + j) for i in (-1, 0, 1) for j in (-1, 0, 1)}
            left -= near
            blob += near
        blobs.append(np.array(blob))
    return blobs


def _without_specks(ink: Array) -> Array:
    """The largest patch of ink, with any sizeable strokes near it, cropped."""
    blobs = sorted(
        _blobs(ink > 0.15), key=lambda blob: (-ink[tuple(blob.T)].sum(), *blob.min(axis=0))
    )
    low, high, kept = blobs[0].min(axis=0), blobs[0].max(axis=0), np.zeros(ink.shape, bool)
    for blob in blobs:
        gap = np.maximum(low - blob.max(axis=0), blob.min(axis=0) - high).max()
        if len(blob) >= 0.05 * len(blobs[0]) and gap <= 0.6 * (high - low).max():
            kept[tuple(blob.T)] = True
    rows, columns = (np.flatnonzero(kept.any(axis=axis)) for axis in (1, 0))
    return np.asarray(
        (ink * _filtered(kept, 1))[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    )


def _with_usual_strokes(ink: Array) -> Array:
    """A pen's line would vanish at 20 pixels, and a brush's would fill the loops."""
    large = np.pad(fitted(ink, 100), 1)
    solid = large > 0.4
    outline = (
        sum(np.abs(np.diff(solid.astype(int), axis=axis)).sum() for axis in (0, 1)) * np.pi / 4
    )
    width = 2 * solid.sum() / max(outline, 1) / 100
    if width < THINNEST:
        radius = round(100 * (STROKE - width) / 2)
        return _filtered(np.pad(large[1:-1, 1:-1], radius), radius)
    if THICKEST < width < 0.35 and (radius := round(100 * (width - THICKEST) / 2)):
        return _filtered(large, radius, np.min)[radius:-radius, radius:-radius]
    return ink


def digit_pixels(grey: Array) -> Array | None:
    """Bytes of white ink on black, from values of 0 to 1. None for a blank page."""
    darkness = _darkness(grey)
    darkness -= np.quantile(darkness, 0.3)
    # Smooth only as far as the paper's grain demands, so that a clean hairline survives.
    for radius in range(1 + min(3, max(grey.shape) // 50)):
        smooth = _filtered(darkness, radius, np.mean)
        level = np.quantile(smooth, 0.3)
        grain = 1.3 * (level - np.quantile(smooth, 0.1))  # its standard deviation, from below
        peak = np.sort(smooth, axis=None)[-min(smooth.size, 2 + max(grey.shape) // 12)] - level
        if peak > 25 * grain:
            break
    if peak < max(LEAST_CONTRAST, 6.5 * grain):
        return None
    floor = min(max(0.12 * peak, 3.5 * grain), 0.5 * peak)
    ink = _without_specks(np.clip((smooth - level - floor) / (0.9 * peak - floor), 0, 1))
    if max(ink.shape) < max(5, max(grey.shape) / 50):  # only dust
        return None
    box = fitted(_with_usual_strokes(ink), BOX)
    if not box.any():
        return None
    centre = [
        np.average(np.arange(length), weights=box.sum(axis=1 - axis))
        for axis, length in enumerate(box.shape)
    ]
    top, left = (
        int(np.clip(round(SIDE / 2 - c), 0, SIDE - length))
        for c, length in zip(centre, box.shape, strict=True)
    )
    pixels = np.zeros((SIDE, SIDE), np.uint8)
    pixels[top : top + box.shape[0], left : left + box.shape[1]] = np.round(255 * box / box.max())
    return pixels
