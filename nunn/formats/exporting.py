"""Writing a model in another program's format."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nunn.errors import ConfigError
from nunn.extras import needs_extra
from nunn.files import StrPath, as_path, replacing
from nunn.formats import c_header, cpp_writer, scripts
from nunn.formats.calibration import calibration_set, synthetic_calibration_set
from nunn.formats.exported_model import ExportedModel, exported_model
from nunn.formats.precision import (
    TOLERANCE,
    TOLERANCE_BESIDE_INT8,
    Int8Loss,
    check_float32,
    int8_loss,
)
from nunn.formats.quantizing import quantized
from nunn.formats.written import Written
from nunn.models.model import Model
from nunn.notices import warn
from nunn.settings import checks_keywords
from nunn.tables.model import TableModel

SUFFIXES = (".h", ".mjs", ".py", ".onnx", ".json")
PRECISIONS = ("float32", "int8")
USE_FLOAT64 = "train it with dtype='float64', and export it with no precision"


class Export(NamedTuple):
    """What it takes to run an exported model, and what it has lost."""

    weight_bytes: int
    stack_bytes: int | None  # of a C header
    function: str | None  # of a C header
    int8_loss: Int8Loss | None

    def __str__(self) -> str:
        text = f"Its weights take {self.weight_bytes:,} bytes."
        if self.function:
            text += f" {self.function} needs about {self.stack_bytes:,} bytes of stack."
        return f"{text}\n{self.int8_loss}" if self.int8_loss else text


@checks_keywords
def export(
    model: Model | TableModel, path: StrPath, *, precision: str | None = None, data: Any = None
) -> Export:
    """Write a C99 header (.h), a JavaScript module (.mjs), a Python file (.py), ONNX (.onnx) or
    C++ nuNN's JSON (.json).

    A header's `precision` is "float32" or "int8". That is checked on `data`, and int8 is calibrated
    and scored on it: a table with the targets or, for a plain network, `(x, y)`.
    """
    if not isinstance(model, Model | TableModel):
        raise ConfigError(
            f"export takes a model, not {model!r:.60}: open a file with nunn.load, or give an "
            "estimator's model_"
        )
    file = as_path(path)
    check_choices(file, precision, has_data=data is not None)
    if isinstance(model, TableModel):
        model.warn_if_unfinished()
    loss = None
    if precision:
        written, loss = _in_precision(model, file, precision, data)
    else:
        written = _as_it_is(model, file)
    with replacing(path) as stream:
        stream.write(written.content)
    return Export(written.weight_bytes, written.stack_bytes, written.function, loss)


def check_choices(file: Path, precision: object, *, has_data: bool) -> None:
    """Raise an error unless the file's ending, the precision and the data go together."""
    if file.suffix.lower() not in SUFFIXES:
        raise ConfigError(
            f"cannot export to {file}: end the name with one of {', '.join(SUFFIXES)}"
        )
    if precision not in (None, *PRECISIONS):
        raise ConfigError(f"precision must be 'float32' or 'int8', not {precision!r:.60}")
    if precision and file.suffix.lower() != ".h":
        raise ConfigError("only a C header has a precision: end the name with .h, or leave it out")
    if has_data and not precision:
        raise ConfigError("data is for checking a precision: choose one, or leave the data out")


def _in_precision(
    model: Model | TableModel, file: Path, precision: str, data: Any
) -> tuple[Written, Int8Loss | None]:
    exact = exported_model(model)
    given = None if data is None else calibration_set(model, data)
    calibrations = list(filter(None, [given, synthetic_calibration_set(model)]))
    if calibrations:
        has_doubles = isinstance(model, TableModel) or model.dtype == "float64"
        remedy = "leave the precision out" if has_doubles else USE_FLOAT64
        tolerance = TOLERANCE_BESIDE_INT8 if precision == "int8" else TOLERANCE
        check_float32(exact, calibrations, remedy, tolerance)
    if precision == "float32":
        return c_header.header(exact.in_dtype("float32"), file.stem), None
    if not calibrations:
        warn(
            "int8 is neither calibrated nor scored, since the network knows nothing of its inputs: "
            "give some data"
        )
    sample = calibrations[0].sample() if calibrations else np.zeros((1, exact.inputs))
    rounded = quantized(exact, sample)
    loss = int8_loss(model, exact, rounded, calibrations[0]) if calibrations else None
    return c_header.header(rounded.in_dtype("float32"), file.stem), loss


def _as_it_is(model: Model | TableModel, file: Path) -> Written:
    match file.suffix.lower():
        case ".mjs":
            return scripts.javascript_module(exported_model(model))
        case ".py":
            return scripts.python_file(exported_model(model))
        case ".h":
            return c_header.header(_with_checked_inputs(model), file.stem)
        case ".onnx":
            with needs_extra("onnx"):
                from nunn.formats.onnx_graph import onnx_model
            return onnx_model(_with_checked_inputs(model))
    if isinstance(model, TableModel):
        raise cpp_writer.cannot_hold("a table's preprocessing: export to .onnx or .h instead")
    snapshot = model.snapshot()
    return Written(cpp_writer.cpp_json(snapshot), snapshot.state[0].nbytes)


def _with_checked_inputs(model: Model | TableModel) -> ExportedModel:
    """The exported model, checked for a format in which a network takes its own dtype."""
    exported = exported_model(model)
    is_float32 = isinstance(model, Model) and model.dtype == "float32"
    if is_float32 and (calibration := synthetic_calibration_set(model)):
        check_float32(exported, [calibration], USE_FLOAT64)
    return exported
