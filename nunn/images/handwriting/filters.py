"""Resizing, sliding windows and measures of grey pictures."""

import numpy as np
from PIL import Image

from nunn.backend import Array


def resized(values: Array, height: int, width: int) -> Array:
    """Averages when it shrinks, and interpolates when it grows."""
    how = Image.Resampling.BOX if height < len(values) else Image.Resampling.BILINEAR
    return np.array(Image.fromarray(values.astype(np.float32)).resize((width, height), how))


def fitted(values: Array, side: int) -> Array:
    """Resized so that its longer side is `side`."""
    height, width = (max(1, round(length * side / max(values.shape))) for length in values.shape)
    return resized(values, height, width)


def runs(values: Array, length: int, combine: np.ufunc) -> Array:
    """The minimum or maximum of each `length` rows in succession, so `length` − 1 rows fewer."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        values = combine(values[:-step], values[step:])
        covered += step
    return values


def _extreme(values: Array, radius: int, combine: np.ufunc) -> Array:
    padded = np.pad(values, radius, mode="edge")
    down = runs(padded, 2 * radius + 1, combine)
    return runs(down.T, 2 * radius + 1, combine).T


def largest(values: Array, radius: int) -> Array:
    """The maximum of the square around each pixel."""
    return _extreme(values, radius, np.maximum)


def smallest(values: Array, radius: int) -> Array:
    """The minimum of the square around each pixel."""
    return _extreme(values, radius, np.minimum)


def blurred(values: Array, radius: int) -> Array:
    """The mean of the square around each pixel."""
    length = 2 * radius + 1
    values = np.pad(values, radius, mode="edge")
    for _ in range(2):
        count = len(values) - length + 1
        total = np.zeros_like(values[:count])
        for start in range(length):
            total += values[start : start + count]
        values = total.T / length
    return values


def closed(padded: Array, radius: int) -> Array:
    """Wipes out dark marks that are narrower than the window, and follows uneven light.

    It uses up a padding of 2 × `radius` on every side.
    """
    for combine in (np.maximum, np.minimum):
        down = runs(padded, 2 * radius + 1, combine)
        padded = runs(down.T, 2 * radius + 1, combine).T
    return padded


def deviation(values: Array) -> float:
    """The standard deviation of noise, which a minority of marks does not sway."""
    return float(1.48 * np.median(np.abs(values - np.median(values))))


def centred(length: int) -> Array:
    """The numbers of so many rows or columns, counted from the middle one."""
    return np.arange(length, dtype=np.float32) - (length - 1) / 2


def pooled(values: Array, count: int) -> Array:
    """The means of each `count` columns."""
    starts = np.arange(0, values.shape[1], count)
    counts = np.diff(starts, append=values.shape[1]).astype(np.float32)
    return np.asarray(np.add.reduceat(values, starts, axis=1) / counts)


def softened(values: Array) -> Array:
    """Blurred a little from row to row, which hides the steps of a tilted line."""
    padded = np.pad(values, [(1, 1), (0, 0)], mode="edge")
    return np.asarray((padded[:-2] + 2 * values + padded[2:]) / 4)


def opened(values: Array, length: int) -> Array:
    """Keeps only the marks that are `length` rows tall or more."""
    padded = np.pad(values, [(length - 1, length - 1), (0, 0)], constant_values=values.min())
    return runs(runs(padded, length, np.minimum), length, np.maximum)


def bounds(values: Array) -> tuple[slice, slice]:
    """The smallest box around all that is not zero."""
    rows = np.flatnonzero(values.any(axis=1))
    columns = np.flatnonzero(values.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def extent(ink: Array) -> int:
    """The longer side of the box around it."""
    return int(max(ink[bounds(ink)].shape))
