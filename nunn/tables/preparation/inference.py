"""Decides a table's schema from its training rows, and reads those rows by it."""

from dataclasses import replace

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.notices import Notice
from nunn.remedies import column_setting
from nunn.tables.columns import identifiers, scaling
from nunn.tables.columns.column import Column
from nunn.tables.columns.detection import decide_input
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.features import Features
from nunn.tables.columns.hashing import hashed, may_identify_people
from nunn.tables.columns.options import SchemaOptions
from nunn.tables.columns.reader import CellReader
from nunn.tables.columns.scaling import Allowance, allowance_for
from nunn.tables.columns.schema import Schema, SchemaReader, refuse_huge
from nunn.tables.columns.target_scaling import (
    fit_target,
    refuse_missing_code,
    refuse_values_outside,
    with_room_for,
)
from nunn.tables.columns.tasks import are_classes, as_classes, decide_target
from nunn.tables.data import RawData, TableData
from nunn.tables.evaluation.groups import find_structure
from nunn.tables.io.table import Table
from nunn.tables.parsing.variable import Variable


def infer(raw: RawData, options: SchemaOptions) -> TableData:
    """The rows, read by a new schema: each column's type from its cells, then its encoding."""
    table, weights, _, times = raw
    names = [name for name in table.columns if name not in options.tasks]
    decided = {name: _input_variable(table, name, options) for name in names}
    left_out = {name: each for name, each in decided.items() if isinstance(each, str)}
    inputs = [each for each in decided.values() if isinstance(each, Variable)]
    targets = [_target_variable(table, name, options) for name in options.tasks]
    columns = _read(table, [*inputs, *targets])
    read_inputs, read_targets = columns[: len(inputs)], columns[len(inputs) :]

    read_targets = [_as_decided(table, each, values, options) for each, values in read_targets]
    notices = [notice for pair in read_targets for notice in _unlabelled_rows(*pair, options)]
    read_targets = [
        (each, _values_to_learn(table, each, values, weights, options))
        for each, values in read_targets
    ]
    actual = np.column_stack([values for _, values in read_targets])
    is_used = ~np.isnan(actual).all(axis=1)

    for variable, values in read_inputs:
        if reason := _why_an_identifier(variable, values, times, options):
            left_out[variable.name] = reason
    read_inputs = [(each, values) for each, values in read_inputs if each.name not in left_out]
    features = _fit_inputs(table, read_inputs, is_used, options, left_out)
    schema = Schema(
        names=names,
        order=list(table.columns),
        has_names=table.has_names,
        gaps=list(table.gaps),
        columns=list(features.encoder.columns),
        left_out=left_out,
        dtype=options.dtype,
        targets=[
            fit_target(each, features, values[is_used], options) for each, values in read_targets
        ],
    )
    return _labelled_rows(raw, schema, options, features, actual, notices)


def read_by_schema(raw: RawData, schema: Schema, options: SchemaOptions) -> TableData:
    """The rows of a warm start, read by the saved model's schema."""
    table, weights = raw.table, raw.weights
    reader = SchemaReader(schema, labelled=True)
    features, actual = reader.read(table)
    notices = reader.notices(quote=False)
    for target, values in zip(schema.targets, actual.T, strict=True):
        target.refuse_unlearnable(table, values)
        notices += _unlabelled_rows(target, values, options)
        values[:] = _values_to_learn(table, target, values, weights, options)
    targets = list(map(with_room_for, schema.targets, actual.T))
    schema = schema.changed(targets=targets)
    features = features.take(np.flatnonzero(~np.isnan(actual).all(axis=1)))
    return _labelled_rows(raw, schema, options, features, actual, notices)


def _labelled_rows(
    raw: RawData,
    schema: Schema,
    options: SchemaOptions,
    features: Features,
    actual: Array,
    notices: list[Notice],
) -> TableData:
    """The rows that have a target. `features` has only those, and `actual` has all the rows."""
    rows = np.flatnonzero(~np.isnan(actual).all(axis=1))
    data = TableData.of(raw.table, rows, schema, options, features, actual[rows])
    weights = None if raw.weights is None else raw.weights[rows]
    structure, group_reasons = find_structure(raw, data)
    return replace(
        data, weights=weights, structure=structure, group_reasons=group_reasons, notices=notices
    )


def _unlabelled_rows(target: Variable, values: Array, options: SchemaOptions) -> list[Notice]:
    count = np.isnan(values).sum()
    text = f"Dropped {count:,} of {len(values):,} rows, which have no {target.name}"
    if len(options.tasks) > 1:
        text += ", for that target"
    return [Notice(text)] if count else []


