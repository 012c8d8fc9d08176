"""What a run's curves show. The yardstick is the loss of always answering the mean target."""

from collections.abc import Iterator

import numpy as np

from nunn.backend import Array
from nunn.drawing.numbers import in_digits
from nunn.reports.findings import NO_BETTER, Finding
from nunn.training.history import History

TOO_SHORT, NOISY, FLAT = "too short to judge", "noisy or diverging", "flat from the start"
IMPROVING = "still improving"
LEAST_EPOCHS = 3
CLEAR_CHANGE, LARGE_CHANGE, FALL_OF_A_HALF = 0.03, 0.1, 0.25  # as shares of a loss


def read_curves(history: History, yardstick: float, *, is_annealed: bool) -> Iterator[Finding]:
    """Each reading that holds, the weightiest first. There is always one.

    A rate that `is_annealed` has fallen to zero, which levels off any curve.
    """
    if len(history.loss) < LEAST_EPOCHS:
        evidence = f"the run has {len(history.loss)} of the {LEAST_EPOCHS} epochs needed"
        yield Finding(TOO_SHORT, evidence, "Train for longer")
        return
    for reading in (_noisy, _flat, _overfitting, _improving, _no_better, _stopped_early):
        if finding := reading(history, yardstick):
            yield finding
    earlier, latest, evidence = _before_and_after(history, len(history.loss) // 2)
    if is_annealed and latest < (1 - FALL_OF_A_HALF) * earlier:
        evidence += ", as the learning rate ran down"
        yield Finding(IMPROVING, evidence, "Train for more epochs")
    _, _, evidence = _before_and_after(history, _last_quarter_start(history))
    yield Finding("converged", evidence, "More epochs will add little")


def _digits(loss: float) -> str:
    return in_digits(loss, 3)


def _judged_curve(history: History) -> tuple[str, Array]:
    """Its name and its losses. Rows that were held out say more than those that were learned."""
    if history.validation_loss:
        return "validation loss", np.array(history.validation_loss)
    return "loss", np.array(history.loss)


def _last_quarter_start(history: History) -> int:
    return len(history.loss) - max(1, len(history.loss) // 4)


def _before_and_after(history: History, start: int) -> tuple[float, float, str]:
    """The lowest loss up to an epoch, the lowest after it, and both in words."""
    name, curve = _judged_curve(history)
    earlier, latest = curve[:start].min(), curve[start:].min()
    words = (
        f"the lowest {name} was {_digits(earlier)} up to epoch {start}, "
        f"and {_digits(latest)} from there to epoch {len(curve)}"
    )
    return earlier, latest, words


def _since_the_best(history: History) -> str:
    best = int(np.argmin(history.validation_loss))
    held, loss = history.validation_loss, history.loss
    return (
        f"from epoch {best + 1} to {len(loss)}, validation loss went from {_digits(held[best])} to "
        f"{_digits(held[-1])}, while training loss fell from {_digits(loss[best])} to "
        f"{_digits(loss[-1])}"
    )


def _noisy(history: History, yardstick: float) -> Finding | None:
    last, lowest = history.loss[-1], min(history.loss)
    late = history.loss[len(history.loss) // 2 - 1 :]
    rises = np.maximum(np.diff(late), 0).mean()
    # Patience stops a run while its rate is still high, and those late epochs are not kept.
    is_noisy = rises > 0.025 * yardstick and history.stopped_by != "patience"
    if not (is_noisy or last - lowest > 0.2 * max(yardstick, lowest)):
        return None
    evidence = (
        f"late epochs rise by {_digits(rises)} on average, "
        f"and the loss ends at {_digits(last)} against a best of {_digits(lowest)}"
    )
    return Finding(NOISY, evidence, "Divide the learning rate by ten")


def _flat(history: History, yardstick: float) -> Finding | None:
    first, last = history.loss[0], history.loss[-1]
    if not (last > 0.95 * first and last > 0.9 * yardstick > 0):
        return None
    evidence = (
        f"the loss went from {_digits(first)} to {_digits(last)}, "
        f"and answering the mean gives {_digits(yardstick)}"
    )
    advice = "Raise the learning rate, and check that the inputs bear on the targets"
    return Finding(FLAT, evidence, advice)


def _overfitting(history: History, yardstick: float) -> Finding | None:
    held = np.array(history.validation_loss)
    if len(held) == 0 or history.best_epoch is not None:  # then the late epochs are not kept
        return None
    has_risen = held[-1] - held.min() > max(LARGE_CHANGE * held.min(), CLEAR_CHANGE * yardstick)
    if not (has_risen and history.loss[-1] < history.loss[held.argmin()]):
        return None
    advice = "Stop early with patience, or add weight decay or data"
    return Finding("overfitting", _since_the_best(history), advice)


def _improving(history: History, yardstick: float) -> Finding | None:
    earlier, latest, evidence = _before_and_after(history, _last_quarter_start(history))
    fall = earlier - latest
    is_felt = fall > max(CLEAR_CHANGE * abs(earlier), 0.005 * yardstick)
    if not (is_felt or fall > LARGE_CHANGE * abs(earlier)):
        return None
    remedies = {"patience": "Raise the patience", "iterations": "Refine for more iterations"}
    advice = remedies.get(str(history.stopped_by), "Train for more epochs")
    return Finding(IMPROVING, evidence, advice)


def _no_better(history: History, yardstick: float) -> Finding | None:
    name, curve = _judged_curve(history)
    kept = curve[history.kept_epoch - 1]
    if not kept > (1 - CLEAR_CHANGE) * yardstick > 0:
        return None
    evidence = f"the {name} is {_digits(kept)}, and answering the mean gives {_digits(yardstick)}"
    return Finding(NO_BETTER, evidence, "Check that the inputs bear on the targets")


def _stopped_early(history: History, _: float) -> Finding | None:
    loss, kept = history.loss, history.kept_epoch
    is_early = history.stopped_by == "patience" or kept <= _last_quarter_start(history)
    if not (is_early and loss[-1] < (1 - CLEAR_CHANGE) * loss[kept - 1]):
        return None
    advice = f"Epoch {kept} is kept, so more epochs would not help"
    return Finding("stopped before overfitting", _since_the_best(history), advice)
