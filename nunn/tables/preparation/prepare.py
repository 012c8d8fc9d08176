"""Prepares a table for training: infers its schema, and sets any validation rows aside."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import ConfigError
from nunn.formulas import Loss
from nunn.formulas.losses import LogLink
from nunn.notices import Notice
from nunn.runs.config import FIXED_KEYS
from nunn.runs.warm_start import KeptSettings
from nunn.tables.columns.identifiers import ROW_NUMBER
from nunn.tables.columns.inference import Parsed, infer, read_by_schema
from nunn.tables.columns.limits import MIN_LEVEL_ROWS
from nunn.tables.columns.options import SchemaOptions
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.config import TableConfig
from nunn.tables.data import RawData, TableData
from nunn.tables.evaluation.groups import find_structure, read_groups, read_time_column
from nunn.tables.evaluation.high_cardinality import HighCardinality, find_high_cardinality
from nunn.tables.evaluation.series import numbered_series
from nunn.tables.io.table import Table, name_key
from nunn.tables.model import TableModel
from nunn.tables.preparation.counters import row_number_columns
from nunn.tables.preparation.growth import with_new_inputs
from nunn.tables.preparation.notices import training_notices
from nunn.tables.preparation.target_transform import select_target_transform
from nunn.tables.preparation.validation import (
    check_second_table,
    read_validation,
    unused_rows,
    validation_split,
)
from nunn.tables.preparation.warm_start import matched, unknown_columns

ROWS_TO_COMPARE = 256  # between a trained model and its saved file
# The settings that a saved table model has fixed, beyond those of any model.
FIXED_TABLE_KEYS = {"task", "columns", "effort", "candidates", "metric", "folds", "max_parameters"}


class Prepared(NamedTuple):
    """All that a fit starts from."""

    config: TableConfig
    data: TableData
    validation: TableData | None  # these rows have no say in anything, the schema included
    high_cardinality: dict[int, HighCardinality]  # by target number
    start: TableModel | None  # of a warm start
    kept_settings: KeptSettings
    notices: list[Notice]
    some_rows: Table


def prepare(
    table: Table,
    targets: Sequence[str],
    config: TableConfig,
    *,
    weights: Array | None = None,
    groups: Array | None = None,
    validation: float | Table | None = None,
    start: TableModel | None = None,
    **more_options: Any,
) -> Prepared:
    """The training rows with their schema, and any validation rows.

    `validation` is a share of the rows or a second table. `start` is a model to warm start from,
    and `more_options` are fields of `SchemaOptions`.
    """
    notices = list(table.notices)
    earlier = start.record.past if start else KeptSettings()
    if start:
        config.refuse(FIXED_KEYS | FIXED_TABLE_KEYS, "a model that is trained already")
        table = matched(table, targets, start.schema)
        notices += unknown_columns(table, start.schema)
    config = config.for_warm_start(earlier)
    table = table.with_options(config)
    options = _schema_options(table, targets, config, start)._replace(**more_options)
    if options.group:
        groups = read_groups(table, options.group)
    raw = RawData(table, weights, groups, _times(table, options, start))

    high_cardinality: dict[int, HighCardinality] = {}
    held_out = validation.with_options(config) if isinstance(validation, Table) else None
    if validation and not isinstance(validation, Table):
        # All the rows are read here for their classes and groups. The kept ones are read again.
        whole = _read(raw, options, start)
        found = find_high_cardinality(table, whole)
        high_cardinality, masks = validation_split(whole, found, validation, config.seed)
        notices += unused_rows(masks)
        held_out = table.take(whole.rows[masks.test])
        raw = raw.take(np.setdiff1d(np.arange(len(table)), whole.rows[~masks.train]))

    start = start and _grown(start, raw.table)
    data = _read(raw, options, start)
    config.check_class_weight([k for target in data.schema.targets for k in target.classes or []])
    if options.is_partial_fit:  # a stream has no held-out rows to compare candidates on
        config = config.model_copy(update={"effort": 0})
    else:
        data = _settle_by_pilot_fits(data, config)
    notices += training_notices(raw.table, data)

    validation_data = None
    if held_out is not None:
        validation_data = read_validation(held_out, data)
        if isinstance(validation, Table):
            validation_data, more = check_second_table(validation_data, held_out, data, raw.table)
            notices += more
    if not validation_data:
        high_cardinality = find_high_cardinality(raw.table, data)
    kept = KeptSettings.of(config, config.max_parameters or earlier.max_parameters)
    some_rows = raw.table.take(slice(ROWS_TO_COMPARE))
    return Prepared(
        config, data, validation_data, high_cardinality, start, kept, notices, some_rows
    )


def _read(raw: RawData, options: SchemaOptions, start: TableModel | None) -> TableData:
    if start:
        return _as_data(raw, options, read_by_schema(raw.table, options, raw.weights, start.schema))
    data = _as_data(raw, options, infer(raw.table, options, raw.weights, raw.times))
    if data.structure.times is None:
        return data
    # A number that tells the series of a panel apart is a category.
    names = filter(options.is_undecided, numbered_series(data.features, data.structure.times))
    if kinds := dict.fromkeys(names, "category"):
        options = options._replace(kinds={**options.kinds, **kinds})
        return _as_data(raw, options, infer(raw.table, options, raw.weights, raw.times))
    return data


def _as_data(raw: RawData, options: SchemaOptions, parsed: Parsed) -> TableData:
    """The rows that have a target, with their weights and their groups."""
    schema, features, targets, notices = parsed
    rows = np.flatnonzero(~np.isnan(targets).all(axis=1))
    data = TableData.of(raw.table, rows, schema, options, features, targets[rows])
    weights = None if raw.weights is None else raw.weights[rows]
    structure, reasons = find_structure(raw, data)
    return replace(
        data, weights=weights, structure=structure, group_reasons=reasons, notices=notices
    )


def _grown(start: TableModel, table: Table) -> TableModel:
    """The saved model, with inputs for whatever is new in the rows that have a target."""
    features, actual = SchemaReader(start.schema, labelled=True).read(table)
    rows = np.flatnonzero(~np.isnan(actual).all(axis=1))
    return with_new_inputs(start, table.take(rows), features.values[rows], min_rows=MIN_LEVEL_ROWS)


def _settle_by_pilot_fits(data: TableData, config: TableConfig) -> TableData:
    """The data without useless counters, and with each target's best transform."""
    if not data.options.is_warm_start and (names := row_number_columns(data, config)):
        data = data.without_columns(dict.fromkeys(names, ROW_NUMBER))
    for number in range(len(data.schema.targets)):
        data = select_target_transform(data, config, number)
    return data


