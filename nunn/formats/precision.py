"""What a lower precision does to a model's predictions, so that none is lost in silence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.drawing.numbers import in_digits
from nunn.errors import ConfigError
from nunn.formats.calibration import CalibrationSet
from nunn.formats.exported_model import ExportedModel
from nunn.models.model import Model
from nunn.models.outcome import Outcome
from nunn.models.scores import Scores
from nunn.notices import warn
from nunn.reports.score_text import TITLES, shown
from nunn.tables.columns.schema import Schema
from nunn.tables.model import TableModel
from nunn.tables.plain import network_outcomes

# Of an output's range: what float32 may move it by without a word, and at all.
TOLERANCE, TOLERANCE_BESIDE_INT8, MAX_ERROR = 1e-5, 1e-3, 1e-2
MAX_LINES = 10


def check_float32(
    model: ExportedModel,
    calibrations: list[CalibrationSet],
    remedy: str,
    tolerance: float = TOLERANCE,
) -> None:
    """Warn or raise if the seven digits of float32 are too few, as for a Unix time."""
    values = np.vstack([calibration.sample() for calibration in calibrations])
    exact = model.graph.in_dtype("float64").run(values)
    with np.errstate(all="ignore"):
        rounded = model.graph.in_dtype("float32").run(values.astype(np.float32))
    ranges = np.where(model.are_probabilities, 1, np.ptp(exact, axis=0))
    moves = np.nan_to_num(np.abs(rounded - exact), nan=np.inf).max(axis=0)
    with np.errstate(over="ignore"):
        error = float((moves / np.where(ranges > 0, ranges, np.inf)).max())
    if error <= tolerance:
        return
    amount = f"up to {error:.1g} of its range" if error < 1 else "more than its range"
    words = f"float32 rounding changes a prediction by {amount}{_cause(model.schema, values)}"
    if not error <= MAX_ERROR:
        raise ConfigError(f"{words}: subtract a round number from such values, or {remedy}")
    warn(f"{words}. For less, {remedy}")


def _cause(schema: Schema | None, values: Array) -> str:
    if not schema:
        return ", since some values are large beside their spread"
    with np.errstate(all="ignore"):
        exact, rounded = (
            schema.encoder.graph.in_dtype(dtype).run(values.astype(dtype))
            for dtype in ("float64", "float32")
        )
    moves = np.nan_to_num(np.abs(rounded - exact), nan=np.inf).max(axis=0)
    if moves.max() <= TOLERANCE:
        return ", since a target is large beside its spread"
    column = schema.columns[schema.encoder.feature_columns[moves.argmax()]]
    return f", since it cannot tell close values of '{column.name}' apart"


class Int8Loss(NamedTuple):
    """The scores before and after rounding, by target and with the keys of `evaluate`.

    On synthetic rows, the model's own predictions stand for the truth.
    """

    before: dict[str, Scores]
    after: dict[str, Scores]
    is_synthetic: bool

    def __str__(self) -> str:
        rows = max(scores["rows"] for scores in self.after.values())
        heading = (
            f"On {rows:,} {'synthetic ' * self.is_synthetic}row{'s' * (rows > 1)}, int8 changes"
        )
        lines = [f"{heading} {self._change(name)}, for '{name}'." for name in self.after]
        if len(lines) > MAX_LINES:
            lines[MAX_LINES:] = [f"There are {len(lines) - MAX_LINES:,} more targets."]
        return "\n".join(lines)

    def _change(self, name: str) -> str:
        before, after = self.before[name], self.after[name]
        has_classes = "accuracy" in after
        if self.is_synthetic and has_classes:
            return f"{1 - after['accuracy']:.2%} of the predicted classes"
        if self.is_synthetic:
            change, deviation = in_digits(after["rmse"]), in_digits(after["baseline"]["rmse"])
            return f"the predictions by an RMS of {change} (their standard deviation: {deviation})"
        keys = ("accuracy", "log_loss") if has_classes else ("rmse", "mae")
        return ", ".join(
            f"{TITLES[key]} from {shown(key, before[key])} to {shown(key, after[key])}"
            for key in keys
        )


def int8_loss(
    model: Model | TableModel,
    exact: ExportedModel,
    rounded: ExportedModel,
    calibration: CalibrationSet,
) -> Int8Loss:
    """The scores of a model's export before and after its weights are rounded to int8."""
    outputs = calibration.outputs(exact), calibration.outputs(rounded)
    if calibration.score:
        before, after = map(calibration.score, outputs)
    else:
        before, after = (_beside(model, own, outputs[0]) for own in outputs)
    return Int8Loss(_by_name(before), _by_name(after), is_synthetic=calibration.score is None)


def _by_name(outcomes: list[Outcome]) -> dict[str, Scores]:
    return {outcome.name: outcome.scores for outcome in outcomes}


def _beside(model: Model | TableModel, outputs: Array, exact: Array) -> list[Outcome]:
    """The outcomes of `outputs`, with the predictions in `exact` as the truth."""

    def outcomes(own: Array) -> list[Outcome]:
        if isinstance(model, TableModel):
            return model.schema.outcomes(own)
        return network_outcomes(model, own, None)

    pairs = zip(outcomes(outputs), outcomes(exact), strict=True)
    return [replace(own, actual=truth.predicted) for own, truth in pairs]
