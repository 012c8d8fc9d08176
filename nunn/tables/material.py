"""A table made ready for a run: the rows to learn from, their relations, and those set aside."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError, DataError
from nunn.formulas import Loss
from nunn.formulas.losses import LogLink
from nunn.notices import Notice
from nunn.runs.past import Past
from nunn.runs.recipe import FIXED_KEYS
from nunn.runs.splits import Relations
from nunn.tables import schema_notices
from nunn.tables.counters import row_number_columns
from nunn.tables.encoder import FeatureType
from nunn.tables.folds import Folds, Stock
from nunn.tables.growth import grown
from nunn.tables.identifiers import ROW_NUMBER
from nunn.tables.inference import Examples, Told, infer, obey
from nunn.tables.keys import Key, find_keys, joined_keys
from nunn.tables.labelled import Labelled
from nunn.tables.long_tails import with_best_treatment
from nunn.tables.matching import matched, unknown_columns
from nunn.tables.model import TableModel
from nunn.tables.recipe import TableRecipe
from nunn.tables.relating import Stated, read_groups, read_times, relate
from nunn.tables.remedies import setting
from nunn.tables.scaling import MIN_LEVEL_ROWS
from nunn.tables.schema import Schema, SchemaReader
from nunn.tables.series import numbered_series
from nunn.tables.table import Table, name_key
from nunn.tables.target_values import refuse_values_outside
from nunn.tables.timeline import Timeline, timeline
from nunn.tables.validation import shared_subjects, unused_rows, validation_cut, without_copies

ROWS_TO_COMPARE = 256
NOTABLE_GROUPING = 0.1  # as a share of the rows. Most real tables have a few copies.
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
        self.notices = list(table.notices)
        self.keys: dict[int, Key] = {}  # of the targets to score on new levels and on known ones
        past = Past()
        if self.start:
            recipe.refuse(FIXED_KEYS | FIXED_TABLE_KEYS, "a model that is trained already")
            past = self.start.record.past
            table = matched(table, targets, self.start.schema)
            self.notices += unknown_columns(table, self.start.schema)
        self.recipe = recipe = recipe.following(past)
        self.past = Past.of(recipe, max_parameters=recipe.max_parameters or past.max_parameters)
        table = table.told(recipe)
        self.told = _told(table, targets, recipe, given)
        self._stated = _stated(table, recipe, self.told, given)

        kept, held = self._divide(table, given)
        training = table.take(kept) if len(held) else table
        if self.start:
            self.start = self._grown(self.start, training)
        self._prepare(training, kept, given.weights)
        self.some_rows = training.take(slice(ROWS_TO_COMPARE))

        self.validation = None
        if isinstance(given.validation, Table):
            second = self.schema.named(given.validation.told(recipe))
            self.validation, notices = without_copies(
                self._read_validation(second, is_second_table=True), self.training
            )
            self.notices += [*notices, *shared_subjects(training, second, self.schema)]
        elif len(held):
            self.validation = self._read_validation(table.take(held), is_second_table=False)
        if not self.validation:
            self.keys = self._find_keys(training, self.stock.examples, self.stock.relations)

    @property
    def timeline(self) -> Timeline | None:
        """The training rows' times: from `time`, or else from a date among the inputs."""
        times = self.stock.relations.times
        if self.recipe.time and times is not None:
            return Timeline(self.recipe.time, times)
        return timeline(self.training.features)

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

    def _read(self, table: Table, weights: Array | None, stated: Stated) -> Examples:
        if self.start:
            return obey(table, self.start.schema, self.told, weights)
        examples = infer(table, self.told, weights, stated.times)
        if stated.times is None:
            return examples
        names = numbered_series(examples.features, stated.times[examples.rows])
        if codes := dict.fromkeys(filter(self.told.is_undecided, names), "category"):
            told = self.told._replace(kinds={**self.told.kinds, **codes})
            return infer(table, told, weights, stated.times)
        return examples

    def _grown(self, start: TableModel, table: Table) -> TableModel:
        """With inputs for what the rows that have a target can teach it."""
        features, actual = SchemaReader(start.schema, labelled=True).read(table)
        rows = np.flatnonzero(~np.isnan(actual).all(axis=1))
        return grown(start, table.take(rows), features.values[rows], min_rows=MIN_LEVEL_ROWS)

    def _find_keys(self, table: Table, examples: Examples, relations: Relations) -> dict[int, Key]:
        """Groups and times say which rows are new, and a surrogate's grid only looks like a key."""
        is_settled = self._stated.groups is not None or self._stated.times is not None
        if is_settled or self.start or self.told.is_sample or self.told.is_smooth:
            return {}
        return find_keys(table, examples, relations, self.told)

    def _divide(self, table: Table, given: Given) -> tuple[Array, Array]:
        """The places of the rows to keep, and of the share to hold out.

        They are read here only for their classes and relations. Those that are kept are read again.
        """
        everything, share = np.arange(len(table)), given.validation
        if isinstance(share, Table) or not share:
            return everything, everything[:0]
        examples = self._read(table, given.weights, self._stated)
        relations, _ = relate(table, examples, self._stated)
        keys = self._find_keys(table, examples, relations)
        self.keys, groups = joined_keys(keys, relations.groups)
        cut = validation_cut(examples, replace(relations, groups=groups), share, self.recipe.seed)
        self.notices += unused_rows(cut)
        return np.setdiff1d(everything, examples.rows[~cut.learned]), examples.rows[cut.held]

    def _prepare(self, training: Table, kept: Array, weights: Array | None) -> None:
        """`kept` are the training rows' places in the whole table, as `weights` are."""
        stated = self._stated.take(kept)
        examples = self._read(training, None if weights is None else weights[kept], stated)
        targets = examples.schema.targets
        self.recipe.check_class_weight([k for each in targets for k in each.classes or []])
        relations, ties = relate(training, examples, stated)
        if not self.told.is_sample:
            examples = self._decide(Stock(examples, examples.features, relations, self.recipe))
        self.stock = Stock(examples, examples.features.ready(), relations, self.recipe)
        lines = training.lines[examples.rows]
        self.training = Labelled(examples.features, examples.targets, lines, training.place)
        self._notice(training, ties)

    def _decide(self, stock: Stock) -> Examples:
        """The examples, once pilot fits have settled what their cells alone cannot."""
        if not self.start and (names := row_number_columns(stock, self.told)):
            examples = stock.examples.without(dict.fromkeys(names, ROW_NUMBER), self.told)
            stock = stock._replace(examples=examples, x=examples.features)
        for number in range(len(stock.examples.schema.targets)):
            stock = stock._replace(examples=with_best_treatment(stock, self.told, number))
        return stock.examples

    def _notice(self, training: Table, ties: list[str]) -> None:
        examples = self.stock.examples
        if not self.start:
            self.notices += schema_notices.left_out_columns(self.schema)
            self.notices += schema_notices.other_units(self.schema)
        self.notices += examples.notices
        self.notices += schema_notices.outlier_rows(training, examples, self.told)
        joined_rows = len(examples.rows) - self.stock.relations.group_count
        if ties and joined_rows > NOTABLE_GROUPING * len(examples.rows):
            text = (
                f"Every split keeps together {', and '.join(ties)}: {len(examples.rows):,} rows "
                f"make {self.stock.relations.group_count:,} groups"
            )
            self.notices.append(Notice(text, is_warning=False))

    def _read_validation(self, table: Table, *, is_second_table: bool) -> Labelled:
        """Now, so that a bad cell is refused before the work."""
        reader = SchemaReader(self.schema, labelled=True)
        features, targets = reader.read(table)
        for target, values in zip(self.schema.targets, targets.T, strict=True):
            if np.isnan(values).all():
                raise DataError(f"no validation row has a {target.name}: give rows that have one")
            if self.told.loss and not target.classes:
                refuse_values_outside(table, target.name, values, self.told.loss)
        for notice in reader.notices(quote=False) if is_second_table else ():
            text = f"Among the validation rows, {notice.text[0].lower()}{notice.text[1:]}"
            self.notices.append(notice._replace(text=text))
        return Labelled(features, targets, table.lines, table.place)


