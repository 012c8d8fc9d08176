"""What a run's curves show. The yardstick is the loss of always answering the mean target."""

from collections.abc import Callable, Iterator

import numpy as np

from nunn.backend import Array
from nunn.drawing.numbers import in_digits
from nunn.reports.findings import NO_BETTER, Finding
from nunn.training.history import History

TOO_SHORT, NOISY, FLAT = "too short to judge", "noisy or diverging", "flat from the start"
IMPROVING, UNDECIDED = "still improving", "no clear trend"
TRY_LONGER = "Only a longer run can show whether more epochs would help"
MIN_EPOCHS = 3
MIN_EPOCHS_TO_CONVERGE = 10
CLEAR_CHANGE, LARGE_CHANGE = 0.03, 0.1  # as shares of a loss
NEGLIGIBLE_CHANGE = 0.01  # as a share of the yardstick

# These come from training twenty real tables again for three times as long. Under a cosine, that
# paid if the held-out loss had fallen by a quarter in the second half, or by 8% while it stayed
# close to the training loss. It did not pay after a fall of under 5%. In between, it varied.
STEEP_FALL, GENTLE_FALL, NO_FALL = 0.25, 0.08, 0.05
# The held-out loss over the training loss: up to which they are close, and from which the network
# has learned its rows by heart.
CLOSE_RATIO, OVERFIT_RATIO, MEMORISED_RATIO = 1.25, 2.0, 10.0


def read_curves(
    history: History, yardstick: float, *, is_annealed: bool, held_out_loss: float = np.nan
) -> Iterator[Finding]:
    """Each reading that holds, the weightiest first. There is always one.

    A rate that `is_annealed` has fallen to zero, which levels off any curve. `held_out_loss` is
    that of the trained network, and stands in for a validation curve if there is none.
    """
    if len(history.loss) < MIN_EPOCHS:
        evidence = f"the run has {len(history.loss)} of the {MIN_EPOCHS} epochs needed"
        yield Finding(TOO_SHORT, evidence, "Train for longer")
        return
    yield from _found(history, yardstick, _noisy, _flat, _overfitting)
    # Far below the held-out loss, the training loss is no guide.
    if not history.validation_loss and held_out_loss > OVERFIT_RATIO * history.loss[-1] > 0:
        yield _fitted_closely(history, held_out_loss)
    yield from _found(history, yardstick, _improving, _no_better, _stopped_early)
    yield _ending(history, yardstick, is_annealed=is_annealed)


def _found(
    history: History, yardstick: float, *readings: Callable[[History, float], Finding | None]
) -> Iterator[Finding]:
    return filter(None, (reading(history, yardstick) for reading in readings))


def _fitted_closely(history: History, held_out_loss: float) -> Finding:
    evidence = (
        f"the loss is {_digits(history.loss[-1])} on the training rows, "
        f"and {_digits(held_out_loss)} on held-out ones"
    )
    if held_out_loss < MEMORISED_RATIO * history.loss[-1]:
        return Finding(UNDECIDED, evidence, TRY_LONGER)
    advice = "More epochs would only fit them more closely. Add data, or augment images"
    return Finding("training rows learned by heart", evidence, advice)


def _ending(history: History, yardstick: float, *, is_annealed: bool) -> Finding:
    """From the second half of a run whose last epochs are level."""
    earlier, latest, evidence = _before_and_after(history, len(history.loss) // 2)
    fall = earlier - latest
    is_close = latest <= CLOSE_RATIO * history.loss[history.kept_epoch - 1]
    if is_annealed and fall > (GENTLE_FALL if is_close else STEEP_FALL) * abs(earlier):
        return Finding(IMPROVING, f"{evidence}, as the learning rate ran down", _go_on(history))
    # At a rate that has not run down, level last epochs are evidence in themselves.
    max_fall = NO_FALL if is_annealed else STEEP_FALL
    is_level = fall <= max(max_fall * abs(earlier), NEGLIGIBLE_CHANGE * yardstick)
    if is_level and len(history.loss) >= MIN_EPOCHS_TO_CONVERGE:
        return Finding("converged", evidence, "More epochs will add little")
    return Finding(UNDECIDED, evidence, TRY_LONGER)


def _go_on(history: History) -> str:
    """The advice for a run that is still improving."""
    remedies = {"patience": "Raise the patience", "iterations": "Refine for more iterations"}
    advice = remedies.get(str(history.stopped_by), "Train for more epochs")
    if history.validation_loss:
        return advice
    return f"{advice} with validation rows, which alone can show whether new rows gain too"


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
    return Finding(IMPROVING, evidence, _go_on(history))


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
