"""The loop that `fit` and `refine` share: validation, early stopping, callbacks and the history."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from pydantic import Field

from nunn.errors import ConfigError
from nunn.settings import Settings
from nunn.training.history import History, StopReason

Restore = Callable[[], None]  # puts some remembered weights back


class Stopping(Settings):
    """The reasons to stop before the last epoch or iteration."""

    patience: int | None = Field(default=None, ge=1)
    target_loss: float | None = None

    def require_validation(self, validates: bool) -> None:
        """Raise an error if the settings need validation rows, and there are none."""
        if self.patience and not validates:
            raise ConfigError("early stopping (patience) needs a validation set")

    def stop_reason(self, history: History) -> StopReason | None:
        """The reason to stop now, if there is one."""
        if self.target_loss is not None and history.loss[-1] < self.target_loss:
            return "target_loss"
        if self.patience and len(history.loss) - (history.best_epoch or 0) >= self.patience:
            return "patience"
        return None


def run_until_stopped(
    history: History,
    step: Callable[[Any], float],
    *,
    validate: Callable[[], float] | None,
    snapshot_best: Callable[[], Restore] | None,
    stop_reason: Callable[[History], StopReason | None],
    after_step: Callable[[History], bool],
    bar: AbstractContextManager[Any],
    best_validation_loss: float = math.inf,
) -> None:
    """Add epochs or iterations to `history`. `step` runs one with the bar, and returns its loss.

    With `snapshot_best`, the weights that had the least validation loss are restored at the end.
    `best_validation_loss` is the validation loss to beat, if the history has a best epoch already.
    """
    restore = snapshot_best() if snapshot_best and history.best_epoch is not None else None
    try:
        with bar as shown:
            while history.stopped_by is None:
                started = time.perf_counter()
                loss = step(shown)
                if validate:
                    history.validation_loss.append(validate())
                history.loss.append(loss)
                history.seconds.append(time.perf_counter() - started)
                if shown is not None:
                    shown.set_postfix(epoch=len(history.loss), loss=loss, refresh=False)
                if snapshot_best and (
                    not restore or history.validation_loss[-1] < best_validation_loss
                ):
                    restore, best_validation_loss = snapshot_best(), history.validation_loss[-1]
                    history.best_epoch = len(history.loss)
                history.stopped_by = "callback" if after_step(history) else stop_reason(history)
    finally:  # also after Ctrl-C or an error
        if restore:
            restore()
