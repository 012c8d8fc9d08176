"""A candidate whose layers start as wide as the table calls for, and then narrow."""

from pydantic import Field

import nunn

MIN_UNITS, MAX_UNITS = 64, 256
UNITS_PER_FEATURE = 8


class Funnel(nunn.Candidate):
    """Each hidden layer has half the units of the one before."""

    name = "funnel"
    depth: int = Field(default=3, ge=1, le=5)
    learning_rate: float = 0.01
    epoch_share: float = 1.0

    def layers(self, features: int) -> list[nunn.Layer]:
        first = min(max(UNITS_PER_FEATURE * features, MIN_UNITS), MAX_UNITS)
        sizes = [first // 2**number for number in range(self.depth)]
        return [nunn.Layer(size, self.activation, dropout=self.dropout) for size in sizes]


@nunn.hookimpl
def nunn_candidates() -> list[type[nunn.Candidate]]:
    return [Funnel]
