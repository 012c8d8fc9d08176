"""How many steps go into one call of a backend.

Ctrl-C is seen only between calls, so they must be short. But a backend may compile anew for each
length, so there must be few lengths, and they must seldom change.
"""

import math

from nunn.backend import MAX_STEPS_A_CALL

CALL_SECONDS = 0.15
RATIO = 4  # of one length to the next
SLACK = 2  # a length changes only once it is wrong by this factor, so that noise cannot change it


def _length_up_to(steps: float) -> int:
    return int(
        RATIO ** math.floor(math.log2(min(max(steps, 1), MAX_STEPS_A_CALL)) / math.log2(RATIO))
    )


class CallLength:
    """`steps` is for one batch size."""

    def __init__(self, guess: float) -> None:
        self.steps = _length_up_to(guess)
        self._seen: set[int] = set()

    def note(self, steps: int, seconds: float) -> None:
        """A call's time. That of the first of its length may be a compiler's, and is no guide."""
        if steps not in self._seen:
            self._seen.add(steps)
            return
        affordable = steps * CALL_SECONDS / max(seconds, 1e-6)
        is_too_long = seconds > SLACK * CALL_SECONDS
        is_too_short = steps == self.steps and affordable > SLACK * RATIO * steps
        if is_too_long or is_too_short:
            self.steps = _length_up_to(affordable)
