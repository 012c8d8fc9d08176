"""How large the encoding of each column may be."""

from typing import NamedTuple

from nunn.limits import MAX_LEVELS

MAX_RAMPS_IN_ALL = 2048
MIN_LEVEL_ROWS = 2  # a level seen once teaches nothing, and is treated as an unseen one will be
MAX_ONE_HOT_LEVELS = 8  # a category with more is embedded
MAX_DENSE_LEVELS = 1000  # with more it is a bag of one id, so that a step skips the other levels
# Under `max_parameters`, a ramp or a level is allowed for each so many of the parameters.
MIN_RAMPS, PARAMETERS_PER_RAMP, PARAMETERS_PER_LEVEL = 4, 60, 6


class EncodingLimits(NamedTuple):
    """The limits for one column. A ramp is a piece of a piecewise linear encoding."""

    max_ramps: int
    max_levels: int = MAX_LEVELS
    min_level_rows: int = MIN_LEVEL_ROWS
    keep_constants: bool = False
    is_partial_fit: bool = False  # whether later rows may well lie outside the range of these

    def within(self, parameters: int, numbers: int, categories: int) -> "EncodingLimits":
        """Lower limits, which leave most of a small network's parameters for its layers."""
        ramps = max(MIN_RAMPS, parameters // (PARAMETERS_PER_RAMP * max(1, numbers)))
        levels = max(
            MAX_ONE_HOT_LEVELS + 1, parameters // (PARAMETERS_PER_LEVEL * max(1, categories))
        )
        return self._replace(
            max_ramps=min(self.max_ramps, ramps), max_levels=min(self.max_levels, levels)
        )