def _read(table: Table, variables: list[Variable]) -> list[tuple[Variable, Array]]:
    """Each variable, with the way of writing that the table shows, and its values."""
    reader = CellReader(variables)
    columns = list(zip(variables, reader.read(table).T, strict=True))
    for variable, values in columns:
        refuse_huge(table, variable, values)
    return [(reader.settled(variable), values) for variable, values in columns]


def _input_variable(table: Table, name: str, options: SchemaOptions) -> Variable | str:
    if name == options.group and name not in options.kinds:
        return identifiers.GROUP
    return decide_input(table, name, options.kinds.get(name), is_sample=options.is_sample)


def _target_variable(table: Table, name: str, options: SchemaOptions) -> Variable:
    if options.classes:
        return Variable(name=name, kind="category", levels=options.classes)
    return decide_target(table, name, options.tasks[name], options.kinds.get(name))


def _as_decided(
    table: Table, target: Variable, values: Array, options: SchemaOptions
) -> tuple[Variable, Array]:
    """Numbers that turn out to be classes are read again."""
    name = target.name
    if target.kind != "number" or name in options.kinds:
        return target, values
    are_labels = options.tasks[name] is None and are_classes(values, options.loss)
    refuse_missing_code(table, name, values, are_labels=are_labels)
    return _read(table, [as_classes(table, name)])[0] if are_labels else (target, values)


def _values_to_learn(
    table: Table, target: Variable, values: Array, weights: Array | None, options: SchemaOptions
) -> Array:
    """With a missing value in each row that has no weight."""
    if weights is not None:
        values = np.where(weights > 0, values, np.nan)
    if np.isnan(values).all():
        raise DataError(f"the target '{target.name}' is empty: choose another column, or fill it")
    if options.loss and target.kind != "category":
        refuse_values_outside(table, target.name, values, options.loss)
    return values


def _fit_inputs(
    table: Table,
    candidates: list[tuple[Variable, Array]],
    is_used: Array,
    options: SchemaOptions,
    left_out: dict[str, str],
) -> Features:
    """The inputs that are worth keeping, on the rows that are used. The others join `left_out`."""
    kept: list[tuple[Column, Array]] = []
    variables = [variable for variable, _ in candidates]
    allowance = allowance_for(len(table.columns), variables, options.max_parameters)
    if options.is_smooth or scaling.is_wide(variables):
        allowance = allowance._replace(ramps=0)
    for variable, values in candidates:
        column = _fit_input(variable, values[is_used], allowance, options)
        if isinstance(column, str):
            left_out[variable.name] = column
            continue
        if column.levels != variable.levels:
            [(_, values)] = _read(table, [column])
        if column.kind == "category" and may_identify_people(column, values):
            column = hashed(column, table.gaps)
        kept.append((column, values[is_used]))
    if not kept:
        example = column_setting(next(iter(left_out), "NAME"), "category")
        raise DataError(
            f"no column is left to learn from ({left_out!r:.300}): add one, or set a column's "
            f"kind, as in {example}"
        )
    columns, kept_values = zip(*kept, strict=True)
    return Features(Encoder(columns, options.dtype), np.column_stack(kept_values))


def _why_an_identifier(
    variable: Variable, values: Array, times: Array | None, options: SchemaOptions
) -> str | None:
    """The reason to leave out a column for its name, if its values fit that name."""
    if not options.is_undecided(variable.name):
        return None
    has_row_number_name = identifiers.has_row_number_name(variable.name)
    if has_row_number_name and identifiers.never_repeats(variable, values):
        return identifiers.ROW_NUMBER
    if not identifiers.identifies_people(variable, values):
        return None
    is_panel = times is not None and identifiers.recurs_through_time(values, times)
    return None if is_panel else identifiers.PERSON


def _fit_input(
    variable: Variable, values: Array, allowance: Allowance, options: SchemaOptions
) -> Column | str:
    if variable.kind == "category":
        keep_rare = variable.name in options.kinds or options.is_sample
        return scaling.fit_category(
            variable, values, allowance.levels, keep_rare=keep_rare, keep_constant=options.is_sample
        )
    column = scaling.fit_quantity(
        variable, values, allowance.ramps, keep_constant=options.keep_constants
    )
    if options.is_sample and isinstance(
        column, Column
    ):  # later rows may well lie outside its range
        return column.model_copy(update={"low": None, "high": None})
    return column
