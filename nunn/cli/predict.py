"""`nunn predict`."""

import csv
import io
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import click

from nunn.backend import Array
from nunn.cli.config import locate
from nunn.cli.sources import is_table, open_model
from nunn.cli.terminal import backend_option, file_options, tell
from nunn.data.labels import present_labels
from nunn.errors import ConfigError
from nunn.images.folders import read_pixels
from nunn.images.model import image_outputs
from nunn.models.model import Model
from nunn.models.outcome import Outcome
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.io.files import FileOptions, read_blocks
from nunn.tables.io.layout import Expected
from nunn.tables.io.table import Table
from nunn.tables.model import TableModel
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.levels import level_text
from nunn.tables.plain import PlainReader, network_outcomes

BLOCK_OUTPUTS = 100_000  # numbers that are turned into text at a time
SPOOL_BYTES = 1 << 20

Written = tuple[str, Iterable[Any]]  # a column of the result: its name and its cells


class Request(NamedTuple):
    """What to predict from, and what to write beside the predictions."""

    path: Path
    options: FileOptions
    keep: Sequence[str]
    level: float | None  # of an interval


def _table_blocks(model: TableModel, request: Request) -> Iterator[list[Written]]:
    reader = SchemaReader(model.schema, labelled=False)
    outputs = sum(target.width for target in model.targets)
    for block in read_blocks(request.path, request.options, model.schema.expected()):
        features, _ = reader.read(block)
        for rows in _parts(len(block), outputs):
            part = features.take(rows)
            outcomes = model.outcomes(part)
            intervals = model.intervals(part, outcomes, request.level) if request.level else {}
            kept = _kept(model.schema.named(block), request.keep, rows)
            yield [*kept, *_predicted(outcomes, intervals)]
    tell(reader.notices())


def _network_blocks(model: Model, request: Request) -> Iterator[list[Written]]:
    if request.level:
        raise ConfigError("--interval needs a model that was trained on a table: leave it out")
    if not is_table(model, request.path):
        if request.keep:
            raise ConfigError("images have no column to keep: leave out --keep")
        yield _of_network(model, image_outputs(model, read_pixels(request.path)))
        return
    reader = None
    for block in read_blocks(request.path, request.options, Expected()):
        tell(block.notices)
        reader = reader or PlainReader(model, block, labelled=False, kept=request.keep)
        for rows in _parts(len(block), model.sizes[-1]):
            inputs, _ = reader.read(block.take(rows))
            yield [*_kept(block, request.keep, rows), *_of_network(model, model.predict(inputs))]


def _of_network(model: Model, outputs: Array) -> list[Written]:
    if model.multilabel:
        labels = model.classes or range(model.sizes[-1])
        present = zip(labels, present_labels(outputs).T.tolist(), strict=True)
        predictions = [(f"prediction_{label}", own) for label, own in present]
        return [*predictions, *_probabilities("probability", labels, outputs)]
    outcomes = network_outcomes(model, outputs, None)
    if model.definition.has_independent_outputs:  # they need not sum to 1
        outcomes = [replace(outcomes[0], probabilities=outputs)]
    return _predicted(outcomes, {})


def _probabilities(prefix: str, labels: Sequence[Any], probabilities: Array) -> list[Written]:
    by_label = zip(labels, probabilities.T.tolist(), strict=True)
    return [(f"{prefix}_{label}", map("{:.7g}".format, own)) for label, own in by_label]


def _parts(rows: int, outputs: int) -> Iterator[slice]:
    """Runs of rows that give no more than a block of outputs."""
    size = max(1, BLOCK_OUTPUTS // outputs)
    return (slice(start, start + size) for start in range(0, rows, size))


def _kept(table: Table, names: Sequence[str], rows: slice) -> list[Written]:
    return [(table.find(name), _as_written(table[name].take(rows))) for name in names]


def _as_written(cells: Cells) -> Iterable[object]:
    zone = "Z" if cells.zone else ""  # such times are held in UTC
    texts = ["" if each is None else _as_text(level_text(each) + zone) for each in cells.objects()]
    return map(texts.__getitem__, cells.places.tolist())


def _predicted(outcomes: list[Outcome], intervals: Mapping[str, Array]) -> list[Written]:
    found: list[Written] = []
    for outcome in outcomes:
        suffix = f"_{outcome.name}" if len(outcomes) > 1 else ""
        values = _as_cells(outcome, outcome.predicted)
        if outcome.classes is None or outcome.probabilities is None:
            found.append((f"prediction{suffix}", values))
        else:
            labels = [_as_text(label) for label in outcome.classes]
            found.append((f"prediction{suffix}", map(labels.__getitem__, values)))
            found += _probabilities(f"probability{suffix}", outcome.classes, outcome.probabilities)
        if outcome.name in intervals:
            low, high = (_as_cells(outcome, each) for each in intervals[outcome.name])
            found += [(f"low{suffix}", low), (f"high{suffix}", high)]
    return found


def _as_cells(outcome: Outcome, values: Array) -> Sequence[Any]:
    """A date is written as a date, and not as the number of days that the networks give."""
    return outcome.as_text(values) if outcome.as_text else list(values.tolist())


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        try:
            float(value)
        except ValueError:
            return f"'{value}"
    return value


def _header(names: Sequence[str], kept: int) -> list[object]:
    """A kept column gives way, if a prediction has its name."""
    own = [f"{name}_kept" if name in names[kept:] else name for name in names[:kept]]
    return list(map(_as_text, [*own, *names[kept:]]))


def _as_csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("data")
@click.option("--keep", metavar="COLUMN", multiple=True, help="A column to copy, such as an id.")
@click.option(
    "--interval",
    "level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="LEVEL",
    help="Add low and high, between which this share of the true values lies, as in 0.9.",
)
@backend_option
@file_options
def predict(
    model_file: str,
    data: str,
    keep: Sequence[str],
    level: float | None,
    backend: str | None,
    **options: Any,
) -> None:
    """Write CSV with a prediction for each row of a table, or each test image."""
    model = open_model(model_file, backend)
    request = Request(locate(data), FileOptions(**options), list(dict.fromkeys(keep)), level)
    if isinstance(model, TableModel):
        blocks = _table_blocks(model, request)
    else:
        blocks = _network_blocks(model, request)
    # The rows wait in a file, so that a bad cell further down leaves no half of a result.
    with SpooledTemporaryFile(SPOOL_BYTES, "w+", encoding="utf-8", newline="") as spool:
        for number, block in enumerate(blocks):
            names, cells = zip(*block, strict=True)
            if number == 0:
                spool.write(_as_csv([_header(names, len(request.keep))]))
            spool.write(_as_csv(zip(*cells, strict=True)))
        spool.seek(0)
        if sys.stdout is not None:  # as it is under pythonw
            shutil.copyfileobj(spool, sys.stdout)
            sys.stdout.flush()  # while a closed pipe can still be handled
