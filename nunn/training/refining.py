"""`refine`: the choice of a solver, and the loop over its iterations."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any, Literal

import numpy as np
from pydantic import Field

from nunn.data.dataset import Dataset
from nunn.errors import ConfigError, DivergenceError
from nunn.formulas import Loss
from nunn.formulas.losses import Mse
from nunn.settings import name_and_options
from nunn.training.driver import Restore, Stopping, run_until_stopped
from nunn.training.history import History, StopReason
from nunn.training.lbfgs import lbfgs
from nunn.training.levenberg_marquardt import levenberg_marquardt
from nunn.training.objective import Descent, Objective
from nunn.training.progress_bar import progress_bar
from nunn.training.stepper import Stepper

# Levenberg-Marquardt's memory grows with the square of the parameters, and its time with the cube.
MAX_LM_PARAMETERS, MAX_AUTO_LM_PARAMETERS = 5_000, 2_500

Method = Literal["auto", "lm", "lbfgs"]
Solver = Callable[[Objective], Descent]


class RefineSettings(Stopping):
    """The settings of one `refine`."""

    method: Method = "auto"
    iterations: int = Field(default=300, ge=1)

    @classmethod
    def of(cls, choice: object) -> "RefineSettings | None":
        """From a yes or no, a number of iterations, or a method's name with any settings."""
        if choice is None or isinstance(choice, cls):
            return choice
        if isinstance(choice, bool | np.bool_):
            return cls() if choice else None
        if isinstance(choice, Integral) or (isinstance(choice, str) and choice.isdecimal()):
            return cls(iterations=int(choice))
        if isinstance(choice, Mapping) and "name" not in choice:
            return cls(**choice)
        if not isinstance(choice, str | Mapping):
            raise ConfigError(
                f"give true, a number of iterations, a method or their settings, not {choice!r:.60}"
            )
        name, settings = name_and_options(choice)
        return cls(**{"method": name, **settings})

    def solver(self, loss: Loss, parameter_count: int) -> Solver:
        """The solver for a network with this loss and size."""
        is_squared = type(loss) is Mse
        if self.method == "auto":
            suits_lm = is_squared and parameter_count <= MAX_AUTO_LM_PARAMETERS
            return levenberg_marquardt if suits_lm else lbfgs
        if self.method == "lbfgs":
            return lbfgs
        if not is_squared:
            raise ConfigError(f"the method 'lm' needs the loss mse, not {loss.name}: use 'lbfgs'")
        if parameter_count > MAX_LM_PARAMETERS:
            raise ConfigError(
                f"the method 'lm' takes up to {MAX_LM_PARAMETERS:,} parameters, and this network "
                f"has {parameter_count:,}: use 'lbfgs', or smaller layers"
            )
        return levenberg_marquardt


def run_iterations(
    stepper: Stepper,
    solver: Solver,
    settings: RefineSettings,
    dataset: Dataset,
    validation: Dataset | None,
    *,
    after_iteration: Callable[[History], bool],
    progress: bool | None,
) -> History:
    """However it ends, the program is left at the best point, which may be the first."""
    settings.require_validation(validation is not None)
    objective = Objective(stepper, dataset)
    if not math.isfinite(objective.start.cost):
        raise DivergenceError("the loss is not finite at these weights: scale the data")
    descent = solver(objective)
    point, has_converged = objective.start, False
    validate = None if validation is None else partial(stepper.validation_cost, validation)
    history = History(best_epoch=0 if validate else None)

    def run_one(bar: Any) -> float:
        nonlocal point, has_converged
        with np.errstate(all="ignore"):  # a step that overflows is refused by its cost
            found = next(descent, None)
        point, has_converged = found or point, found is None
        objective.move_to(point.parameters)
        if bar is not None:
            bar.update()
        return point.cost

    def snapshot() -> Restore:
        return partial(objective.move_to, point.parameters)

    def ending(history: History) -> StopReason | None:
        is_last = len(history.loss) == settings.iterations
        own: StopReason | None = "converged" if has_converged else "iterations" if is_last else None
        return settings.stop_reason(history) or own

    try:
        run_until_stopped(
            history,
            run_one,
            validate=validate,
            snapshot_best=snapshot if validate else None,
            stop_reason=ending,
            after_step=after_iteration,
            bar=progress_bar(settings.iterations, progress),
            best_validation_loss=validate() if validate else math.inf,
        )
    finally:
        if not validate:  # Ctrl-C may come while the program holds a trial point
            objective.move_to(point.parameters)
    return history
