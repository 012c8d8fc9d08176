"""A table made ready for a run: the rows to learn from, their relations, and those set aside."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.runs.past import Past
from nunn.runs.recipe import FIXED_KEYS
from nunn.tables.copies import row_hashes
from nunn.tables.encoder import FeatureType
from nunn.tables.folds import Folds, Stock
from nunn.tables.inference import Examples, Told, infer, obey
from nunn.tables.labelled import Labelled, row_names
from nunn.tables.matching import matched
from nunn.tables.model import TableModel
from nunn.tables.recipe import TableRecipe
from nunn.tables.relating import (
    Stated,
    likely_group,
    read_groups,
    read_times,
    relate,
)
from nunn.tables.remedies import setting
from nunn.tables.schema import Schema, SchemaReader
from nunn.tables.table import Table, name_key
from nunn.tables.target_values import refuse_values_outside
from nunn.tables.validation import validation_cut, warn_of_overlap

ROWS_TO_COMPARE = 256
# The settings that a saved table model has fixed, beyond those of any model.
FIXED_TABLE_KEYS = {"task", "columns", "effort", "folds", "max_parameters"}


class Given(NamedTuple):
    """What a run may be given beside its table, its targets and its recipe."""

    weights: Array | None = None
    validation: float | Table | None = None  # a share of the rows, or other rows
    start: TableModel | None = None  # to go on from
    groups: Array | None = None  # in place of a column of them
    told: Mapping[str, Any] = {}  # more fields of `Told`


class Material:
    """`validation` rows have no say in anything, the schema included."""

    stock: Stock
    training: Labelled

    def __init__(
        self, table: Table, targets: Sequence[str], recipe: TableRecipe, given: Given
    ) -> None:
        self.start = given.start
        self.remarks: list[str] = []
        past = Past()
        if self.start:
            recipe.refuse(FIXED_KEYS | FIXED_TABLE_KEYS, "a model that is trained already")
            past = self.start.record.past
            table = matched(table, targets, self.start.schema)
        self.recipe = recipe = recipe.following(past)
        table = table.told(recipe)
        self.told = _told(table, targets, recipe, given)
        self._stated = _stated(table, recipe, self.told, given)

        is_new = self._new_rows(table, past)
        kept, held = self._divide(table, given, is_new)
        training = table.take(kept) if len(held) else table
        self._prepare(training, kept, given.weights, is_new)
        self.some_rows = training.take(slice(ROWS_TO_COMPARE))
        self.past = past.after(self._hashes(table), recipe)

        self.validation = None
        if isinstance(given.validation, Table):
            second = self.schema.named(given.validation.told(recipe))
            self.validation = self._read_validation(second)
            warn_of_overlap(self.training, self.validation, past)
        elif len(held):
            self.validation = self._read_validation(table.take(held))

    @property
    def schema(self) -> Schema:
        return self.stock.examples.schema

    def folds(self, numbers: list[int], count: int) -> Folds:
        """For some targets. If the user has named groups, each fold needs one of its own."""
        folds = self.stock.folds(numbers, count)
        groups = folds.relations.group_count
        if self._stated.groups is not None and groups < count:
            can_set_folds = groups > 1 and not self.start
            remedy = f", or set {setting('folds', groups)}" if can_set_folds else ""
            raise DataError(
                f"the training rows of '{self.schema.targets[numbers[0]].name}' have {groups} of "
                f"the {count} groups that it takes for each fold to hold out one: give finer "
                f"groups{remedy}"
            )
        return folds

    def _read(self, table: Table, weights: Array | None) -> Examples:
        if self.start:
            return obey(table, self.start.schema, self.told, weights)
        return infer(table, self.told, weights)

    def _new_rows(self, table: Table, past: Past) -> Array:
        """A mask of those that the saved model, if there is one, was not trained on."""
        if not self.start:
            return np.ones(len(table), bool)
        is_old = past.old_rows(_read_hashes(table, self.start.schema))
        if is_old.any():
            self.remarks.append(
                f"{is_old.sum():,} of the {len(table):,} rows were in the model's earlier "
                "training, so no held-out score counts them"
            )
        return np.asarray(~is_old)

    def _divide(self, table: Table, given: Given, is_new: Array) -> tuple[Array, Array]:
        """The places of the rows to keep, and of a share of the new ones to hold out.

        They are read here only for their classes and relations. Those that are kept are read
        again, and raise their warnings then.
        """
        everything, new = np.arange(len(table)), np.flatnonzero(is_new)
        share = given.validation
        if isinstance(share, Table) or not share or len(new) == 0:
            return everything, everything[:0]
        candidates = table if is_new.all() else table.take(new)
        with warnings.catch_warnings(action="ignore"):
            examples = self._read(candidates, None if given.weights is None else given.weights[new])
        relations, _ = relate(candidates, examples, self._stated.take(new))
        cut = validation_cut(examples, relations, share, self.recipe.seed)
        places = new[examples.rows]
        return np.setdiff1d(everything, places[~cut.learned]), places[cut.held]

    def _prepare(self, training: Table, kept: Array, weights: Array | None, is_new: Array) -> None:
        """`kept` are the training rows' places in the whole table, as the other two are."""
        examples = self._read(training, None if weights is None else weights[kept])
        schema = examples.schema
        self.recipe.check_class_weight([k for each in schema.targets for k in each.classes or []])
        relations, ties = relate(training, examples, self._stated.take(kept))
        self.stock = Stock(examples, examples.features.ready(), relations, self.recipe)
        names = row_names(training, schema).take(examples.rows)
        own_is_new = is_new[kept[examples.rows]]
        self.training = Labelled(examples.features, examples.targets, names, own_is_new)
        self._remark_on(training, ties)

    def _remark_on(self, training: Table, ties: list[str]) -> None:
        examples, groups = self.stock.examples, self.stock.relations.group_count
        rows = len(examples.rows)
        for name, count in examples.unlabelled.items():
            if count:
                self.remarks.append(
                    f"Dropped {count:,} of {len(training):,} rows, which have no {name}"
                )
        if ties:
            self.remarks.append(
                f"Every split keeps together {', and '.join(ties)}: {rows:,} rows make "
                f"{groups:,} groups"
            )
        may_have_subjects = groups > rows / 2 and not self.recipe.refine  # a grid looks like them
        if may_have_subjects and (group := likely_group(examples, self.told.kinds)):
            self.remarks.append(
                f"The rows of each {group} lie together, as one subject's do. If new rows will be "
                f"of other subjects, the score is too good until you set {setting('group', group)}"
            )
        if self.start and self.training.is_new.any() and groups < rows / 2:
            warnings.warn(
                "the model does not know which groups it has learned from. If some are among "
                "these, new groups will score worse than these rows do",
                stacklevel=5,
            )

    def _hashes(self, table: Table) -> Array:
        """Of all its rows, as a later run would find them."""
        features, targets = self.training.features, self.training.targets
        if len(features) < len(table) or np.isnan(targets).any():
            return _read_hashes(table, self.schema)
        return row_hashes(features.values, targets)

    def _read_validation(self, table: Table) -> Labelled:
        """Now, so that a bad cell is refused before the work."""
        reader = SchemaReader(self.schema, labelled=True)
        features, targets = reader.read(table)
        for target, values in zip(self.schema.targets, targets.T, strict=True):
            if np.isnan(values).all():
                raise DataError(f"no validation row has a {target.name}: give rows that have one")
            if self.told.loss and not target.classes:
                refuse_values_outside(table, target.name, values, self.told.loss)
        self.remarks += [f"Among the validation rows, {n}" for n in reader.notes()]
        return Labelled(features, targets, row_names(table, self.schema), np.ones(len(table), bool))


