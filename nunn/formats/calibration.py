"""Rows on which a model is compared with its export in a lower precision."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows, block_slices, refuse_not_finite, to_host
from nunn.errors import ConfigError
from nunn.formats.exported_model import ExportedModel
from nunn.models.model import Model
from nunn.models.outcome import Outcome
from nunn.tables.columns.column import Column
from nunn.tables.model import TableModel
from nunn.tables.plain import network_outcomes

SAMPLE_ROWS, MAX_SAMPLE_NUMBERS = 2000, 8_000_000
MISSING_SHARE = 0.05

Scorer = Callable[[Array], list[Outcome]]  # of the outputs for all the rows


class CalibrationSet(NamedTuple):
    """Rows of an export's inputs. Synthetic rows have no targets, and so no `score`."""

    values: Array | LazyRows
    score: Scorer | None = None

    def sample(self) -> Array:
        """Some of the rows, evenly spread."""
        step = math.ceil(len(self.values) / _sample_rows(self.values.shape[1]))
        return np.asarray(to_host(self.values[np.arange(0, len(self.values), step)]), float)

    def outputs(self, model: ExportedModel) -> Array:
        """A model's outputs for all the rows, computed in float64."""
        slices = block_slices(len(self.values), self.values.shape[1], np.dtype(float))
        blocks = (np.asarray(to_host(self.values[rows]), float) for rows in slices)
        return np.concatenate(list(map(model.graph.in_dtype("float64").run, blocks)))


def calibration_set(model: Model | TableModel, data: Any) -> CalibrationSet:
    """The rows of a table that has the targets or, for a plain network, of `(x, y)`."""
    if isinstance(data, CalibrationSet):
        return data
    if isinstance(model, TableModel):
        features, actual, _ = model.read(data, labelled=True)
        return table_calibration_set(model, features.values, actual)
    if not isinstance(data, tuple) or len(data) != 2:
        raise ConfigError(f"data must be a pair (x, y), as `fit` takes, not {data!r:.60}")
    examples = model.examples(*data, None)
    refuse_not_finite(examples.x, "x", np.dtype(model.dtype))
    return CalibrationSet(
        examples.x, partial(network_outcomes, model, actual=to_host(examples.y[:]))
    )


def table_calibration_set(model: TableModel, values: Array, actual: Array) -> CalibrationSet:
    """The set of some parsed values, [rows, values], and their targets, [rows, targets]."""
    model.refuse_empty(actual)
    return CalibrationSet(values, partial(model.schema.outcomes, actual=actual))


def synthetic_calibration_set(model: Model | TableModel) -> CalibrationSet | None:
    """Random rows that are spread like training's, or None if the model does not know how."""
    random = np.random.default_rng(0)
    if isinstance(model, TableModel):
        rows = _sample_rows(len(model.columns))
        return CalibrationSet(
            np.column_stack([_drawn(column, rows, random) for column in model.columns])
        )
    if model.definition.scalings is None:
        return None
    center, scale = model.definition.scalings.inputs.vectors()
    spread = np.where(scale == 1, 0, scale)  # that scale marks a constant column
    return CalibrationSet(random.normal(center, spread, (_sample_rows(model.inputs), model.inputs)))


def _sample_rows(inputs: int) -> int:
    return min(SAMPLE_ROWS, math.ceil(MAX_SAMPLE_NUMBERS / inputs))


def _drawn(column: Column, rows: int, random: "np.random.Generator") -> Array:
    values = column.type.random_values(rows, random)
    return np.where(random.random((rows, 1)) < MISSING_SHARE * column.has_missing, np.nan, values)
