"""Adds inputs to a trained model, for new levels and for columns that now have missing values.

Whatever is added starts at zero, so the grown model predicts as the old one did.
"""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.models.matrix import MlpMatrixNN
from nunn.plugins.selection import SideBySide
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.new_levels import grown_column
from nunn.tables.config import gate_columns
from nunn.tables.ensemble.weighted import WeightedEnsemble
from nunn.tables.io.table import Table
from nunn.tables.model import TableModel


def with_new_inputs(model: TableModel, table: Table, values: Array, *, min_rows: int) -> TableModel:
    """A copy of the model with inputs for what is new in the table, or else the model itself.

    `values` are the table's inputs as the model reads them, [rows, columns]. A new level needs
    `min_rows` of them.
    """
    schema = model.schema
    if model.record.past.max_parameters:
        return model
    pairs = zip(schema.columns, values.T[schema.encoder.first_values], strict=True)
    columns = [grown_column(column, own, table, schema.gaps, min_rows) for column, own in pairs]
    if all(new is old for new, old in zip(columns, schema.columns, strict=True)):
        return model
    larger = copy(model)
    larger.schema = schema.changed(columns=columns)
    larger.ensembles = [
        _grown_ensemble(each, schema.encoder, larger.schema.encoder) for each in model.ensembles
    ]
    return larger


def _grown_ensemble(ensemble: WeightedEnsemble, old: Encoder, new: Encoder) -> WeightedEnsemble:
    grown = {each: replace(each, base=new) for each in ensemble.distinct_generated}
    networks = []
    for net, generated in zip(ensemble.networks, ensemble.generated, strict=True):
        before, after = (generated.encoder, grown[generated].encoder) if generated else (old, new)
        networks.append(_grown_network(net, after, _new_places(before, after)))
    generated_now = [each and grown[each] for each in ensemble.generated]
    return replace(ensemble, networks=networks, generated=generated_now)


def _new_places(old: Encoder, new: Encoder) -> Array:
    """For each of the old features, its place among the new ones."""
    # Sort by column, with any indicator last. A column's new levels then follow its old ones.
    old_keys, new_keys = (2 * each.feature_columns + each.is_indicator for each in (old, new))
    old_order, new_order = old_keys.argsort(kind="stable"), new_keys.argsort(kind="stable")
    keys = old_keys[old_order]
    added_before = new_keys[new_order].searchsorted(keys) - keys.searchsorted(keys)
    places = np.empty(old.width, int)
    places[old_order] = new_order[np.arange(old.width) + added_before]
    return places


def _grown_network(net: MlpMatrixNN, encoder: Encoder, places: Array) -> MlpMatrixNN:
    """A copy that takes the new features. `places` is where its old inputs lie among them."""
    snapshot = net.snapshot()
    old = snapshot.definition
    bags, embedding = old.chain.bags, old.chain.embedding
    lookups: list[Any] = []
    if bags:
        bags = bags.changed(counts=[shape.count for shape in encoder.bags])
        lookups.append(bags)
        values = sum(bags.sizes)  # which come before the other features
        places = np.concatenate([range(values), values + places])
    if embedding:
        larger = embedding.changed(columns=gate_columns(encoder, bags), levels=encoder.levels)
        lookups.append(larger)
        # The first layer reads the plain features, and then the embedded values.
        places = np.concatenate([places[: embedding.plain], range(larger.plain, larger.width)])
    topology = *lookups, *old.topology[len(lookups) :]
    new = old.changed(inputs=encoder.width, topology=topology)
    state = np.zeros(new.state_shape, new.dtype)
    for old_row, new_row in zip(snapshot.state, state, strict=True):
        first_weights = new.chain.split_layers(new_row)[0][0]
        for old_place, new_place in zip(
            old.chain.all_places(), new.chain.all_places(), strict=True
        ):
            source, into = old_place.view(old_row), new_place.view(new_row)
            if np.may_share_memory(into, first_weights):
                into[:, places.astype(int)] = source
            else:  # a category's new levels are the last rows of its table
                into[: len(source)] = source
    snapshot = replace(snapshot, definition=new, state=state)
    return MlpMatrixNN.from_snapshot(snapshot, SideBySide(net.backend))
