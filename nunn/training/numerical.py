"""Gradients by finite differences, in place of backpropagation or as a check on it."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nunn.backend import Array, ComputeBackend, Feed, Plan, Steps
from nunn.backend.default_program import DefaultProgram, Loaded, scalar_rows
from nunn.errors import ConfigError
from nunn.settings import Settings, name_and_options, suggest

# Each parameter costs a forward pass or two, so a step grows with the square of their number.
MAX_NUMERICAL_PARAMETERS = 5_000


class GradientMethod(Settings):
    """How the gradient is found. `epsilon` defaults to the best size for the dtype."""

    name: Literal["backprop", "central", "forward"] = "backprop"
    epsilon: float | None = Field(default=None, gt=0)

    @classmethod
    def of(cls, choice: object) -> "GradientMethod":
        """From an object, a name, or a mapping of name and epsilon."""
        if isinstance(choice, cls):
            return choice
        name, settings = name_and_options(choice)
        if name not in (names := ["backprop", "central", "forward"]):
            raise ConfigError(f"unknown gradient method '{name}'. {suggest(name, names)}")
        return cls(**{"name": name, **settings})

    def slope(self, cost_at: Callable[[Any], float], value: np.floating[Any]) -> float:
        """The slope of a cost at one parameter's `value`."""
        # These powers of the rounding error balance it against the error of the difference.
        rounding = float(np.finfo(value.dtype).eps)
        epsilon = self.epsilon or rounding ** (1 / 3 if self.name == "central" else 1 / 2)
        high = value + epsilon
        low = value - epsilon if self.name == "central" else value
        if high == low:
            raise ConfigError(
                f"epsilon {epsilon:g} is lost in rounding next to a weight of {value:g}: "
                "raise it, or use float64"
            )
        return (cost_at(high) - cost_at(low)) / float(high - low)


class NumericalProgram(DefaultProgram):
    """The default program, with the backward pass replaced by nudging each parameter."""

    def __init__(self, backend: ComputeBackend[Any], plan: Plan, method: GradientMethod) -> None:
        if plan.parameter_count > MAX_NUMERICAL_PARAMETERS:
            raise ConfigError(
                f"numerical differentiation runs the network for each of its "
                f"{plan.parameter_count:,} parameters in every step, which would take hours: "
                f"use gradient='backprop', or at most {MAX_NUMERICAL_PARAMETERS:,} parameters"
            )
        super().__init__(backend, plan, f"{method.name} differences")
        self.method = method

    def train(self, data: Loaded, order: Array, batch_size: int, steps: Steps) -> Array:
        losses = []
        for number, scalars in enumerate(scalar_rows(steps)):
            step = steps.first + number
            rows = order[None, number * batch_size : (number + 1) * batch_size]
            losses.append(self._differentiate(Feed(data.tables, rows, step), training=True))
            self.run("update", Feed([], rows, step, scalars[None]))
        return np.array(losses)

    def gradients(self, data: Loaded) -> Array:
        self._differentiate(Feed(data.tables, np.arange(data.size)[None]), training=False)
        return self.backend.read(self.gradient).reshape(-1)

    def _differentiate(self, batch: Feed, *, training: bool) -> float:
        """Fill `gradient`, and return the batch's summed loss."""
        backend, rows = self.backend, batch.rows.size

        def cost() -> float:
            return float(self.run("losses", batch, training=training).sum()) / rows

        def slope(index: int, value: np.floating[Any]) -> float:
            cell = backend.view(self.state, index, (1, 1))

            def cost_at(nudged: np.floating[Any]) -> float:
                if nudged == value:
                    return unchanged
                try:
                    backend.write(cell, np.full((1, 1), nudged))
                    return cost()
                finally:
                    backend.write(cell, np.full((1, 1), value))

            return self.method.slope(cost_at, value)

        unchanged = cost()
        slopes: Array = np.array([[slope(*each) for each in enumerate(self.read()[0])]])
        with np.errstate(over="ignore"):
            backend.write(self.gradient, slopes.astype(self.plan.dtype))
        return unchanged * rows
