"""`nunn export`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from nunn.cli.config import data_files, locate
from nunn.cli.outputs import check_output
from nunn.cli.sources import is_table, labelled_rows
from nunn.cli.terminal import file_options, note, say, tell
from nunn.formats import exporting
from nunn.formats.calibration import CalibrationSet, table_calibration_set
from nunn.formats.loading import load
from nunn.images.folders import read_images
from nunn.images.model import check_shape, labelled_outcome
from nunn.images.pixels import Pixels
from nunn.models.model import Model
from nunn.tables.io.files import FileOptions, read_whole
from nunn.tables.model import TableModel
from nunn.tables.plain import PlainReader


def _calibration_set(model: Model | TableModel, path: Path, options: FileOptions) -> CalibrationSet:
    """The rows to calibrate and score an export on, from the data that `nunn evaluate` takes."""
    if isinstance(model, TableModel):
        features, actual = labelled_rows(model, path, options)
        return table_calibration_set(model, features.values, actual)
    if is_table(model, path):
        table = read_whole(path, options)
        tell(table.notices)
        reader = PlainReader(model, table, labelled=True)
        inputs, actual = reader.read(table)
        return CalibrationSet(inputs, partial(reader.outcomes, table, actual))
    pixels, labels = read_images(path, "test")
    check_shape(model, pixels)
    return CalibrationSet(
        Pixels(pixels, model.dtype), lambda y: [labelled_outcome(model, labels, y)]
    )


@click.command()
@click.argument("model_file", metavar="MODEL")
@click.argument("out", type=Path)
@click.option(
    "--precision",
    type=click.Choice(exporting.PRECISIONS),
    help="For a C header that uses no double.",
)
@click.option("--data", metavar="DATA", help="Rows with targets, to calibrate and score int8 on.")
@file_options
def export(
    model_file: str, out: Path, precision: str | None, data: str | None, **options: Any
) -> None:
    """Write a model as a C99 header (.h), a JavaScript module (.mjs), a Python file (.py), ONNX
    (.onnx) or C++ nuNN's JSON (.json)."""
    exporting.check_choices(out, precision, has_data=data is not None)
    source = None if data is None else locate(data)
    check_output(out, Path(model_file), *(data_files(source) if source else []))
    model = load(model_file)
    calibration = source and _calibration_set(model, source, FileOptions(**options))
    result = exporting.export(model, out, precision=precision, data=calibration)
    say(f"Wrote {out}. {result}")
    if result.int8_loss and result.int8_loss.is_synthetic:
        note("Give --data to calibrate it on real rows, and to see the score that it loses.")
