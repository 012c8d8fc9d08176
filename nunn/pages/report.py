"""One self-contained page about a training run."""

from html import escape
from typing import Any

import numpy as np

from nunn.drawing.curves import Chart, curves_svg
from nunn.drawing.network_svg import network_svg
from nunn.drawing.sketch import short
from nunn.models.outcome import Outcome
from nunn.models.scores import confusion_matrix
from nunn.pages.markup import card, page, tiles
from nunn.reports.diagnosis import Diagnosis
from nunn.training.history import History

MOST_CLASSES, MOST_MISTAKES, MOST_POINTS = 30, 24, 3000


def _table(rows: list[list[str]]) -> str:
    return f"<table>{''.join(f'<tr>{chr(32).join(row)}</tr>' for row in rows)}</table>"


def _confusion(outcome: Outcome, labels: list[str]) -> str:
    assert outcome.actual is not None
    counts = confusion_matrix(outcome.actual, outcome.predicted, len(labels))
    mistakes = counts - np.diag(counts.diagonal())
    shown = np.sort(np.argsort(-mistakes.sum(axis=1), kind="stable")[:MOST_CLASSES])
    rows = [["<th></th>", *(f"<th>{escape(labels[k])}</th>" for k in shown)]]
    for i in shown:
        rows.append([f"<th>{escape(labels[i])}</th>"])
        for j in shown:
            rgb, most = ("20 150 90", counts[i].sum()) if i == j else ("226 50 140", mistakes.max())
            shade = 0.55 * counts[i, j] / max(most, 1)
            rows[-1].append(
                f'<td style="background:rgb({rgb} / {shade:.2f})">{counts[i, j] or "·"}</td>'
            )
    part = ""
    if len(shown) < len(labels):
        part = f" These are the {len(shown)} most mistaken of {len(labels)} classes."
    return (
        f"{_table(rows)}<small>Rows are the actual classes, "
        f"and columns the predicted ones.{part}</small>"
    )


def _mistakes(outcome: Outcome, labels: list[str]) -> str:
    actual, predicted, shares = outcome.actual, outcome.predicted, outcome.probabilities
    assert actual is not None and shares is not None
    wrong = np.flatnonzero((actual != predicted) & (actual >= 0))
    worst = wrong[np.argsort(shares[wrong, actual[wrong]])][:MOST_MISTAKES]
    if len(worst) == 0:
        return "<p>There are none.</p>"
    if outcome.images is not None and outcome.images.ndim == 3:
        return tiles(
            [
                (255 - outcome.images[k], f"{labels[actual[k]]} read as {labels[predicted[k]]}")
                for k in worst
            ]
        )
    rows = [[f"<th>{title}</th>" for title in ("actual", "predicted", "with probability")]]
    for k in worst[:10]:
        cells = labels[actual[k]], labels[predicted[k]], f"{shares[k].max():.1%}"
        rows.append([f"<td>{escape(cell)}</td>" for cell in cells])
    return _table(rows)


def _scatter(outcome: Outcome) -> str:
    assert outcome.actual is not None
    both = np.concatenate([outcome.actual, outcome.predicted])
    ends = np.array([both.min(), both.max()])
    step = -(-len(outcome.actual) // MOST_POINTS)
    chart = Chart(ends, ends, "actual")
    chart.draw(ends, ends, 'stroke="#94a3b8" stroke-dasharray="4 4"')
    dots = 'stroke="#e2328c" stroke-opacity=".55" stroke-width="3"'
    chart.draw(outcome.actual[::step], outcome.predicted[::step], dots, joined=False)
    return chart.svg("Predicted against actual")


def report_page(
    name: str,
    model: Any,
    history: History,
    diagnosis: Diagnosis,
    outcomes: list[Outcome],
    rows: str,
) -> str:
    """`rows` says which rows the outcomes are of."""
    findings = "".join(
        f"<p><b>{escape(kind[0].upper() + kind[1:])}:</b> {escape(evidence)}. {escape(advice)}.</p>"
        for kind, evidence, advice in [diagnosis.verdict, *diagnosis.problems]
    )
    scores = "".join(
        f"<p><b>{escape(each.name)}</b>, on {escape(rows)}: {each.summary()}.</p>"
        for each in outcomes
    )
    body = card("Findings", scores + findings, wide=True)
    body += card("Cost", curves_svg(history.curves())) + card(
        "Network", network_svg(model.sketch())
    )
    for outcome in outcomes:
        body += '<div style="flex-basis:100%;margin:-8px"></div>'
        if outcome.classes is None:
            body += card(f"Predicted against actual: {outcome.name}", _scatter(outcome))
        else:
            labels = [short(label, 16) for label in outcome.classes]
            body += card(f"Confusion matrix: {outcome.name}", _confusion(outcome, labels))
            body += card("Worst mistakes", _mistakes(outcome, labels))
    return page(name, f"{len(history.loss):,} epochs in {sum(history.seconds):.1f} s", body)
