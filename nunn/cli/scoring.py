"""`nunn evaluate` and `nunn predict`."""

import csv
import io
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import click
import numpy as np

from nunn.cli.config import holds_images, locate
from nunn.cli.terminal import (
    backend_option,
    columns,
    file_options,
    json_option,
    note,
    say,
    say_json,
)
from nunn.errors import DataError
from nunn.formats.loading import load
from nunn.images.folders import read_images, read_pixels
from nunn.images.model import image_outcome
from nunn.models.model import Model
from nunn.models.outcome import Outcome
from nunn.tables.features import Features
from nunn.tables.model import TableModel
from nunn.tables.plain import PlainReader
from nunn.tables.schema import SchemaReader
from nunn.tables.sources.files import FileOptions, has_table_name, read_blocks, read_whole
from nunn.tables.sources.layout import Expected
from nunn.tables.table import Table
from nunn.teaching.neuron_model import NeuronModel

BLOCK_OUTPUTS = 100_000  # numbers that are turned into text at a time
SPOOL_BYTES = 1 << 20


def _load(model_file: str, backend: str | None) -> Model | TableModel:
    model: Model | TableModel = load(model_file, backend)
    if isinstance(model, TableModel):
        model.warn_if_unfinished()
    # As a matrix network it gives the same numbers, far sooner.
    return model.to_matrix(backend) if isinstance(model, NeuronModel) else model


def _is_table(model: Model | TableModel, path: Path) -> bool:
    if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
        raise DataError(f"{path} is a picture: read it with `nunn ocr`")
    if isinstance(model, TableModel):
        return True
    return not holds_images(path) if path.is_dir() else has_table_name(path)


def _blocks(path: Path, options: FileOptions, expected: Expected) -> Iterator[Table]:
    skipped, first = 0, None
    for block in read_blocks(path, options, expected):
        skipped += len(block.skipped)
        first = first or next(iter(block.skipped), None)
        yield block
    if skipped:
        note(f"Skipped {skipped:,} empty rows, the first at line {first}")


def _labelled_outcomes(
    model: Model | TableModel, path: Path, options: FileOptions
) -> list[Outcome]:
    if isinstance(model, TableModel):
        reader = SchemaReader(model.schema, labelled=True)
        blocks = map(reader.read, _blocks(path, options, model.schema.expected()))
        inputs, actual = zip(*blocks, strict=True)
        for remark in reader.notes():
            note(remark)
        features = Features(model.schema.encoder, np.concatenate([each.values for each in inputs]))
        return model.outcomes(features, np.concatenate(actual))
    if _is_table(model, path):
        table = read_whole(path, options)
        return PlainReader(model, table, labelled=True).outcomes(table)
    return [image_outcome(model, *read_images(path, "test"))]


def _predictions(
    model: Model | TableModel, path: Path, options: FileOptions
) -> Iterator[list[Outcome]]:
    """Each target's outcome, for one block of rows after another."""
    if not _is_table(model, path) and isinstance(model, Model):
        yield [image_outcome(model, read_pixels(path))]
    elif isinstance(model, TableModel):
        reader = SchemaReader(model.schema, labelled=False)
        outputs = sum(target.width for target in model.targets)
        for block in _blocks(path, options, model.schema.expected()):
            features, _ = reader.read(block)
            yield from (model.outcomes(features.take(rows)) for rows in _parts(len(block), outputs))
        for remark in reader.notes():
            note(remark)
    else:
        plain = None
        for block in _blocks(path, options, Expected()):
            plain = plain or PlainReader(model, block, labelled=False)
            parts = _parts(len(block), model.sizes[-1])
            yield from (plain.outcomes(block.take(rows)) for rows in parts)


def _parts(rows: int, outputs: int) -> Iterator[slice]:
    """Runs of rows that give no more than a block of outputs."""
    size = max(1, BLOCK_OUTPUTS // outputs)
    return (slice(start, start + size) for start in range(0, rows, size))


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
@file_options
@json_option
def evaluate(model: str, data: str, backend: str | None, as_json: bool, **options: Any) -> None:
    """Score a model on a table, or on the test pair of a folder of IDX files."""
    outcomes = _labelled_outcomes(_load(model, backend), locate(data), FileOptions(**options))
    scores = {outcome.name: outcome.scores() for outcome in outcomes}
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


def _header(outcomes: list[Outcome]) -> list[str]:
    names = []
    for outcome in outcomes:
        suffix = f"_{outcome.name}" if len(outcomes) > 1 else ""
        names.append(f"prediction{suffix}")
        names += [f"probability{suffix}_{label}" for label in outcome.classes or []]
    return names


def _rows(outcomes: list[Outcome]) -> Iterable[Sequence[Any]]:
    table: list[Any] = []
    for outcome in outcomes:
        values = outcome.predicted.tolist()
        if outcome.classes is None or outcome.probabilities is None:
            table.append(values)
            continue
        labels = [_as_text(label) for label in outcome.classes]
        table.append(map(labels.__getitem__, values))
        table += [map("{:.7g}".format, shares) for shares in outcome.probabilities.T.tolist()]
    return zip(*table, strict=True)


def _as_csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


@click.command()
@click.argument("model")
@click.argument("data")
@backend_option
@file_options
def predict(model: str, data: str, backend: str | None, **options: Any) -> None:
    """Write CSV with a prediction for each row of a table, or each test image."""
    blocks = _predictions(_load(model, backend), locate(data), FileOptions(**options))
    # The rows wait in a file, so that a bad cell further down leaves no half of a result.
    with SpooledTemporaryFile(SPOOL_BYTES, "w+", encoding="utf-8", newline="") as spool:
        for number, outcomes in enumerate(blocks):
            if number == 0:
                spool.write(_as_csv([_header(outcomes)]))
            spool.write(_as_csv(_rows(outcomes)))
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)
    sys.stdout.flush()  # while a closed pipe can still be handled
