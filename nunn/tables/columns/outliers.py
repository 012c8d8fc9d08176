"""Finds the outliers among a regression target's values."""

import numpy as np

from nunn.backend import Array

OUTLIER_JUMP = 10.0  # how many times as far from the median as any other row an outlier lies
MAX_OUTLIER_SHARE = 0.01  # more are part of the distribution
MAX_TYPOS = 3  # so few outliers, in a table of any size, may well be typing errors
MIN_VALUES = 20  # among fewer, a jump could be chance


def outliers(values: Array) -> Array:
    """A mask of the few values that lie far beyond all the others."""
    distances = np.abs(values - np.nanmedian(values))
    furthest = -np.sort(-distances[distances > 0])
    most = max(MAX_TYPOS, int(MAX_OUTLIER_SHARE * len(furthest)))
    top = furthest[: most + 1] if len(furthest) >= MIN_VALUES else furthest[:0]
    jumps = np.flatnonzero(top[:-1] > OUTLIER_JUMP * top[1:])
    return np.asarray(distances >= (top[jumps[-1]] if len(jumps) else np.inf))
