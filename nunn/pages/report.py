"""One self-contained page about a training run. Each function gives what one card shows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from nunn.backend import Array
from nunn.drawing.chart import Line, chart
from nunn.drawing.curves import curves_chart
from nunn.drawing.network_svg import network_svg
from nunn.drawing.numbers import alike, linear_axis, showing_difference
from nunn.drawing.sketch import short, sketch, told_apart
from nunn.markup import render
from nunn.models.outcome import Outcome, loss_name
from nunn.models.scores import confusion_matrix, positive_class
from nunn.notices import Notice
from nunn.pages.pictures import picture
from nunn.reports.score_text import constant_answer, shown, titles
from nunn.runs.review import Review, Scored

MAX_CLASSES, MAX_COLUMNS, MAX_POINTS = 30, 20, 3000
MAX_MISTAKES, MAX_PICTURES, WORST_POINTS = 10, 24, 50
LONGEST_LABEL, LONGEST_HEADING = 80, 8  # a confusion matrix numbers its columns past the second
CALIBRATION_BINS, MIN_BIN_ROWS = 10, 20


class Heading(NamedTuple):
    """What the page is about."""

    model: str  # the file's name
    data: str
    training: str  # what was trained and for how long, in words


def report_page(
    heading: Heading,
    reviews: Sequence[Review],
    importances: Mapping[str, Mapping[str, float]],
    notices: Sequence[Notice],
) -> str:
    """`importances` are by target, and then by column."""
    job = reviews[0].student or reviews[0].job
    drawing = sketch(job.net.network(), job.labels.inputs, job.labels.outputs)
    return render(
        "report.html",
        heading=heading,
        notices=notices,
        targets=[_cards(review, importances.get(review.target, {})) for review in reviews],
        network=network_svg(drawing),
        network_name=job.name,
    )


def _cards(review: Review, importances: Mapping[str, float]) -> dict[str, Any]:
    scored = review.scored[0]
    outcome, history = scored.outcome, review.history
    cards = {
        "review": review,
        "scores": list(map(_scores, review.scored)),
        "columns": _ranking(importances),
        "unranked": max(0, len(importances) - MAX_COLUMNS),
        "loss": loss_name(has_classes=bool(outcome.classes), quantile=outcome.quantile),
        "cost": curves_chart(history.curves(), history.kept_epoch),
    }
    if outcome.classes is None:
        return cards | {"scatter": _scatter(outcome), "mistakes": _largest_errors(scored)}
    labels = told_apart(outcome.classes, LONGEST_LABEL)
    return cards | {
        "confusion": _confusion(outcome, labels),
        "calibration": _calibration(outcome),
        **_wrong_classes(scored, labels),
    }


def _scores(scored: Scored) -> dict[str, Any]:
    scores = scored.outcome.scores
    return {
        "rows": scored.rows,
        "count": scores["rows"],
        "baseline": constant_answer(scored.outcome),
        "measures": [
            (title, shown(key, scores[key]), shown(key, scores["baseline"][key]))
            for key, title in titles(scored.outcome).items()
        ],
    }


def _ranking(importances: Mapping[str, float]) -> list[tuple[str, str, float]]:
    """Each column's name, its added loss, and the length of its bar."""
    most = max([0.0, *importances.values()]) or 1
    bars = [max(0, loss / most) for loss in importances.values()]
    return list(zip(importances, alike(importances.values()), bars, strict=True))[:MAX_COLUMNS]


def _confusion(outcome: Outcome, labels: list[str]) -> dict[str, Any]:
    counts = confusion_matrix(outcome.truth, outcome.predicted, len(labels))
    mistakes = counts - np.diag(counts.diagonal())
    kept = np.sort(np.argsort(-mistakes.sum(axis=1), kind="stable")[:MAX_CLASSES])
    shades = np.sqrt(counts / np.maximum(1, counts.sum(axis=1, keepdims=True)))
    recalls = [shown("recall", each["recall"]) for each in outcome.scores["classes"]]
    return {
        "labels": [labels[k] for k in kept],
        "is_numbered": max(map(len, labels)) > LONGEST_HEADING,
        "counts": counts[np.ix_(kept, kept)].tolist(),
        "shades": shades[np.ix_(kept, kept)].tolist(),
        "recalls": [recalls[k] for k in kept],
        "classes": len(labels),
    }


