"""What a run's learning curves show. The baseline is the loss of always predicting the mean."""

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
# As shares of the baseline: a change that is level, the least that is worth more epochs, the mean
# rise of late epochs that is noise, and the rise above the best epoch that is divergence.
NEGLIGIBLE_CHANGE, FELT_CHANGE, NOISY_RISE, DIVERGING_RISE = 0.01, 0.005, 0.025, 0.2

# These come from training twenty real tables again for three times as long. Under a cosine, that
# paid if the held-out loss had fallen by a quarter in the second half, or by 8% while it stayed
# close to the training loss. It did not pay after a fall of under 5%. In between, it varied.
STEEP_FALL, GENTLE_FALL, NO_FALL = 0.25, 0.08, 0.05
# The held-out loss over the training loss: up to which they are close, and from which the network
# has memorized its rows.
CLOSE_RATIO, OVERFIT_RATIO, MEMORISED_RATIO = 1.25, 2.0, 10.0


def read_curves(
    history: History, baseline: float, *, is_annealed: bool, held_out_loss: float = np.nan
) -> Iterator[Finding]:
    """Each verdict that holds, the most important first. There is always one.

    A rate that `is_annealed` has fallen to zero, which levels off any curve. `held_out_loss` is
    that of the trained network, and stands in for a validation curve if there is none.
    """
    if len(history.loss) < MIN_EPOCHS:
        evidence = f"the run has {len(history.loss)} of the {MIN_EPOCHS} epochs needed"
        yield Finding(TOO_SHORT, evidence, "Train for longer")
        return
    yield from _found(history, baseline, _noisy, _flat, _overfitting)
    # Far below the held-out loss, the training loss is no guide.
    if not history.validation_loss and held_out_loss > OVERFIT_RATIO * history.loss[-1] > 0:
        yield _fitted_closely(history, held_out_loss)
    yield from _found(history, baseline, _improving, _no_better, _stopped_early)
    yield _ending(history, baseline, is_annealed=is_annealed)


def _found(
    history: History, baseline: float, *readings: Callable[[History, float], Finding | None]
) -> Iterator[Finding]:
    return filter(None, (reading(history, baseline) for reading in readings))


def _fitted_closely(history: History, held_out_loss: float) -> Finding:
    evidence = (
        f"the loss is {_digits(history.loss[-1])} on the training rows, "
        f"and {_digits(held_out_loss)} on held-out ones"
    )
    if held_out_loss < MEMORISED_RATIO * history.loss[-1]:
        return Finding(UNDECIDED, evidence, TRY_LONGER)
    advice = "More epochs would only fit them more closely. Add data, or augment images"
    return Finding("training rows learned by heart", evidence, advice)


