"""Shrinks a failing case, one feature or size at a time, to the least that still fails."""

import time
from collections.abc import Callable, Iterator
from typing import Any

MAX_SECONDS = 60


def smaller(size: int) -> Iterator[int]:
    """Sizes to try in its place: first 1, and then ever closer to it."""
    if size > 1:
        yield 1
    step = size // 2
    while step and size - step > 1:
        yield size - step
        step //= 2


def shrunk(case: Any, failure: Exception, test: Callable[[Any], object]) -> tuple[Any, Exception]:
    """A case that fails in the same way, and its failure. A case's `simpler` gives its variants."""
    deadline = time.monotonic() + MAX_SECONDS
    variants: Iterator[Any] = iter(getattr(case, "simpler", tuple)())
    while time.monotonic() < deadline and (variant := next(variants, None)) is not None:
        try:
            test(variant)
        except Exception as error:  # whatever a backend raises
            if type(error) is type(failure):
                case, failure, variants = variant, error, iter(variant.simpler())
    return case, failure
