"""Finds rows that are copies: of each other, or of those that a model has learned from."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.runs.splits import numbered
from nunn.settings import Settings

LEAST_EXCESS = 1.5  # times the repeats that chance would give
LEAST_AGREEMENT = 0.75  # the share of the sets of equal inputs that have equal targets too
_ODD = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(columns: Iterable[Array]) -> Array:
    """64 bits for each row, which are equal only where all of its values are."""
    hashes = np.zeros(1, np.uint64)
    for values in columns:
        one_spelling = np.where(np.isnan(values), np.inf, values + 0.0)  # of a gap, and of zero
        hashes = hashes ^ one_spelling.view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _ODD
        hashes += _ODD
    return hashes


def copies(inputs: Array, targets: Array) -> Array | None:
    """A group for each set of rows with equal inputs, unless such rows are separate observations.

    They are where their targets often differ, and where the columns have so few values that
    shuffling each gives nearly as many. New rows will then repeat old ones too.
    """
    groups = numbered(row_hashes(inputs.T))
    sizes = np.bincount(groups)
    repeats = len(groups) - len(sizes)
    if not repeats:
        return None
    _, firsts = np.unique(row_hashes([*inputs.T, *targets.T]), return_index=True)
    agrees = np.bincount(groups[firsts]) == 1
    if agrees[sizes > 1].mean() < LEAST_AGREEMENT:
        return None
    random = np.random.default_rng(0)
    by_chance = len(groups) - len(np.unique(row_hashes(map(random.permutation, inputs.T))))
    # Columns that depend on each other repeat more than shuffled ones, most in a full table.
    return groups if repeats > by_chance * max(LEAST_EXCESS, sizes.mean()) else None


class Trace(Settings):
    """What a model keeps of a table that it learned from. No row can be recovered from it."""

    rows: int = Field(ge=1)
    checksum: int = Field(ge=0, lt=2**48)  # small enough for any reader of JSON

    @classmethod
    def of(cls, hashes: Array) -> "Trace":
        """From the rows' hashes, in any order."""
        return cls(rows=len(hashes), checksum=int(_run_checksums(hashes, len(hashes))[0]))


def traced_rows(hashes: Array, traces: Sequence[Trace]) -> Array:
    """A mask of the runs of rows that are one of those tables, whole."""
    is_traced = np.zeros(len(hashes), bool)
    for trace in traces:
        if trace.rows <= len(hashes):
            for start in np.flatnonzero(_run_checksums(hashes, trace.rows) == trace.checksum):
                is_traced[start : start + trace.rows] = True
    return is_traced


def _run_checksums(hashes: Array, length: int) -> Array:
    """Of each run of so many rows."""
    totals = np.cumsum(np.insert(hashes, 0, 0))
    return np.asarray((totals[length:] - totals[:-length]) >> np.uint64(16))