def _calibration(outcome: Outcome) -> Markup:
    """How often something came true, in bands of rows that were given a similar probability."""
    assert outcome.classes is not None and outcome.probabilities is not None
    if len(outcome.classes) == 2:
        positive = positive_class(outcome.truth, outcome.classes)
        given, came_true = outcome.probabilities[:, positive], outcome.truth == positive
        what = short(outcome.classes[positive], 20)
    else:
        given, came_true = outcome.probabilities.max(axis=1), outcome.truth == outcome.predicted
        what = "the predicted class"
    bands = _bands(given)
    xs, ys = (np.array([each[band].mean() for band in bands]) for each in (given, came_true))
    lines = [Line(xs, ys, "validation"), Line(xs, ys, "validation marks")]
    return _beside_the_diagonal(f"probability of {what}", "share that came true", lines, least=0)


def _bands(values: Array) -> list[Array]:
    """The rows in equal stretches of their range. A stretch with few rows joins the next."""
    order = np.argsort(values)
    edges = np.linspace(values.min(), values.max(), CALIBRATION_BINS + 1)
    starts = [0]
    for start in np.searchsorted(values[order], edges[1:-1]):
        if min(start - starts[-1], len(values) - start) >= MIN_BIN_ROWS:
            starts.append(start)
    return np.split(order, starts[1:])


def _scatter(outcome: Outcome) -> dict[str, Any]:
    """Of a large table, the worst rows and a random sample of the others."""
    worst, others = np.split(np.argsort(-outcome.row_losses(), kind="stable"), [WORST_POINTS])
    sample = np.random.default_rng(0).permutation(others)[: MAX_POINTS - WORST_POINTS]
    rows = np.concatenate([worst, sample])
    dots = Line(outcome.truth[rows], outcome.predicted[rows], "validation dots")
    caption = ""
    if len(sample) < len(others):
        caption = (
            f"Of {len(outcome.truth):,} rows, these are the {len(worst)} with the largest errors "
            f"and a random {len(sample):,} of the others."
        )
    return {"chart": _beside_the_diagonal("actual", "predicted", [dots]), "caption": caption}


def _beside_the_diagonal(
    x_title: str, y_title: str, lines: list[Line], least: float = np.inf
) -> Markup:
    both = np.concatenate([lines[0].xs, lines[0].ys])
    axis = linear_axis(both.min(initial=least), both.max())
    ends = np.array([axis.ticks[0], axis.ticks[-1]])
    return chart((x_title, axis), (y_title, axis), [Line(ends, ends, "guide"), *lines])


def _worst_first(outcome: Outcome) -> Array:
    order = np.argsort(-outcome.row_losses(), kind="stable")
    return np.asarray(order[outcome.predicted[order] != outcome.truth[order]])


def _largest_errors(scored: Scored) -> list[tuple[str, ...]]:
    outcome = scored.outcome
    worst = _worst_first(outcome)[:MAX_MISTAKES]
    pairs = np.column_stack([outcome.truth[worst], outcome.predicted[worst]])
    as_text = outcome.as_text or (lambda pair: showing_difference(*pair))
    return [(scored.row_name(k), *as_text(pair)) for k, pair in zip(worst, pairs, strict=True)]


def _wrong_classes(scored: Scored, labels: list[str]) -> dict[str, Any]:
    """Pictures of the images, or else a table of the rows."""
    outcome = scored.outcome
    assert outcome.probabilities is not None
    worst = _worst_first(outcome)[:MAX_PICTURES]
    actual = [labels[k] if k >= 0 else "an unseen class" for k in outcome.truth[worst]]
    predicted = [labels[k] for k in outcome.predicted[worst]]
    rows = list(zip(worst, actual, predicted, strict=True))
    if outcome.images is not None and outcome.images.ndim == 3 and rows:
        images = outcome.images
        return {
            "pictures": [
                (picture(255 - images[k]), f"{scored.row_name(k)}: {truth} read as {answer}")
                for k, truth, answer in rows
            ]
        }
    return {
        "mistakes": [
            (scored.row_name(k), truth, f"{answer} ({outcome.probabilities[k].max():.1%})")
            for k, truth, answer in rows[:MAX_MISTAKES]
        ]
    }