def _told(table: Table, targets: Sequence[str], recipe: TableRecipe, given: Given) -> Told:
    kinds = {table.find(name): kind for name, kind in recipe.columns.items()}
    tasks = recipe.tasks(table, targets)
    group = recipe.group and table.find(recipe.group)
    for key, name in [("group", group), ("time", recipe.time and table.find(recipe.time))]:
        if name in tasks:
            raise ConfigError(f"'{name}' is a target, so it cannot be the {key}: choose another")
    dtype: FeatureType = "float64" if recipe.network_dtype == "float64" else "float32"
    told = Told(tasks, kinds, group, is_smooth=bool(recipe.refine), dtype=dtype, **given.told)
    loss = given.start.networks[0][0].loss if given.start else recipe.loss_for_values
    return told._replace(max_parameters=recipe.max_parameters, loss=loss)


def _stated(table: Table, recipe: TableRecipe, told: Told, given: Given) -> Stated:
    groups = read_groups(table, told.group) if told.group else given.groups
    if not recipe.time:
        return Stated(groups)
    name = table.find(recipe.time)
    kind = told.kinds.get(name)
    for column in given.start.columns if given.start else ():
        if name_key(column.name) == name_key(name):
            kind = column.writing.date_format
    return Stated(groups, read_times(table, name, kind))


def _read_hashes(table: Table, schema: Schema) -> Array:
    features, targets = SchemaReader(schema, labelled=True).read(table)
    return row_hashes(features.values, targets)
