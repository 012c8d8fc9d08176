"""A model as every export sees it: one graph, and what its inputs and outputs are."""

from typing import NamedTuple

import numpy as np

from nunn.data.labels import Label
from nunn.formulas import trace
from nunn.formulas.expression import where
from nunn.graph.graph import Cast, Graph, Node, input_node
from nunn.graph.operations import Elementwise
from nunn.images.model import ImageModel
from nunn.models.matrix import MlpMatrixNN
from nunn.models.model import Model
from nunn.tables.columns.schema import Schema
from nunn.tables.forward import forward
from nunn.tables.model import TableModel

# For a column that has no such code. It is not NaN, which some C compilers refuse in a constant.
NO_CODE = 1.2345678e38
CODE_AS_MISSING = trace(lambda value, code: where(value == code, np.nan, value), 2)


class ExportedModel(NamedTuple):
    """A copy of a model, which shares no array with it."""

    graph: Graph
    dtype: str  # of the networks
    labels: list[Label] | None
    are_probabilities: bool | list[bool]  # of all the outputs, or of each
    schema: Schema | None = None  # of a table model
    takes_images: bool = False

    @property
    def inputs(self) -> int:
        return self.graph.inputs[0].width

    @property
    def outputs(self) -> int:
        return self.graph.output.width

    def in_dtype(self, dtype: str) -> "ExportedModel":
        """The model with all of its arithmetic in one dtype."""
        return self._replace(graph=self.graph.in_dtype(dtype))


def exported_model(model: Model | TableModel) -> ExportedModel:
    """A network takes its inputs as they are, and a table model takes its parsed values."""
    if isinstance(model, TableModel):
        return _table_model(model)
    snapshot = model.snapshot()
    definition = snapshot.definition
    x = input_node(definition.inputs, definition.dtype)
    return ExportedModel(
        Graph([x], snapshot.network().exported(x)),
        definition.dtype,
        list(definition.classes) if definition.classes else None,
        definition.gives_shares,
        takes_images=isinstance(model, ImageModel),
    )


def _table_model(model: TableModel) -> ExportedModel:
    schema = model.schema
    values = given = input_node(len(schema.encoder.owners))
    # A number such as −200 may stand for a missing value. In nunn itself, the parsers see to that.
    by_value = [column.type.missing_codes(schema.gaps) for column in schema.encoder.owners]
    for codes in np.transpose(by_value):
        if not np.isnan(codes).all():
            values = Elementwise(CODE_AS_MISSING, [np.nan_to_num(codes, nan=NO_CODE)])(values)

    def layers(net: MlpMatrixNN, features: Node) -> Node:
        return net.network().exported(Cast(net.dtype)(features))

    graph = Graph([given], forward(schema, model.ensembles, values, layers))
    are_probabilities = [bool(each.classes) for each in schema.targets for _ in range(each.width)]
    dtype = model.networks[0][0].dtype
    return ExportedModel(graph, dtype, schema.output_names(), are_probabilities, schema)
