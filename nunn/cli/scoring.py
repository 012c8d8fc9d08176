"""`nunn evaluate` and `nunn explain`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from nunn.cli.config import locate
from nunn.cli.sources import is_table, labelled_rows, open_model
from nunn.cli.terminal import (
    backend_option,
    columns,
    file_options,
    json_option,
    say,
    say_json,
    tell,
)
from nunn.drawing.numbers import alike
from nunn.errors import ConfigError
from nunn.images.folders import read_images
from nunn.images.model import image_outcome
from nunn.models.model import Model
from nunn.models.outcome import Outcome, loss_name
from nunn.reports.score_text import constant_answer, shown, titles
from nunn.tables.columns.targets import Target
from nunn.tables.io.files import FileOptions, read_whole
from nunn.tables.model import Explanation, TableModel
from nunn.tables.plain import PlainReader


def _say_by_target(results: Mapping[str, Any], *, as_json: bool) -> None:
    """Texts, or data for JSON. A lone target needs no name."""
    if len(results) == 1:
        [only] = results.values()
        show: Callable[[Any], None] = say_json if as_json else say
        show(only)
    elif as_json:
        say_json({"targets": results})
    else:
        say("\n\n".join(f"{name}\n{text}" for name, text in results.items()))


def _outcomes(model: Model | TableModel, path: Path, options: FileOptions) -> list[Outcome]:
    if isinstance(model, TableModel):
        return model.outcomes(*labelled_rows(model, path, options))
    if is_table(model, path):
        table = read_whole(path, options)
        tell(table.notices)
        reader = PlainReader(model, table, labelled=True)
        inputs, actual = reader.read(table)
        return reader.outcomes(table, actual, model.predict(inputs))
    return [image_outcome(model, *read_images(path, "test"))]


def _describe_scores(outcome: Outcome) -> str:
    """A table of the scores beside the baseline's, and one of the classes if there are any."""
    scores = outcome.scores
    rows = [["", "model", f"baseline, {constant_answer(outcome)}"], ["rows", scores["rows"]]]
    for key, title in titles(outcome).items():
        rows.append([title, shown(key, scores[key]), shown(key, scores["baseline"][key])])
    if not (classes := scores.get("classes")):
        return columns(rows)
    by_class = [[shown(key, value) for key, value in each.items()] for each in classes]
    return f"{columns(rows)}\n\n{columns([list(classes[0]), *by_class])}"


@click.command()
@click.argument("model")
@click.argument("data")
@backend_option
@file_options
@json_option
def evaluate(model: str, data: str, backend: str | None, as_json: bool, **options: Any) -> None:
    """Score a model on a table, or on the test pair of a folder of IDX files."""
    outcomes = _outcomes(open_model(model, backend), locate(data), FileOptions(**options))
    results = {each.name: each.scores if as_json else _describe_scores(each) for each in outcomes}
    _say_by_target(results, as_json=as_json)


def _describe_explanation(target: Target, explanation: Explanation) -> str:
    loss = loss_name(has_classes=bool(target.classes), quantile=target.quantile)
    heading = f"{loss} added when shuffled"
    rows = zip(explanation.importances, alike(explanation.importances.values()), strict=True)
    return "\n\n".join([columns([("column", heading), *rows]), *map(str, explanation.findings)])


def _as_data(explanation: Explanation) -> dict[str, Any]:
    findings = [finding._asdict() for finding in explanation.findings]
    return {"importances": explanation.importances, "findings": findings}


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@backend_option
@file_options
@json_option
def explain(model_file: str, data: str, backend: str | None, as_json: bool, **options: Any) -> None:
    """Rank a table's columns by how much a model needs them. DATA must have the target."""
    model = open_model(model_file, backend)
    if not isinstance(model, TableModel):
        raise ConfigError(f"{model_file} has no columns to rank: give a model trained on a table")
    explanations = model.explain(*labelled_rows(model, locate(data), FileOptions(**options)))
    results = {
        target.name: _as_data(each) if as_json else _describe_explanation(target, each)
        for target, each in zip(model.targets, explanations.values(), strict=True)
    }
    _say_by_target(results, as_json=as_json)
