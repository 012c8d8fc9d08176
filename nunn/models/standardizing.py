"""`standardize`: fixing the scalings from the first examples, and keeping far columns exact."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nunn.backend import Array, Plan
from nunn.data.arrays import LazyRows, to_host
from nunn.data.dataset import Dataset
from nunn.data.statistics import center_and_scale
from nunn.errors import DataError
from nunn.formulas import Loss
from nunn.formulas.kinds import OutputUnit
from nunn.formulas.loss_needs import target_units
from nunn.models.definition import Definition, Scalings
from nunn.network.scaling import InputScaling, OutputScaling, Scaling

FAR = 1024  # spreads from zero. Beyond this, float32 holds a column to under four digits.


def fix_scalings(definition: Definition, dataset: Dataset) -> Definition:
    """The definition, with the scalings that these examples give."""
    if dataset.size < 2:
        raise DataError("standardize cannot find a spread in one row: first fit on many")
    dataset.refuse_not_finite()

    def measure(matrix: Array | LazyRows) -> tuple[Array, Array]:
        center, scale = center_and_scale(matrix, dataset.weights, dataset.dtype)
        # Rounded as a program will hold them, so that the host's passes and the exports agree.
        center = np.where(_is_far(center, scale), center, center.astype(dataset.dtype))
        return center, scale.astype(dataset.dtype)

    outputs = None
    if definition.is_linear and dataset.classes is None:
        outputs = output_scaling(definition.loss, *measure(dataset.y))
    scalings = Scalings(inputs=InputScaling.of(*measure(dataset.x)), outputs=outputs)
    return definition.changed(scalings=scalings)


def output_scaling(loss: Loss, center: Array, scale: Array) -> OutputScaling | None:
    """For linear outputs whose targets have that centre and spread, as far as the loss allows."""
    if row_loss := loss.row_form():
        return _scaling_by_block(row_loss.output_units(), center, scale)
    match target_units(loss):
        case "standardized":
            return OutputScaling.of(center, scale)
        case "scaled":
            return OutputScaling.of(0 * center, np.hypot(center, scale).astype(scale.dtype))
    return None


def _scaling_by_block(
    units: Sequence[OutputUnit], center: Array, scale: Array
) -> OutputScaling | None:
    """The targets are scaled as the first block is."""
    if units[0] != "value":
        return None
    centers = [center if unit == "value" else 0 * center for unit in units]
    scales = [np.ones_like(scale) if unit == "unitless" else scale for unit in units]
    return OutputScaling.of(np.concatenate(centers), np.concatenate(scales))


def _is_far(center: Array, scale: Array) -> Array:
    return np.abs(center) / FAR > scale


class Origins(NamedTuple):
    """What the host subtracts from the inputs and the targets, and adds to the outputs."""

    inputs: Array | None
    outputs: Array | None


def split_off_origins(plan: Plan) -> tuple[Plan, Origins | None]:
    """A column such as a Unix time would lose its digits on the way to float32, before a program
    could scale it. So its centre moves from the plan to an origin, which stays in float64."""
    if plan.input_scaling is None or plan.dtype != np.float32:
        return plan, None
    stages = list(plan.stages)
    stages[0], inputs = _without_far_centers(plan.input_scaling)
    outputs = None
    if plan.output_scaling:
        stages[-1], outputs = _without_far_centers(plan.output_scaling)
    if inputs is None and outputs is None:
        return plan, None
    return replace(plan, stages=tuple(stages)), Origins(inputs, outputs)


def _without_far_centers(scaling: Scaling) -> tuple[Scaling, Array | None]:
    center, scale = scaling.vectors()
    origin = np.where(_is_far(center, scale), center, 0)
    if not origin.any():
        return scaling, None
    return scaling.of(center - origin, scale), origin


def from_origin(rows: Array | LazyRows, origin: Array | None) -> Array | LazyRows:
    """The rows as a program is to see them."""
    return rows if origin is None else _FromOrigin(rows, origin)


class _FromOrigin(LazyRows):
    """Rows less an origin, taken in float64."""

    def __init__(self, rows: Array | LazyRows, origin: Array) -> None:
        self.rows = rows
        self.origin = origin
        self.shape = rows.shape[0], rows.shape[1]
        self.varies = isinstance(rows, LazyRows) and rows.varies

    def __getitem__(self, rows: slice | Array) -> Array:
        return np.asarray(to_host(self.rows[rows]) - self.origin)

    def begin_epoch(self, seed: int, epoch: int) -> None:
        if isinstance(self.rows, LazyRows):
            self.rows.begin_epoch(seed, epoch)
