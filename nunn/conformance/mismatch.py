"""Comparing a backend's result with the reference, and saying where it is wrong."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nunn.backend import Array, Plan
from nunn.conformance.bounds import Bounded, distance
from nunn.network.dense import Dense

MAX_SHOWN = 24

Place = tuple[int, ...]
Where = Callable[[Place], str]
"""Says what an element of a result is, and what it was computed from."""


class MismatchError(AssertionError):
    """A backend's result is wrong."""


def shown(array: Any) -> str:
    """In a few lines at most."""
    return np.array2string(np.asarray(array), threshold=MAX_SHOWN, edgeitems=4, floatmode="unique")


def in_elements(**inputs: Array) -> Where:
    """For a result whose elements each follow from those of the inputs."""
    return lambda place: ", ".join(f"{name} = {each[place]!s}" for name, each in inputs.items())


def in_rows(**inputs: Array) -> Where:
    """For a result whose rows each follow from those of the inputs."""
    return lambda place: "\n".join(
        f"{name}[{place[0]}] = {shown(each[place[0]])}" for name, each in inputs.items()
    )


def in_state(plan: Plan, **inputs: Array) -> Where:
    """For a state or a gradient. Each input is one of those too."""

    def where(place: Place) -> str:
        *slot, offset = place
        name = _parameter_at(plan, offset)
        if slot and slot[0]:
            name = f"moment {slot[0]} of {name}"
        values = (f"{key} = {shown(each[..., offset])}" for key, each in inputs.items())
        return ", ".join([f"It is {name}", *values])

    return where


def _parameter_at(plan: Plan, offset: int) -> str:
    layer = 0
    for stage, places in zip(plan.stages, plan.places, strict=True):
        layer += isinstance(stage, Dense)
        owner = f"layer {layer}" if isinstance(stage, Dense) else f"the {stage.name}"
        for parameter, start in places:
            if start <= offset < start + math.prod(parameter.shape):
                index = np.unravel_index(offset - start, parameter.shape)
                return f"{parameter.name}{list(map(int, index))} of {owner}"
    raise IndexError(offset)


def require(condition: object, problem: str) -> None:
    """Fail a check, also under `python -O`."""
    if not condition:
        raise MismatchError(problem)


@np.errstate(all="ignore")
def expect(what: str, got: Any, expected: Bounded, where: Where | None = None) -> None:
    """Fail, showing the worst element and the allowed error, unless they agree."""
    got = np.asarray(got)
    require(got.shape == expected.shape, f"{what} has shape {got.shape}, not {expected.shape}")
    excess = distance(got.astype(np.float64), expected.value) - expected.error
    wrong = excess > 0
    if not wrong.any():
        return
    place = tuple(map(int, np.unravel_index(np.where(wrong, excess, 0).argmax(), got.shape)))
    lines = [
        f"{what} is wrong in {wrong.sum()} of {got.size} places. At {list(place)}: "
        f"got {got[place].item()!r}, expected {expected.value[place].item()!r}, "
        f"allowed error {expected.error[place]:.3g}"
    ]
    if where:
        lines.append(where(place))
    if 1 < got.size <= MAX_SHOWN:
        lines += [f"got =\n{shown(got)}", f"expected =\n{shown(expected.value)}"]
    raise MismatchError("\n".join(lines))
