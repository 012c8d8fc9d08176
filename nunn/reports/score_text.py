"""Scores in words, for the terminal and for pages."""

from collections.abc import Mapping
from typing import Any

from nunn.drawing.numbers import in_digits
from nunn.drawing.sketch import short
from nunn.models.outcome import Outcome
from nunn.models.scores import Scores, positive_class

MAX_RECALLS, LONGEST_LABEL = 10, 48
TITLES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
    "average_precision": "average precision",
    "pinball": "pinball loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}


def shown(key: str, value: Any) -> str:
    """One score, with the digits that suit it."""
    if value is None:
        return "-"
    if key in ("accuracy", "precision", "recall"):
        return f"{value:.2%}"
    if key in ("auc", "average_precision", "r2"):
        return f"{value:z.3f}"
    return in_digits(value) if key in TITLES else str(value)


def _quoted(label: object) -> str:
    return short(repr(label), LONGEST_LABEL)


def titles(outcome: Outcome) -> dict[str, str]:
    """Of the measures that it has, by key."""
    found = {key: title for key, title in TITLES.items() if outcome.scores.get(key) is not None}
    if "average_precision" in found and outcome.classes and len(outcome.classes) == 2:
        positive = outcome.classes[positive_class(outcome.truth, outcome.classes)]
        found["average_precision"] = f"average precision of {_quoted(positive)}"
    return found


def constant_answer(outcome: Outcome) -> str:
    """What the baseline does."""
    if outcome.quantile:
        return f"always answering the {outcome.quantile:g} quantile"
    if outcome.classes is None:
        return "always answering the mean"
    return f"always answering {_quoted(outcome.classes[outcome.baseline.predicted[0]])}"


def in_a_line(scores: Scores, titles: Mapping[str, str] = TITLES) -> str:
    """The measures that have a title."""
    keys = [key for key in titles if scores.get(key) is not None]
    return ", ".join(f"{titles[key]} {shown(key, scores[key])}" for key in keys)


def score_lines(outcome: Outcome) -> list[str]:
    """The model's scores, the baseline's and, for classes, their recalls."""
    lines = [
        in_a_line(outcome.scores, titles(outcome)),
        f"Baseline, {constant_answer(outcome)}: {in_a_line(outcome.scores['baseline'])}",
    ]
    return [*lines, _recalls(outcome.scores["classes"])] if outcome.classes else lines


def _recalls(classes: list[Scores]) -> str:
    present = [each for each in classes if each["rows"]]
    title = "Recall"
    if len(present) > MAX_RECALLS:
        title = f"The lowest recalls, of {len(present)}"
        present = sorted(present, key=lambda each: each["recall"])[:MAX_RECALLS]
    recalls = ", ".join(
        f"{short(each['label'], LONGEST_LABEL)} {each['recall']:.1%}" for each in present
    )
    return f"{title}: {recalls or 'no row has a known class'}"
