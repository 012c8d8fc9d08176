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
from nunn.remedies import setting
from nunn.runs.config import FIXED_KEYS
from nunn.runs.splits import RowStructure
from nunn.runs.warm_start import KeptSettings
from nunn.tables.columns.encoder import FeatureType
from nunn.tables.columns.identifiers import ROW_NUMBER
from nunn.tables.columns.inference import Examples, SchemaOptions, infer, obey
from nunn.tables.columns.scaling import MIN_LEVEL_ROWS
from nunn.tables.columns.schema import Schema, SchemaReader
from nunn.tables.columns.target_scaling import refuse_values_outside
from nunn.tables.config import TableConfig
from nunn.tables.data import Labelled
from nunn.tables.ensemble.folds import Folds, Stock
from nunn.tables.evaluation.groups import Stated, read_groups, read_times, relate
from nunn.tables.evaluation.high_cardinality import Key, find_keys, joined_keys
from nunn.tables.evaluation.series import numbered_series
from nunn.tables.evaluation.timeline import Timeline, timeline
from nunn.tables.io.table import Table, name_key
from nunn.tables.model import TableModel
from nunn.tables.preparation import notices as schema_notices
from nunn.tables.preparation.counters import row_number_columns
from nunn.tables.preparation.growth import grown
from nunn.tables.preparation.long_tails import with_best_treatment
from nunn.tables.preparation.validation import (
    shared_subjects,
    unused_rows,
    validation_cut,
    without_duplicates,
)
from nunn.tables.preparation.warm_start import matched, unknown_columns

ROWS_TO_COMPARE = 256
NOTABLE_GROUPING = 0.1  # as a share of the rows. Most real tables have a few copies.
# The settings that a saved table model has fixed, beyond those of any model.
FIXED_TABLE_KEYS = {"task", "columns", "effort", "folds", "max_parameters"}


class Given(NamedTuple):
    """What a run may be given beside its table, its targets and its config."""

    weights: Array | None = None
    validation: float | Table | None = None  # a share of the rows, or other rows
    start: TableModel | None = None  # to go on from
    groups: Array | None = None  # in place of a column of them
    told: Mapping[str, Any] = {}  # more fields of `SchemaOptions`


