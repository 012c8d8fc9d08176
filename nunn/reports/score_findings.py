"""What the scores on held-out rows show."""

import numpy as np

from nunn.backend import Array
from nunn.models.outcome import Outcome
from nunn.models.scores import class_counts
from nunn.reports.findings import NO_BETTER, Finding
from nunn.reports.score_text import TITLES, constant_answer, shown

MIN_ROWS = 10
MIN_AUC = 0.52  # however many the rows, since the choice of an epoch alone can give less
STANDARD_ERRORS = 2.5  # a gain of fewer could be chance
CLEAR_GAIN = 0.2  # as a share of the baseline's loss: enough, however few the rows
CLEAR_DRIFT = 1.3  # times the loss on shuffled rows


def against_the_baseline(outcome: Outcome, *, is_weighted: bool) -> Finding | None:
    """A finding if a constant answer does as well. Class weights give up accuracy on purpose."""
    rows = len(outcome.truth)
    if rows < MIN_ROWS or np.ptp(outcome.truth) == 0:
        evidence = f"{rows:,} were scored, with {len(np.unique(outcome.truth))} different targets"
        return Finding("too few rows to judge", evidence, "Score more rows")
    evidence = _comparison(outcome, "accuracy" if outcome.classes else _key_of_loss(outcome))
    if not _has_skill(outcome, is_weighted=is_weighted):
        if outcome.loss() < outcome.baseline.loss():
            evidence += ", and any gain could be chance"
        elif outcome.classes:
            evidence += f", with a better {TITLES['log_loss']}"
        advice = "Check that the inputs predict the target, and that these rows are like the others"
        return Finding(NO_BETTER, evidence, advice)
    if not outcome.classes or is_weighted:
        return None
    hits, baseline_hits = (each.predicted == each.truth for each in (outcome, outcome.baseline))
    if _is_clear_gain(~hits, ~baseline_hits):
        return None
    baseline = shown("log_loss", outcome.scores["baseline"]["log_loss"])
    evidence += f", yet its probabilities have {_measure(outcome, 'log_loss')}, against {baseline}"
    advice = "Use the probabilities, or set class weights, so that rare classes are predicted"
    return Finding("no more accurate than a constant", evidence, advice)


def against_the_latest(shuffled: Outcome, latest: Outcome, advice: str) -> Finding | None:
    """A finding if rows from after the training rows are clearly harder than shuffled ones."""
    if not is_clearly_worse(latest, shuffled, CLEAR_DRIFT):
        return None
    key = _key_of_loss(latest)
    evidence = f"they have {_measure(latest, key)}, and shuffled rows {_measure(shuffled, key)}"
    return Finding("worse on the latest rows", evidence, advice)


def is_clearly_worse(outcome: Outcome, other: Outcome, factor: float) -> bool:
    """Whether its loss is over that many times the other's, and higher beyond chance."""
    if min(len(outcome.truth), len(other.truth)) < MIN_ROWS:
        return False
    is_beyond_chance = is_above_zero(outcome.row_losses() - other.row_losses().mean())
    return is_beyond_chance and outcome.loss() > factor * other.loss()


def _key_of_loss(outcome: Outcome) -> str:
    return "log_loss" if outcome.classes else "pinball" if outcome.quantile else "rmse"


def _measure(outcome: Outcome, key: str) -> str:
    return f"{TITLES[key]} {shown(key, outcome.scores[key])}"


def _comparison(outcome: Outcome, key: str) -> str:
    return (
        f"the model has {_measure(outcome, key)}, and {constant_answer(outcome)} gives "
        f"{shown(key, outcome.scores['baseline'][key])}"
    )


def _has_skill(outcome: Outcome, *, is_weighted: bool) -> bool:
    if _is_clear_gain(outcome.row_losses(), outcome.baseline.row_losses()):
        return True
    if not outcome.classes or (auc := outcome.scores["auc"]) is None:
        return False
    # Class weights spoil the log loss, but not the ranking.
    if not is_weighted and outcome.loss() >= outcome.baseline.loss():
        return False
    counts = class_counts(outcome.truth, len(outcome.classes))
    counts = counts[counts > 0]
    variances = 1 / (12 * counts) + 1 / (12 * (len(outcome.truth) - counts))  # of a random AUC
    # The classes' AUCs are tied to each other, so that two classes have only one.
    standard_error = (variances.mean() / max(1, len(counts) - 1)) ** 0.5
    return bool(auc > max(MIN_AUC, 0.5 + STANDARD_ERRORS * standard_error))


def _is_clear_gain(losses: Array, baseline_losses: Array) -> bool:
    gains = np.subtract(baseline_losses, losses, dtype=float)
    return bool(gains.mean() > CLEAR_GAIN * baseline_losses.mean()) or is_above_zero(gains)


def is_above_zero(values: Array, standard_errors: float = STANDARD_ERRORS) -> bool:
    """Whether their mean is above zero, beyond chance."""
    return bool(values.mean() > standard_errors * values.std() / len(values) ** 0.5)
