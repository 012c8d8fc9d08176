"""Scores in words, for the terminal and for pages."""

from collections.abc import Iterator, Mapping
from typing import Any

from nunn.drawing.numbers import in_digits
from nunn.drawing.sketch import short
from nunn.models.outcome import Outcome
from nunn.models.scores import Scores, positive_class
from nunn.remedies import setting

MAX_RECALLS, LONGEST_LABEL = 10, 48
LOW_RECALL = 0.5
RARE_SHARE = 0.5  # of the rows of the commonest class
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
    """The title of each measure that an outcome has, by key."""
    found = {key: title for key, title in TITLES.items() if outcome.scores.get(key) is not None}
    if "average_precision" in found and outcome.classes and len(outcome.classes) == 2:
        positive = outcome.classes[positive_class(outcome.truth, outcome.classes)]
        found["average_precision"] = f"average precision of {_quoted(positive)}"
    return found


def constant_answer(outcome: Outcome) -> str:
    """What the baseline does."""
    if outcome.quantile:
        return f"always predicting the {outcome.quantile:g} quantile"
    if outcome.classes is None:
        return "always predicting the mean"
    return f"always predicting {_quoted(outcome.classes[outcome.baseline.predicted[0]])}"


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
    return [*lines, *_recalls(outcome.scores["classes"])] if outcome.classes else lines


def _recalls(classes: list[Scores]) -> Iterator[str]:
    """How many rows of each class were found, and what to do if most of a rare one's were not."""
    if not (present := [each for each in classes if each["rows"]]):
        return
    title, listed = "Recall", present
    if len(present) > MAX_RECALLS:
        title = f"Recall of the {MAX_RECALLS} worst of {len(present)} classes"
        listed = sorted(present, key=lambda each: each["recall"])[:MAX_RECALLS]
    found = (
        f"{each['recall']:.1%} of the {each['rows']:,} rows of class {_quoted(each['label'])}"
        for each in listed
    )
    yield f"{title}: the model finds {', '.join(found)}"
    worst = min(present, key=lambda each: each["recall"])
    is_rare = worst["rows"] < RARE_SHARE * max(each["rows"] for each in present)
    if is_rare and worst["recall"] < LOW_RECALL:
        yield (
            f"To find more of class {_quoted(worst['label'])}, at the cost of more false alarms, "
            f"give it more weight, as {setting('class_weight', 'balanced')} does"
        )