def _told(table: Table, targets: Sequence[str], recipe: TableRecipe, given: Given) -> Told:
    kinds = {table.find(name): kind for name, kind in recipe.columns.items()}
    tasks = recipe.tasks(table, targets)
    group = recipe.group and table.find(recipe.group)
    time = recipe.time and table.find(recipe.time)
    for key, name in [("group", group), ("time", time)]:
        if name in tasks:
            raise ConfigError(f"'{name}' is a target, so it cannot be the {key}: choose another")
    dtype: FeatureType = "float64" if recipe.network_dtype == "float64" else "float32"
    return Told(
        tasks,
        kinds,
        group,
        time,
        is_warm_start=given.start is not None,
        is_smooth=bool(recipe.refine),
        dtype=dtype,
        max_parameters=recipe.max_parameters,
        loss=_named_loss(recipe, given.start),
        **given.told,
    )


def _named_loss(recipe: TableRecipe, start: TableModel | None) -> Loss | None:
    """The user's, or that with which a saved model learned its values."""
    if isinstance(recipe.loss_for_values, LogLink):
        raise ConfigError(
            "a table chooses the loss log_link by itself, where it helps: leave it out"
        )
    if not start:
        return recipe.loss_for_values if recipe.loss else None
    of_values = [blend for blend in start.blends if not start.targets[blend.targets[0]].classes]
    losses = [blend.networks[0].loss for blend in of_values]
    return next((loss for loss in losses if not isinstance(loss, LogLink)), None)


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
