"""L-BFGS (Liu and Nocedal, 1989): gradient descent that learns the curvature from its own steps."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.training.objective import Descent, Objective, Point

MIN_STEPS, MAX_STEPS, STEP_BYTES = 4, 100, 128 << 20  # that are remembered
ENOUGH_FALL, ENOUGH_FLATTENING = 1e-4, 0.9  # Wolfe's two conditions
MAX_TRIALS = 30


class Step(NamedTuple):
    """How the parameters changed, and how the gradient changed with them."""

    move: Array
    turn: Array
    curvature: float  # move · turn


def lbfgs(objective: Objective) -> Descent:
    """For any loss. It needs only costs and gradients."""
    point, gradient = objective.start, objective.gradient()
    affordable = STEP_BYTES // (2 * gradient.nbytes)
    steps: deque[Step] = deque(maxlen=int(np.clip(affordable, MIN_STEPS, MAX_STEPS)))
    while gradient.any():
        found = _search_line(objective, point, gradient, _direction(gradient, steps))
        if found is None:
            if not steps:
                return
            steps.clear()  # they may have misled it, so try straight downhill
            continue
        new_point, new_gradient = found
        move = new_point.parameters - point.parameters
        turn = new_gradient - gradient
        if (curvature := _dot(move, turn)) > 0:
            steps.append(Step(move, turn, curvature))
        point, gradient = new_point, new_gradient
        yield point


def _dot(a: Array, b: Array) -> float:
    """BLAS's threads would go on spinning, and take the cores from the program's."""
    return float(np.einsum("i,i", a, b))


def _direction(gradient: Array, steps: Sequence[Step]) -> Array:
    """−H⁻¹ g, for a Hessian H that agrees with the remembered steps."""
    if not steps:
        return np.asarray(-gradient / max(1, _dot(gradient, gradient) ** 0.5))
    direction = -gradient
    shares = []
    for step in reversed(steps):
        shares.append(_dot(step.move, direction) / step.curvature)
        direction -= shares[-1] * step.turn
    latest = steps[-1]
    direction *= latest.curvature / _dot(latest.turn, latest.turn)
    for step, share in zip(steps, reversed(shares), strict=True):
        direction += (share - _dot(step.turn, direction) / step.curvature) * step.move
    return direction


def _search_line(
    objective: Objective, start: Point, gradient: Array, direction: Array
) -> tuple[Point, Array] | None:
    """A point where the cost has fallen and the slope has flattened, and its gradient.

    The length doubles while it is too short, and is then bisected, which suits ReLU's corners too.
    """
    slope = _dot(gradient, direction)
    if not slope < 0:
        return None
    too_short, length, too_long = 0.0, 1.0, np.inf
    found = None
    for _ in range(MAX_TRIALS):
        point = objective.try_point(start.parameters + length * direction)
        if point.cost < start.cost + ENOUGH_FALL * length * slope:
            new_gradient = objective.gradient()
            found = point, new_gradient
            if _dot(new_gradient, direction) > ENOUGH_FLATTENING * slope:
                break
            too_short = length
        else:
            too_long = length
        length = min(2 * length, (too_short + too_long) / 2)
    return found
