"""The built-in schedules of the learning rate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nunn.errors import ConfigError
from nunn.formulas.kinds import Schedule

Array = NDArray[Any]


class Constant(Schedule):
    """The optimizer's own rate throughout."""

    name = "constant"

    def factors(self, position: Array, step: float, run: range) -> Array:
        return np.ones_like(position)


class Decay(Schedule):
    """Multiplies the rate by `factor` after each epoch that the model has ever trained."""

    name = "decay"

    factor: float = Field(default=0.9, gt=0, le=1)

    def factors(self, position: Array, step: float, run: range) -> Array:
        return np.asarray(self.factor ** np.floor(position))


class Cosine(Schedule):
    """Falls to zero over one `fit`, or over the model's first `epochs` if that is given."""

    name = "cosine"

    epochs: int | None = Field(default=None, ge=1)
    warmup: float = Field(default=0.0, ge=0, lt=1)  # the share spent first rising from zero
    peak: float = Field(default=1.0, gt=0)  # as a share of the optimizer's rate

    def factors(self, position: Array, step: float, run: range) -> Array:
        if self.epochs and run.stop > self.epochs:
            raise ConfigError(
                f"the cosine ends at epoch {self.epochs}, but training would reach epoch "
                f"{run.stop}: raise the schedule's epochs, or leave it out"
            )
        start, length = (0, self.epochs) if self.epochs else (run.start, len(run))
        done = (position - start) / length
        falling = (1 + np.cos(np.pi * np.maximum(done - self.warmup, 0) / (1 - self.warmup))) / 2
        rising = (done + step / length) / self.warmup if self.warmup else 1
        return np.asarray(self.peak * np.minimum(falling, rising))


SCHEDULES = (Constant, Decay, Cosine)
