"""Finds duplicate rows."""

from collections.abc import Iterable

import numpy as np

from nunn.backend import Array
from nunn.runs.splits import label_encode

MIN_EXCESS = 1.5  # times the repeats that chance would give
MIN_AGREEMENT = 0.75  # the share of the sets of equal inputs that have equal targets too
_ODD = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(*matrices: Array) -> Array:
    """64 bits for each row, which are equal only where all of its values are."""
    return _hashes(column for matrix in matrices for column in matrix.T)


def _hashes(columns: Iterable[Array]) -> Array:
    hashes = np.zeros(1, np.uint64)
    for values in columns:
        # Every NaN, and both zeros, must have the same bits.
        one_spelling = np.where(np.isnan(values), np.inf, values + 0.0)
        hashes = hashes ^ one_spelling.view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _ODD
        hashes += _ODD
    return hashes


def duplicate_groups(inputs: Array, targets: Array) -> Array | None:
    """A group number for each row, [rows], or None if equal rows are separate observations.

    They are separate if their targets often differ, or if the columns have so few values that
    shuffling each gives nearly as many repeats. New rows will then repeat old ones too.
    """
    groups = label_encode(row_hashes(inputs))
    sizes = np.bincount(groups)
    repeats = len(groups) - len(sizes)
    if not repeats:
        return None
    _, firsts = np.unique(row_hashes(inputs, targets), return_index=True)
    agrees = np.bincount(groups[firsts]) == 1
    if agrees[sizes > 1].mean() < MIN_AGREEMENT:
        return None
    random = np.random.default_rng(0)
    by_chance = len(groups) - len(np.unique(_hashes(map(random.permutation, inputs.T))))
    # Columns that depend on each other repeat more than shuffled ones, most in a full table.
    return groups if repeats > by_chance * max(MIN_EXCESS, sizes.mean()) else None
