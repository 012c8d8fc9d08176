"""A table made ready for a run: the rows to learn from, their relations, and those set aside."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.runs.recipe import FIXED_KEYS
from nunn.runs.splits import numbered
from nunn.tables.copies import Trace, row_hashes, traced_rows
from nunn.tables.features import Features
from nunn.tables.folds import Folds
from nunn.tables.inference import Examples, Told, infer, obey
from nunn.tables.model import TableModel
from nunn.tables.recipe import TableRecipe
from nunn.tables.relating import (
    Stated,
    date_column,
    identifier_columns,
    read_groups,
    read_times,
    relate,
)
from nunn.tables.remedies import setting
from nunn.tables.schema import Schema, SchemaReader
from nunn.tables.table import Table, name_key

ROWS_TO_COMPARE = 256
# The settings that a saved table model has fixed, beyond those of any model.
FIXED_TABLE_KEYS = {"task", "columns", "effort", "folds"}


class Given(NamedTuple):
    """What a run may be given beside its table, its targets and its recipe."""

    weights: Array | None = None
    validation: float | Table | None = None  # a share of the rows, or other rows
    start: TableModel | None = None  # to go on from
    groups: Array | None = None  # in place of a column of them
    told: Mapping[str, Any] = {}  # more fields of `Told`


class Labelled(NamedTuple):
    """Rows that a model can be scored on."""

    features: Features
    targets: Array  # [rows, targets], with NaN where a row has none
    names: Table  # of just their places in the source, and any identifier
    is_new: Array  # False for a row that the model had learned from before this run


class Material:
    """`validation` rows have no say in anything, the schema included."""

    def __init__(
        self, table: Table, targets: Sequence[str], recipe: TableRecipe, given: Given
    ) -> None:
        self.recipe = recipe
        self.start = given.start
        self.remarks: list[str] = []
        table = table.told(recipe)
        if self.start:
            table = self._matched(table, targets, self.start.schema)
        self._told = _told(table, targets, recipe, given)
        self._stated = _stated(table, recipe, self._told, given)

        validation, weights = given.validation, given.weights
        kept, held = np.arange(len(table)), None
        if validation and not isinstance(validation, Table):
            kept, held = self._set_aside(table, weights, validation)
        training = table if held is None else table.take(kept)
        self._examples = self._read(training, None if weights is None else weights[kept])
        self.schema, features, actual, _, rows, _ = self._examples
        recipe.check_class_weight([k for each in self.schema.targets for k in each.classes or []])
        self.relations, ties = relate(training, self._examples, self._stated.take(kept))
        self._remark_on(training, ties)

        self.traces, is_new = self._trace(table)
        names = _names(training, self.schema).take(rows)
        self.training = Labelled(features, actual, names, is_new[kept][rows])
        self.some_rows = training.take(slice(ROWS_TO_COMPARE))
        self.validation = None
        if held is not None:
            self.validation = self._read_validation(table.take(held), is_new[held])
        elif isinstance(validation, Table):
            is_new = np.ones(len(validation), bool)
            self.validation = self._read_validation(validation.told(recipe), is_new)
        self._x = features.ready()

    @property
    def is_by_time(self) -> bool:
        """Whether the user has said that the rows have an order in time."""
        return self._stated.times is not None

    @property
    def time_name(self) -> str:
        """Of the column that says which rows are the latest."""
        return self.recipe.time or self.schema.columns[date_column(self.schema) or 0].name

    def folds(self, numbers: list[int], count: int) -> Folds:
        """For some targets, on the rows that have them all."""
        schema, features, actual, weights, *_ = self._examples
        is_known = np.asarray(~np.isnan(actual[:, numbers]).any(axis=1))
        if not is_known.any():
            names = [schema.targets[number].name for number in numbers]
            raise DataError(f"no row has all of {names!r:.200}, which share networks: fill them")
        y = schema.for_networks(numbers, actual[is_known], features.take(is_known))
        weights = None if weights is None else weights[is_known]
        classes = schema.targets[numbers[0]].classes
        if classes and (by_class := self.recipe.row_weights(classes, y)) is not None:
            weights = by_class if weights is None else weights * by_class
        relations = self.relations.take(is_known)
        folds = Folds.cut(self._x, is_known, y, weights, relations, count, self.recipe.seed)
        times = self._times_to_forecast()
        return folds if times is None else folds.with_forecast(times[is_known], self.recipe.seed)

    def refuse_few_groups(self, folds: int) -> None:
        """If the user has named groups, each fold needs one of its own."""
        count = self.relations.group_count
        if self._stated.groups is not None and count < folds:
            remedy = f", or set {setting('folds', count)}" if count > 1 else ""
            raise DataError(
                f"the training rows have {count} of the {folds} groups that it takes for each "
                f"fold to hold out one: give finer groups{remedy}"
            )

    def _times_to_forecast(self) -> Array | None:
        """With `time`, the validation rows are the latest, or the user's own choice."""
        if self.is_by_time:
            return None if self.validation else self.relations.times
        place = date_column(self.schema)
        return None if place is None else self._examples.features.values[:, place]

    def _matched(self, table: Table, targets: Sequence[str], schema: Schema) -> Table:
        """A table to go on with needs the model's inputs and its targets."""
        self.recipe.refuse(FIXED_KEYS | FIXED_TABLE_KEYS, "a model that is trained already")
        own = [target.name for target in schema.targets]
        if set(map(name_key, targets)) != set(map(name_key, own)):
            raise ConfigError(
                f"the model predicts {', '.join(own):.200}, and not {', '.join(targets):.200}: "
                "leave out the target, or train a new model"
            )
        table = schema.named(table)
        needed = [each.name for each in (*schema.columns, *schema.targets)]
        present = set(map(name_key, table.columns))
        if missing := [name for name in needed if name_key(name) not in present]:
            raise DataError(
                f"{table.file or 'the table'} lacks the model's columns {missing!r:.300}: add or "
                "rename them, or train a new model"
            )
        known = set(map(name_key, [*schema.order, *own]))
        if unknown := [name for name in table.columns if name_key(name) not in known]:
            warnings.warn(
                f"the model keeps its columns, so it does not learn from {unknown!r:.300}",
                stacklevel=5,
            )
        return table

    def _read(self, table: Table, weights: Array | None) -> Examples:
        if self.start:
            return obey(table, self.start.schema, weights)
        return infer(table, self._told, weights)

    def _set_aside(self, table: Table, weights: Array | None, share: float) -> tuple[Array, Array]:
        """The places of the rows to keep, and of those to hold out.

        The table is read only to find its classes and relations. The rows that are kept are read
        again, and raise their warnings then.
        """
        with warnings.catch_warnings(action="ignore"):
            whole = self._read(table, weights)
        relations, _ = relate(table, whole, self._stated)
        pairs = zip(whole.schema.targets, whole.targets.T, strict=True)
        classes = next((numbered(values) for target, values in pairs if target.classes), None)
        cut = relations.hold_out(share, classes, self.recipe.seed)
        if not (cut.learned.any() and cut.held.any()):
            raise DataError(
                f"{len(whole.rows):,} rows in {relations.group_count:,} groups are too few to "
                "hold some out: add rows, give finer groups, or leave out validation"
            )
        if unused := np.count_nonzero(~cut.learned & ~cut.held):
            self.remarks.append(
                f"{unused:,} rows are not used, so that the validation rows are both later and "
                "of other groups"
            )
        return np.setdiff1d(np.arange(len(table)), whole.rows[~cut.learned]), whole.rows[cut.held]

    def _remark_on(self, training: Table, ties: list[str]) -> None:
        for name, count in self._examples.unlabelled.items():
            if count:
                self.remarks.append(
                    f"Dropped {count:,} of {len(training):,} rows, which have no {name}"
                )
        if ties:
            self.remarks.append(
                f"Every split keeps together {', and '.join(ties)}: "
                f"{len(self._examples.rows):,} rows make {self.relations.group_count:,} groups"
            )

    def _trace(self, table: Table) -> tuple[list[Trace], Array]:
        """The tables that the model will have learned from, and which of these rows are new."""
        features, actual = self._examples.features, self._examples.targets
        if len(features) < len(table) or np.isnan(actual).any():
            features, actual = SchemaReader(self.schema, labelled=True).read(table)
        hashes = row_hashes([*features.values.T, *actual.T])
        earlier = self.start.record.tables if self.start else []
        is_old = traced_rows(hashes, earlier)
        if is_old.any():
            self.remarks.append(
                f"The model has learned from {is_old.sum():,} of the {len(table):,} rows before, "
                "so no held-out score counts them"
            )
        return list(dict.fromkeys([*earlier, Trace.of(hashes)])), ~is_old

    def _read_validation(self, table: Table, is_new: Array) -> Labelled:
        """Now, so that a bad cell is refused before the work."""
        reader = SchemaReader(self.schema, labelled=True)
        features, targets = reader.read(table)
        for target, values in zip(self.schema.targets, targets.T, strict=True):
            if np.isnan(values).all():
                raise DataError(f"no validation row has a {target.name}: give rows that have one")
        self.remarks += [f"Among the validation rows, {n}" for n in reader.notes(["far", "missed"])]
        return Labelled(features, targets, _names(table, self.schema), is_new)


def _told(table: Table, targets: Sequence[str], recipe: TableRecipe, given: Given) -> Told:
    kinds = {table.find(name): kind for name, kind in recipe.columns.items()}
    tasks = recipe.tasks(table, targets)
    group = recipe.group and table.find(recipe.group)
    for key, name in [("group", group), ("time", recipe.time and table.find(recipe.time))]:
        if name in tasks:
            raise ConfigError(f"'{name}' is a target, so it cannot be the {key}: choose another")
    return Told(tasks, kinds, group, **given.told)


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


def _names(table: Table, schema: Schema) -> Table:
    kept = identifier_columns(table, schema)[:1]
    return replace(table, columns={name: table[name] for name in kept})