def _schema_options(
    table: Table, targets: Sequence[str], config: TableConfig, start: TableModel | None
) -> SchemaOptions:
    kinds = {table.find(name): kind for name, kind in config.columns.items()}
    tasks = config.tasks(table, targets)
    group = config.group and table.find(config.group)
    time_column = config.time and table.find(config.time)
    for key, name in [("group", group), ("time", time_column)]:
        if name in tasks:
            raise ConfigError(f"'{name}' is a target, so it cannot be the {key}: choose another")
    return SchemaOptions(
        tasks,
        kinds,
        group,
        time_column,
        is_warm_start=start is not None,
        is_refined=bool(config.refine),
        dtype="float64" if config.network_dtype == "float64" else "float32",
        max_parameters=config.max_parameters,
        loss=_named_loss(config, start),
    )


def _named_loss(config: TableConfig, start: TableModel | None) -> Loss | None:
    """The loss that the user named, or that a saved model's regression targets were trained on."""
    if isinstance(config.regression_loss, LogLink):
        raise ConfigError("log_link is applied automatically to skewed targets: leave out loss")
    if not start:
        return config.regression_loss if config.loss else None
    regressors = [each for each in start.ensembles if not start.targets[each.targets[0]].classes]
    losses = [ensemble.networks[0].loss for ensemble in regressors]
    return next((loss for loss in losses if not isinstance(loss, LogLink)), None)


def _times(table: Table, options: SchemaOptions, start: TableModel | None) -> Array | None:
    if not options.time:
        return None
    kind = options.kinds.get(options.time)
    for column in start.columns if start else ():
        if name_key(column.name) == name_key(options.time):
            kind = column.type if column.type.is_quantity else None
    return read_time_column(table, options.time, kind)