class Material:
    """`validation` rows have no say in anything, the schema included."""

    stock: Stock
    training: Labelled

    def __init__(
        self, table: Table, targets: Sequence[str], config: TableConfig, given: Given
    ) -> None:
        self.start = given.start
        self.notices = list(table.notices)
        self.keys: dict[int, Key] = {}  # of the targets to score on new levels and on known ones
        past = KeptSettings()
        if self.start:
            config.refuse(FIXED_KEYS | FIXED_TABLE_KEYS, "a model that is trained already")
            past = self.start.record.past
            table = matched(table, targets, self.start.schema)
            self.notices += unknown_columns(table, self.start.schema)
        self.config = config = config.following(past)
        self.past = KeptSettings.of(
            config, max_parameters=config.max_parameters or past.max_parameters
        )
        table = table.told(config)
        self.told = _told(table, targets, config, given)
        self._stated = _stated(table, config, self.told, given)

        kept, held = self._divide(table, given)
        training = table.take(kept) if len(held) else table
        if self.start:
            self.start = self._grown(self.start, training)
        self._prepare(training, kept, given.weights)
        self.some_rows = training.take(slice(ROWS_TO_COMPARE))

        self.validation = None
        if isinstance(given.validation, Table):
            second = self.schema.named(given.validation.told(config))
            self.validation, notices = without_duplicates(
                self._read_validation(second, is_second_table=True), self.training
            )
            self.notices += [*notices, *shared_subjects(training, second, self.schema)]
        elif len(held):
            self.validation = self._read_validation(table.take(held), is_second_table=False)
        if not self.validation:
            self.keys = self._find_keys(training, self.stock.examples, self.stock.structure)

    @property
    def timeline(self) -> Timeline | None:
        """The training rows' times: from `time`, or else from a date among the inputs."""
        times = self.stock.structure.times
        if self.config.time and times is not None:
            return Timeline(self.config.time, times)
        return timeline(self.training.features)

    @property
    def schema(self) -> Schema:
        return self.stock.examples.schema

    def folds(self, numbers: list[int], count: int) -> Folds:
        """For some targets. If the user has named groups, each fold needs one of its own."""
        folds = self.stock.folds(numbers, count)
        groups = folds.structure.group_count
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

    def _find_keys(
        self, table: Table, examples: Examples, structure: RowStructure
    ) -> dict[int, Key]:
        """Groups and times say which rows are new, and a surrogate's grid only looks like a key."""
        is_settled = self._stated.groups is not None or self._stated.times is not None
        if is_settled or self.start or self.told.is_sample or self.told.is_smooth:
            return {}
        return find_keys(table, examples, structure, self.told)

    def _divide(self, table: Table, given: Given) -> tuple[Array, Array]:
        """The places of the rows to keep, and of the share to hold out.

        They are read here only for their classes and relations. Those that are kept are read again.
        """
        everything, share = np.arange(len(table)), given.validation
        if isinstance(share, Table) or not share:
            return everything, everything[:0]
        examples = self._read(table, given.weights, self._stated)
        structure, _ = relate(table, examples, self._stated)
        keys = self._find_keys(table, examples, structure)
        self.keys, groups = joined_keys(keys, structure.groups)
        cut = validation_cut(examples, replace(structure, groups=groups), share, self.config.seed)
        self.notices += unused_rows(cut)
        return np.setdiff1d(everything, examples.rows[~cut.learned]), examples.rows[cut.held]

    def _prepare(self, training: Table, kept: Array, weights: Array | None) -> None:
        """`kept` are the training rows' places in the whole table, as `weights` are."""
        stated = self._stated.take(kept)
        examples = self._read(training, None if weights is None else weights[kept], stated)
        targets = examples.schema.targets
        self.config.check_class_weight([k for each in targets for k in each.classes or []])
        structure, ties = relate(training, examples, stated)
        if not self.told.is_sample:
            examples = self._decide(Stock(examples, examples.features, structure, self.config))
        self.stock = Stock(examples, examples.features.ready(), structure, self.config)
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
        joined_rows = len(examples.rows) - self.stock.structure.group_count
        if ties and joined_rows > NOTABLE_GROUPING * len(examples.rows):
            text = (
                f"Every split keeps together {', and '.join(ties)}: {len(examples.rows):,} rows "
                f"make {self.stock.structure.group_count:,} groups"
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


def _told(table: Table, targets: Sequence[str], config: TableConfig, given: Given) -> SchemaOptions:
    kinds = {table.find(name): kind for name, kind in config.columns.items()}
    tasks = config.tasks(table, targets)
    group = config.group and table.find(config.group)
    time = config.time and table.find(config.time)
    for key, name in [("group", group), ("time", time)]:
        if name in tasks:
            raise ConfigError(f"'{name}' is a target, so it cannot be the {key}: choose another")
    dtype: FeatureType = "float64" if config.network_dtype == "float64" else "float32"
    return SchemaOptions(
        tasks,
        kinds,
        group,
        time,
        is_warm_start=given.start is not None,
        is_smooth=bool(config.refine),
        dtype=dtype,
        max_parameters=config.max_parameters,
        loss=_named_loss(config, given.start),
        **given.told,
    )


def _named_loss(config: TableConfig, start: TableModel | None) -> Loss | None:
    """The user's, or that with which a saved model learned its values."""
    if isinstance(config.loss_for_values, LogLink):
        raise ConfigError(
            "a table chooses the loss log_link by itself, where it helps: leave it out"
        )
    if not start:
        return config.loss_for_values if config.loss else None
    of_values = [
        ensemble for ensemble in start.ensembles if not start.targets[ensemble.targets[0]].classes
    ]
    losses = [ensemble.networks[0].loss for ensemble in of_values]
    return next((loss for loss in losses if not isinstance(loss, LogLink)), None)


def _stated(table: Table, config: TableConfig, told: SchemaOptions, given: Given) -> Stated:
    groups = read_groups(table, told.group) if told.group else given.groups
    if not config.time:
        return Stated(groups)
    name = table.find(config.time)
    kind = told.kinds.get(name)
    for column in given.start.columns if given.start else ():
        if name_key(column.name) == name_key(name):
            kind = column.writing.date_format
    return Stated(groups, read_times(table, name, kind))
