"""`nunn evaluate` and `nunn predict`."""

import csv
import sys
from pathlib import Path
from typing import Any

import click

from nunn.cli.config import locate
from nunn.cli.terminal import (
    backend_option,
    columns,
    decimal_option,
    json_option,
    note,
    say,
    say_json,
)
from nunn.data.images import image_outcome, read_images, read_pixels
from nunn.data.table_files import read_table
from nunn.errors import DataError
from nunn.loading import load
from nunn.models.outcome import Outcome
from nunn.tables.model import TableModel
from nunn.tables.plain import plain_outcomes
from nunn.tables.table import Table
from nunn.teaching.neuron_model import NeuronModel


def _read(path: Path, decimal: str | None) -> Table:
    table = read_table(path, decimal)
    if table.skipped:
        note(f"Skipped {len(table.skipped):,} empty rows, the first at line {table.skipped[0]}")
    return table


def _outcomes(
    model_file: str, data: str, backend: str | None, decimal: str | None, *, labelled: bool
) -> list[Outcome]:
    model, path = load(model_file, backend), locate(data)
    if isinstance(model, TableModel):
        if path.is_dir():
            raise DataError(
                f"{model_file} was trained on a table, and {data} is a folder: give a table"
            )
        table = _read(path, decimal)
        for column in model.columns:
            if unseen := column.unseen(table):
                note(
                    f"{column.name}: {len(unseen):,} of {len(table):,} rows, "
                    f"such as {unseen[0]!r:.40}, match no level that the model learned"
                )
        return model._outcomes(table, labelled=labelled)
    if isinstance(model, NeuronModel):
        model = model.to_matrix(backend)  # the same numbers, far sooner
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".parquet", ".npz"):
        return plain_outcomes(model, _read(path, decimal), labelled=labelled)
    if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
        raise DataError(f"{data} is a picture: read it with `nunn ocr`")
    if labelled:
        return [image_outcome(model, *read_images(path, "test"))]
    return [image_outcome(model, read_pixels(path))]


def _shown(key: str, value: Any) -> str:
    if value is None:
        return "-"
    if key in ("accuracy", "precision", "recall"):
        return f"{value:.2%}"
    return f"{value:.5g}" if isinstance(value, float) and key != "label" else str(value)


def describe_scores(scores: dict[str, Any]) -> str:
    """Scores as a table, and a table of classes if there are any."""
    text = columns((key, _shown(key, value)) for key, value in scores.items() if key != "classes")
    if classes := scores.get("classes"):
        rows = [[_shown(key, value) for key, value in each.items()] for each in classes]
        text += "\n\n" + columns([list(classes[0]), *rows])
    return text


@click.command()
@click.argument("model")
@click.argument("data")
@backend_option
@decimal_option
@json_option
def evaluate(
    model: str, data: str, backend: str | None, decimal: str | None, as_json: bool
) -> None:
    """Score a model on a table, or on the test pair of a folder of IDX files."""
    scores = {
        each.name: each.scores() for each in _outcomes(model, data, backend, decimal, labelled=True)
    }
    if len(scores) == 1:
        [only] = scores.values()
        say_json(only) if as_json else say(describe_scores(only))
    elif as_json:
        say_json({"targets": scores})
    else:
        say("\n\n".join(f"{name}\n{describe_scores(each)}" for name, each in scores.items()))


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        try:
            float(value)
        except ValueError:
            return f"'{value}"
    return value


@click.command()
@click.argument("model")
@click.argument("data")
@backend_option
@decimal_option
def predict(model: str, data: str, backend: str | None, decimal: str | None) -> None:
    """Write CSV with a prediction for each row of a table, or each test image."""
    outcomes, table = _outcomes(model, data, backend, decimal, labelled=False), []
    for outcome in outcomes:
        suffix = f"_{outcome.name}" if len(outcomes) > 1 else ""
        values = outcome.predicted.tolist()
        if outcome.classes is None or outcome.probabilities is None:
            table.append([f"prediction{suffix}", *map(repr, values)])
            continue
        labels = [_as_text(label) for label in outcome.classes]
        table.append([f"prediction{suffix}", *(labels[number] for number in values)])
        for label, shares in zip(outcome.classes, outcome.probabilities.T.tolist(), strict=True):
            table.append([f"probability{suffix}_{label}", *(f"{share:.7g}" for share in shares)])
    csv.writer(sys.stdout, lineterminator="\n").writerows(zip(*table, strict=True))
    sys.stdout.flush()  # while a closed pipe can still be handled
