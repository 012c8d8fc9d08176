"""Resizing and sliding windows over grey pictures."""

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
