"""The cost of all the examples, as a function of the row of parameters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.dataset import Dataset
from nunn.training.averaging import parameter_rows
from nunn.training.stepper import Stepper


class Point(NamedTuple):
    """Parameters, in float64, and their cost."""

    parameters: Array
    cost: float


Descent = Iterator[Point]
"""What a solver gives: the lowest point so far, after each iteration, while it can go on."""


class Objective:
    """It asks the model's own program, so a lower cost here is a lower one for the model."""

    def __init__(self, stepper: Stepper, dataset: Dataset) -> None:
        self.dataset = dataset
        self.plan = stepper.program.plan
        self._stepper = stepper
        self._state = stepper.program.read()
        self.start = Point(self._state[0].astype(np.float64), stepper.cost(dataset))

    def move_to(self, parameters: Array) -> None:
        """Give the program these parameters. Its moments stay."""
        with np.errstate(over="ignore"):
            self._state[parameter_rows(self.plan.update.average)] = parameters
        self._stepper.program.write(self._state)

    def try_point(self, parameters: Array) -> Point:
        """Move there, and measure the cost."""
        self.move_to(parameters)
        is_finite = np.isfinite(self._state[0]).all()
        return Point(parameters, self._stepper.cost(self.dataset) if is_finite else np.inf)

    def gradient(self) -> Array:
        """Where the program stands."""
        return self._stepper.gradient(self.dataset).astype(np.float64)
