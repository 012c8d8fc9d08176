"""All that a model does between its inputs and its outputs, as data. Every export walks it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.formulas import Formula, trace, where
from nunn.images.model import ImageModel
from nunn.models.model import Model
from nunn.models.scores import as_probabilities
from nunn.network.exported import Elementwise, Exported, applied, computed
from nunn.tables.columns.encodings import SCALED
from nunn.tables.columns.schema import Schema
from nunn.tables.ensemble.weighted import ExportedBlend
from nunn.tables.model import TableModel

Operations = list[Exported]
Change = Callable[[Operations, Array], Operations]  # of a network, given some rows of its inputs

# For a column that has no such value. It is not NaN, which some C compilers refuse in a constant.
NO_CODE = 1.2345678e38
CODE_AS_GAP = trace(lambda value, code: where(value == code, np.nan, value), 2)


@dataclass(frozen=True, eq=False)
class PlainPipeline:
    """A network, which takes its inputs as they are."""

    operations: Operations
    inputs: int
    outputs: int
    dtype: str
    labels: list[Label] | None
    are_shares: bool  # whether its outputs are probabilities
    takes_images: bool

    @property
    def networks(self) -> list[Operations]:
        return [self.operations]

    @property
    def network_inputs(self) -> int:
        return self.inputs

    def apply(self, values: Array) -> Array:
        """[rows, outputs], computed in the dtype of `values`."""
        return applied(self.operations, values)

    def changed(self, change: Change, values: Array) -> "PlainPipeline":
        """With another network."""
        return replace(self, operations=change(self.operations, values))


class Readout(NamedTuple):
    """How a target's outputs follow from its ensemble's mean."""

    first: int  # its place among the outputs
    place: int  # and in the mean
    width: int
    decoding: Formula | None  # (mean, baseline) -> a value. Classes are only scaled to sum to 1.
    center: float
    slopes: Array | None  # The baseline is the centre, plus these times the scaled values.

    def apply(self, mean: Array, scaled: Array) -> Array:
        """[rows, width]."""
        if self.decoding is None:
            return as_probabilities(mean).astype(mean.dtype)
        baseline = np.full(len(mean), self.center, mean.dtype)
        if self.slopes is not None:
            baseline += scaled @ self.slopes.astype(mean.dtype)
        return computed(self.decoding, mean[:, self.place], baseline)[:, None]


@dataclass(frozen=True, eq=False)
class TablePipeline:
    """A value for each column, then features, then each ensemble's mean, and then its readouts."""

    schema: Schema
    ensembles: list[ExportedBlend]
    dtype: str  # of the networks

    @property
    def inputs(self) -> int:
        return len(self.schema.encoder.owners)

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @property
    def labels(self) -> list[Label]:
        return self.schema.output_names()

    @property
    def networks(self) -> list[Operations]:
        return [network for ensemble in self.ensembles for network in ensemble.networks]

    @property
    def network_inputs(self) -> int:
        return self.schema.encoder.width

    @property
    def are_shares(self) -> list[bool]:
        """Whether each output is a probability."""
        return [bool(each.classes) for each in self.schema.targets for _ in range(each.width)]

    @property
    def gap_marking(self) -> list[Elementwise]:
        """These turn the values that stand for a missing value, such as −200, into NaN."""
        by_column = [
            column.type.missing_codes(self.schema.gaps) for column in self.schema.encoder.owners
        ]
        by_code = (own for own in np.transpose(by_column) if not np.isnan(own).all())
        return [Elementwise(CODE_AS_GAP, (np.nan_to_num(own, nan=NO_CODE),)) for own in by_code]

    @property
    def scaling(self) -> Elementwise:
        """From the values to the scaled values."""
        encoder = self.schema.encoder
        return Elementwise(SCALED.formula, (encoder.centers, encoder.scales))

    def readouts(self, ensemble: ExportedBlend) -> list[Readout]:
        """Of each of its targets."""
        targets = self.schema.targets
        firsts = list(accumulate((target.width for target in targets), initial=0))
        readouts = []
        for place, number in enumerate(ensemble.targets):
            target = targets[number]
            decoding = None if target.classes else target.decoding()
            slopes = self.schema.encoder.can_trend * target.trend if target.trend else None
            own = Readout(firsts[number], place, target.width, decoding, target.center, slopes)
            readouts.append(own)
        return readouts

    def apply(self, values: Array) -> Array:
        """[rows, outputs], computed in the dtype of `values`."""
        scaled, features = self.encoded(values)
        outputs = np.empty((len(values), self.outputs), values.dtype)
        for ensemble in self.ensembles:
            mean = ensemble.apply(features)
            for readout in self.readouts(ensemble):
                own = slice(readout.first, readout.first + readout.width)
                outputs[:, own] = readout.apply(mean, scaled)
        return outputs

    def changed(self, change: Change, values: Array) -> "TablePipeline":
        """With other networks."""
        _, features = self.encoded(values)
        ensembles = [
            ensemble._replace(networks=[change(network, features) for network in ensemble.networks])
            for ensemble in self.ensembles
        ]
        return replace(self, ensembles=ensembles)

    def encoded(self, values: Array) -> tuple[Array, Array]:
        """The scaled values, and the features."""
        values = applied(self.gap_marking, values)
        scaled = self.scaling.apply(values)
        features = np.zeros((len(values), self.schema.encoder.width), values.dtype)
        for group in self.schema.encoder.groups:
            source = scaled if group.encoding.reads_scaled else values
            terms = computed(
                group.encoding.formula, *source[:, group.sources].swapaxes(0, 1), *group.settings
            )
            np.add.at(features.T, group.places, terms.T)
        return scaled, features


Pipeline = PlainPipeline | TablePipeline


def pipeline_of(model: Model | TableModel) -> Pipeline:
    """It shares no array with the model."""
    if isinstance(model, TableModel):
        ensembles = [ensemble.exported() for ensemble in model.ensembles]
        return TablePipeline(model.schema, ensembles, model.networks[0][0].dtype)
    snapshot = model.snapshot()
    definition = snapshot.definition
    return PlainPipeline(
        snapshot.network().exported(),
        definition.inputs,
        definition.sizes[-1],
        definition.dtype,
        list(definition.classes) if definition.classes else None,
        definition.gives_shares,
        isinstance(model, ImageModel),
    )
