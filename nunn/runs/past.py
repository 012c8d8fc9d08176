"""What a model keeps of its training, so that more training can go on from it."""

from typing import Any

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.settings import Settings

KEPT_SETTINGS = "class_weight", "time", "refine"


class Trace(Settings):
    """Stands for some rows, by a sum of their hashes. No row can be recovered from it."""

    rows: int = Field(ge=1)
    checksum: int = Field(ge=0, lt=2**48)  # small enough for any reader of JSON


class Past(Settings):
    """`hashes`, wherever they are taken, have 64 bits for each row."""

    traces: list[Trace] = Field(default_factory=list)  # of the data of each run
    settings: dict[str, Any] = Field(default_factory=dict)  # that hold unless they are set anew

    def after(self, hashes: Array, recipe: Settings) -> "Past":
        """With one more run."""
        trace = Trace(rows=len(hashes), checksum=int(_checksums(hashes, len(hashes))[0]))
        settings = recipe.model_dump(include=set(KEPT_SETTINGS), exclude_none=True)
        return Past(traces=list(dict.fromkeys([*self.traces, trace])), settings=settings)

    def old_rows(self, hashes: Array) -> Array:
        """A mask of the stretches of rows that are all of an earlier run's, in any order."""
        is_old = np.zeros(len(hashes), bool)
        for trace in self.traces:
            if trace.rows <= len(hashes):
                for start in np.flatnonzero(_checksums(hashes, trace.rows) == trace.checksum):
                    is_old[start : start + trace.rows] = True
        return is_old


def _checksums(hashes: Array, length: int) -> Array:
    """Of each stretch of so many rows."""
    totals = np.cumsum(np.insert(hashes, 0, 0))
    return np.asarray((totals[length:] - totals[:-length]) >> np.uint64(16))
