"""The loop over epochs: schedule, validation, stopping, callbacks and the progress bar."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from nunn.errors import ConfigError
from nunn.examples.arrays import LazyRows
from nunn.examples.dataset import Dataset
from nunn.settings import Settings
from nunn.training.history import Ending, History
from nunn.training.schedules import Schedule
from nunn.training.stepper import Stepper, shuffled


class Training(Settings):
    """The settings of one `fit`."""

    epochs: int = Field(ge=1)
    batch_size: int = Field(ge=1)
    shuffle: bool = True
    schedule: Schedule
    patience: int | None = Field(default=None, ge=1)
    target_loss: float | None = None

    def ending(self, history: History) -> Ending | None:
        """Why training should stop after the latest epoch, if it should."""
        if self.target_loss is not None and history.loss[-1] < self.target_loss:
            return "target_loss"
        if self.patience and len(history.loss) - (history.best_epoch or 0) >= self.patience:
            return "patience"
        return "epochs" if len(history.loss) >= self.epochs else None


@contextmanager
def _progress_bar(rows: int, progress: bool | None) -> Iterator[Any]:
    if progress is False:
        yield None
        return
    from tqdm import tqdm

    # With disable=None, tqdm shows itself on a terminal only.
    hide = False if progress else None
    with tqdm(total=rows, unit=" rows", unit_scale=True, leave=bool(progress), disable=hide) as bar:
        yield bar


def train(
    stepper: Stepper,
    training: Training,
    dataset: Dataset,
    validation: Dataset | None,
    *,
    seed: int,
    after_epoch: Callable[[History], bool],
    progress: bool | None,
    resume: History | None,
) -> History:
    """Run epochs until one of the reasons to stop holds."""
    if training.patience and validation is None:
        raise ConfigError("early stopping (patience) needs a validation set")
    if resume is not None and not (
        isinstance(resume, History)
        and len(resume.validation_loss) == len(resume.loss) * bool(validation)
    ):
        raise ConfigError("resume takes the History of a stopped fit with the same arguments")
    history = History() if resume is None else deepcopy(resume)
    done = len(history.loss)
    if done and training.patience and history.best_epoch != done:
        raise ConfigError("with patience, a run can only be resumed from its best epoch")
    best = stepper.checkpoint() if done and training.patience else None
    history.stopped_by = training.ending(history) if done else None
    run = range(stepper.epochs - done, stepper.epochs - done + training.epochs)
    factors = partial(training.schedule.factors, run=run)
    batch_size = min(training.batch_size, dataset.size)
    loaded = stepper.load(dataset)
    with _progress_bar(dataset.size * (training.epochs - done), progress) as bar:
        advance = (lambda rows: None) if bar is None else bar.update
        while history.stopped_by is None:
            started = time.perf_counter()
            rows, number = dataset.size, stepper.epochs + 1
            order = shuffled(rows, seed, number) if training.shuffle else np.arange(rows)
            if isinstance(dataset.x, LazyRows):
                dataset.x.begin_epoch(seed, number)
            loss = stepper.epoch(dataset, loaded, order, batch_size, factors, advance)
            if validation is not None:
                cost = stepper.cost(validation)
                history.validation_loss.append(math.inf if math.isnan(cost) else cost)
            history.loss.append(loss)
            history.seconds.append(time.perf_counter() - started)
            costs = history.validation_loss
            if training.patience and (
                not history.best_epoch or costs[-1] < costs[history.best_epoch - 1]
            ):
                best, history.best_epoch = stepper.checkpoint(), len(history.loss)
            if bar is not None:
                bar.set_postfix(epoch=len(history.loss), loss=loss, refresh=False)
            history.stopped_by = "callback" if after_epoch(history) else training.ending(history)
    if best is not None:
        stepper.rollback(best)
    return history
