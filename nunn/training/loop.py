"""The epochs of a `fit`: shuffling, the schedule, and resuming."""

import math
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.data.dataset import Dataset
from nunn.errors import ConfigError
from nunn.formulas import Schedule
from nunn.training.driver import Restore, Stopping, run_until_stopped
from nunn.training.history import History, StopReason
from nunn.training.progress_bar import progress_bar
from nunn.training.stepper import Epoch, Stepper

ROUNDING = 1e-9  # by which a schedule that falls to zero may miss it


class FitSettings(Stopping):
    """The settings of one `fit`."""

    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    shuffle: bool = True
    schedule: Schedule

    def ending(self, history: History) -> StopReason | None:
        """Why training should stop after the latest epoch, if it should."""
        is_last = len(history.loss) >= self.epochs
        return self.stop_reason(history) or ("epochs" if is_last else None)


def shuffled(rows: int, seed: int, epoch: int) -> Array:
    """The order of the rows in an epoch, from nothing but the seed and the epoch's number."""
    return np.random.Generator(np.random.SFC64([seed, epoch])).permutation(rows)


def _starting_history(
    resume: History | None, settings: FitSettings, validates: bool, epochs_trained: int
) -> History:
    settings.require_validation(validates)
    if resume is None:
        return History()
    is_history = isinstance(resume, History)
    if not is_history or len(resume.validation_loss) != (len(resume.loss) if validates else 0):
        raise ConfigError("resume takes the History of a stopped fit with the same arguments")
    if resume.loss and settings.patience and resume.best_epoch != len(resume.loss):
        raise ConfigError(
            "with patience, a run can only be resumed from its best epoch: "
            "leave out resume, to go on from the restored weights"
        )
    if len(resume.loss) > epochs_trained:
        raise ConfigError(
            f"resume has {len(resume.loss)} epochs, but this model has had {epochs_trained}: "
            "give the History of its own stopped fit"
        )
    history = deepcopy(resume)
    history.stopped_by = settings.ending(history) if history.loss else None
    return history


def _factors(schedule: Schedule, run: range, position: Array, step: float) -> Array:
    """Checked, since a plugin may have given them."""
    factors = np.asarray(schedule.factors(position, step, run), float)
    are_sound = -ROUNDING <= factors.min() <= factors.max() < np.inf
    if factors.shape not in ((), position.shape) or not are_sound:
        raise ConfigError(
            f"the schedule {schedule.name} must give a finite factor of 0 or more for each position"
        )
    return np.asarray(np.maximum(factors, np.zeros(position.shape)))


def run_epochs(
    stepper: Stepper,
    settings: FitSettings,
    dataset: Dataset,
    validation: Dataset | None,
    *,
    seed: int,
    after_epoch: Callable[[History], bool],
    progress: bool | None,
    resume: History | None,
) -> History:
    """Run epochs until one of the reasons to stop holds."""
    history = _starting_history(resume, settings, validation is not None, stepper.epochs)
    done = len(history.loss)
    first_epoch = stepper.epochs - done
    factors = partial(
        _factors, settings.schedule, range(first_epoch, first_epoch + settings.epochs)
    )
    batch_size = min(settings.batch_size, dataset.size)
    loaded = stepper.load(dataset)
    kept = None if validation is None else stepper.kept_blocks(validation)

    def run_one(bar: Any) -> float:
        rows, number = dataset.size, stepper.epochs + 1
        order = shuffled(rows, seed, number) if settings.shuffle else np.arange(rows)
        if isinstance(dataset.x, LazyRows):
            dataset.x.begin_epoch(seed, number)
        advance = (lambda rows: None) if bar is None else bar.update
        return stepper.run_epoch(Epoch(dataset, loaded, order, batch_size, factors, advance))

    def remember() -> Restore:
        return partial(stepper.restore, stepper.restore_point())

    rows_to_go = dataset.size * (settings.epochs - done)
    run_until_stopped(
        history,
        run_one,
        validate=None if validation is None else partial(stepper.validation_cost, validation, kept),
        snapshot_best=remember if settings.patience else None,
        stop_reason=settings.ending,
        after_step=after_epoch,
        bar=progress_bar(rows_to_go, progress, unit=" rows", unit_scale=True),
        best_validation_loss=min(history.validation_loss, default=math.inf),
    )
    return history