def _ending(history: History, baseline: float, *, is_annealed: bool) -> Finding:
    """The verdict on a run whose last epochs are level, from its second half."""
    earlier, latest, evidence = _before_and_after(history, len(history.loss) // 2)
    fall = earlier - latest
    is_close = latest <= CLOSE_RATIO * history.loss[history.kept_epoch - 1]
    if is_annealed and fall > (GENTLE_FALL if is_close else STEEP_FALL) * abs(earlier):
        return Finding(
            IMPROVING, f"{evidence}, while the learning rate decayed", _advice_to_continue(history)
        )
    # At a rate that has not run down, level last epochs are evidence in themselves.
    max_fall = NO_FALL if is_annealed else STEEP_FALL
    is_level = fall <= max(max_fall * abs(earlier), NEGLIGIBLE_CHANGE * baseline)
    if is_level and len(history.loss) >= MIN_EPOCHS_TO_CONVERGE:
        return Finding("converged", evidence, "More epochs will add little")
    return Finding(UNDECIDED, evidence, TRY_LONGER)


def _advice_to_continue(history: History) -> str:
    """The advice for a run that is still improving."""
    remedies = {"patience": "Raise the patience", "iterations": "Refine for more iterations"}
    advice = remedies.get(str(history.stopped_by), "Train for more epochs")
    if history.validation_loss:
        return advice
    return f"{advice}, and add validation rows to check that it is not overfitting"


def _digits(loss: float) -> str:
    return in_digits(loss, 3)


def _judged_curve(history: History) -> tuple[str, Array]:
    """The name and the losses of the validation curve, or else of the training curve."""
    if history.validation_loss:
        return "validation loss", np.array(history.validation_loss)
    return "loss", np.array(history.loss)


def _last_quarter_start(history: History) -> int:
    return len(history.loss) - max(1, len(history.loss) // 4)


def _before_and_after(history: History, start: int) -> tuple[float, float, str]:
    """The lowest loss up to an epoch, the lowest after it, and the change in words."""
    name, curve = _judged_curve(history)
    earlier, latest = curve[:start].min(), curve[start:].min()
    words = f"the {name} reached {_digits(earlier)} by epoch {start} of {len(curve)}, and "
    if earlier - latest > NEGLIGIBLE_CHANGE * abs(earlier):
        return earlier, latest, f"{words}then fell further, to {_digits(latest)}"
    words += f"later epochs lowered it by under {NEGLIGIBLE_CHANGE:.0%}"
    return earlier, latest, words


def _since_the_best(history: History) -> str:
    best = int(np.argmin(history.validation_loss))
    held, loss = history.validation_loss, history.loss
    return (
        f"from epoch {best + 1} to {len(loss)}, validation loss went from {_digits(held[best])} to "
        f"{_digits(held[-1])}, while training loss fell from {_digits(loss[best])} to "
        f"{_digits(loss[-1])}"
    )


def _noisy(history: History, baseline: float) -> Finding | None:
    last, lowest = history.loss[-1], min(history.loss)
    late = history.loss[len(history.loss) // 2 - 1 :]
    rises = np.maximum(np.diff(late), 0).mean()
    # Patience stops a run while its rate is still high, and those late epochs are not kept.
    is_noisy = rises > NOISY_RISE * baseline and history.stopped_by != "patience"
    if not (is_noisy or last - lowest > DIVERGING_RISE * max(baseline, lowest)):
        return None
    evidence = (
        f"late epochs rise by {_digits(rises)} on average, "
        f"and the loss ends at {_digits(last)} against a best of {_digits(lowest)}"
    )
    return Finding(NOISY, evidence, "Divide the learning rate by ten")


def _flat(history: History, baseline: float) -> Finding | None:
    first, last = history.loss[0], history.loss[-1]
    if not (last > (1 - NO_FALL) * first and last > (1 - LARGE_CHANGE) * baseline > 0):
        return None
    evidence = (
        f"the loss went from {_digits(first)} to {_digits(last)}, "
        f"and always predicting the mean gives {_digits(baseline)}"
    )
    advice = "Raise the learning rate, and check that the inputs are related to the targets"
    return Finding(FLAT, evidence, advice)


def _overfitting(history: History, baseline: float) -> Finding | None:
    held = np.array(history.validation_loss)
    if len(held) == 0 or history.best_epoch is not None:  # then the late epochs are not kept
        return None
    has_risen = held[-1] - held.min() > max(LARGE_CHANGE * held.min(), CLEAR_CHANGE * baseline)
    if not (has_risen and history.loss[-1] < history.loss[held.argmin()]):
        return None
    advice = "Stop early with patience, or add weight decay or data"
    return Finding("overfitting", _since_the_best(history), advice)


def _improving(history: History, baseline: float) -> Finding | None:
    earlier, latest, evidence = _before_and_after(history, _last_quarter_start(history))
    fall = earlier - latest
    is_felt = fall > max(CLEAR_CHANGE * abs(earlier), FELT_CHANGE * baseline)
    if not (is_felt or fall > LARGE_CHANGE * abs(earlier)):
        return None
    return Finding(IMPROVING, evidence, _advice_to_continue(history))


def _no_better(history: History, baseline: float) -> Finding | None:
    name, curve = _judged_curve(history)
    kept = curve[history.kept_epoch - 1]
    if not kept > (1 - CLEAR_CHANGE) * baseline > 0:
        return None
    evidence = (
        f"the {name} is {_digits(kept)}, and always predicting the mean gives {_digits(baseline)}"
    )
    return Finding(NO_BETTER, evidence, "Check that the inputs are related to the targets")


def _stopped_early(history: History, _baseline: float) -> Finding | None:
    loss, kept = history.loss, history.kept_epoch
    # An ensemble may keep a checkpoint from before the network's own best epoch.
    _, curve = _judged_curve(history)
    best = max(kept, int(curve.argmin()) + 1)
    is_early = history.stopped_by == "patience" or best <= _last_quarter_start(history)
    if not (is_early and loss[-1] < (1 - CLEAR_CHANGE) * loss[best - 1]):
        return None
    advice = f"The weights of epoch {kept} are kept, so more epochs would not help"
    return Finding("stopped before overfitting", _since_the_best(history), advice)
