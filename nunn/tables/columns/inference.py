"""Decides a table's schema from its training rows, and reads those rows by it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.notices import Notice
from nunn.remedies import column_setting
from nunn.tables.columns import identifiers
from nunn.tables.columns.category import RARELY_REPEATS, CategoryType, repeats_in
from nunn.tables.columns.column import Column, Variable, encoding_limits, is_wide, split_by_column
from nunn.tables.columns.detection import decide_input
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.features import Features
from nunn.tables.columns.hashing import hashed, may_identify_people
from nunn.tables.columns.number import NumberType
from nunn.tables.columns.options import SchemaOptions
from nunn.tables.columns.reader import CellReader
from nunn.tables.columns.schema import Schema, SchemaReader, refuse_huge
from nunn.tables.columns.target_scaling import (
    fit_target,
    refuse_sentinel,
    refuse_values_outside,
    with_widened_bounds,
)
from nunn.tables.columns.tasks import are_classes, as_classes, decide_target
from nunn.tables.io.table import Table


class Parsed(NamedTuple):
    """A table, read by a schema."""

    schema: Schema
    features: Features  # of the rows that have a target
    targets: Array  # of all the rows: [rows, targets]
    notices: list[Notice]


def infer(
    table: Table, options: SchemaOptions, weights: Array | None, times: Array | None
) -> Parsed:
    """Read a table by a new schema: each column's type from its cells, and then its encoding."""
    names = [name for name in table.columns if name not in options.tasks]
    decided = {name: _input_variable(table, name, options) for name in names}
    left_out = {name: each for name, each in decided.items() if isinstance(each, str)}
    variables = [each for each in decided.values() if isinstance(each, Variable)]
    parsed = _parse(table, variables + [_target_variable(table, k, options) for k in options.tasks])

    targets, by_target, notices = [], [], []
    for target, values in parsed[len(variables) :]:
        target, values = _as_decided(table, target, values[:, 0], options)
        notices += _unlabelled_rows(target, values, options)
        targets.append(target)
        by_target.append(_values_to_learn(table, target, values, weights, options))
    actual = np.column_stack(by_target)
    is_used = ~np.isnan(actual).all(axis=1)

    inputs = []
    for variable, values in parsed[: len(variables)]:
        if reason := _why_an_identifier(variable, values[:, 0], times, options):
            left_out[variable.name] = reason
        else:
            inputs.append((variable, values))
    features = _fit_inputs(table, inputs, is_used, options, left_out)
    pairs = zip(targets, by_target, strict=True)
    schema = Schema(
        names=names,
        order=list(table.columns),
        has_names=table.has_names,
        gaps=list(table.gaps),
        columns=list(features.encoder.columns),
        left_out=left_out,
        dtype=options.dtype,
        targets=[fit_target(each, features, values[is_used], options) for each, values in pairs],
    )
    return Parsed(schema, features, actual, notices)


def read_by_schema(
    table: Table, options: SchemaOptions, weights: Array | None, schema: Schema
) -> Parsed:
    """Read the table of a warm start by the saved model's schema."""
    reader = SchemaReader(schema, labelled=True)
    features, actual = reader.read(table)
    notices = reader.notices(quote=False)
    for target, values in zip(schema.targets, actual.T, strict=True):
        target.refuse_unlearnable(table, values)
        notices += _unlabelled_rows(target, values, options)
        values[:] = _values_to_learn(table, target, values, weights, options)
    schema = schema.changed(
        targets=list(map(with_widened_bounds, schema.targets, actual.T)),
        gaps=list(dict.fromkeys([*schema.gaps, *table.gaps])),
    )
    features = features.take(np.flatnonzero(~np.isnan(actual).all(axis=1)))
    return Parsed(schema, features, actual, notices)


def _unlabelled_rows(target: Variable, values: Array, options: SchemaOptions) -> list[Notice]:
    return unlabelled_notices(target, np.isnan(values).sum(), len(values), options)


def unlabelled_notices(
    target: Variable, count: int, rows: int, options: SchemaOptions
) -> list[Notice]:
    """A notice if `count` of the rows have no value of a target."""
    text = f"Dropped {count:,} of {rows:,} rows, which have no {target.name}"
    if len(options.tasks) > 1:
        text += ", for that target"
    return [Notice(text)] if count else []


def _parse(table: Table, variables: list[Variable]) -> list[tuple[Variable, Array]]:
    """Each variable, with the convention that the table shows, and its values: [rows, parts]."""
    reader = CellReader(variables)
    columns = list(zip(variables, split_by_column(reader.read(table), variables), strict=True))
    for variable, values in columns:
        refuse_huge(table, variable, values)
    return [(reader.settled(variable), values) for variable, values in columns]


def _input_variable(table: Table, name: str, options: SchemaOptions) -> Variable | str:
    if name == options.group and name not in options.kinds:
        return identifiers.GROUP
    decide = partial(decide_input, table, name, options.kinds.get(name))
    decided = decide(is_partial_fit=options.is_partial_fit)
    # Levels that rarely repeat in a sample may well do so in the whole table.
    whole = options.whole if decided == RARELY_REPEATS else None
    if whole and repeats_in(whole.text_counts(name), whole.rows):
        return decide(is_partial_fit=True)
    return decided


def _target_variable(table: Table, name: str, options: SchemaOptions) -> Variable:
    if options.classes:
        return Variable(name=name, type=CategoryType(levels=options.classes))
    return decide_target(table, name, options.tasks[name], options.kinds.get(name))


def _as_decided(
    table: Table, target: Variable, values: Array, options: SchemaOptions
) -> tuple[Variable, Array]:
    """A target and its values, [rows]. Numbers that turn out to be classes are parsed again."""
    name = target.name
    if not isinstance(target.type, NumberType) or name in options.kinds:
        return target, values
    are_labels = options.tasks[name] is None and are_classes(values, options.loss)
    refuse_sentinel(table, name, values, are_labels=are_labels)
    if not are_labels:
        return target, values
    [(target, numbers)] = _parse(table, [as_classes(table, name)])
    return target, numbers[:, 0]


def _values_to_learn(
    table: Table, target: Variable, values: Array, weights: Array | None, options: SchemaOptions
) -> Array:
    """A target's values, with NaN in each row whose weight is zero."""
    if weights is not None:
        values = np.where(weights > 0, values, np.nan)
    if np.isnan(values).all():
        raise DataError(f"the target '{target.name}' is empty: choose another column, or fill it")
    if options.loss and target.type.is_quantity:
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
    limits = encoding_limits(len(table.columns), variables, options.max_parameters)
    limits = limits._replace(
        keep_constants=options.keep_constants, is_partial_fit=options.is_partial_fit
    )
    if options.is_refined or is_wide(variables):
        limits = limits._replace(max_ramps=0)
    for variable, values in candidates:
        keeps_rare_levels = variable.name in options.kinds or options.is_partial_fit
        own_limits = limits._replace(min_level_rows=1) if keeps_rare_levels else limits
        column = Column.fit(variable, values[is_used], own_limits)
        if isinstance(column, str):
            left_out[variable.name] = column
            continue
        # A level that the sample lacks is too rare to be worth a one-hot feature.
        category = column.type
        if options.whole and isinstance(category, CategoryType) and category.is_embedded:
            counts = options.whole.text_counts(column.name)
            larger = category.with_levels_among(counts, table.gaps, limits.max_levels)
            column = column.changed(type=larger)
        if column.levels != variable.levels:
            [(_, values)] = _parse(table, [column])
        if may_identify_people(column, values[:, 0]):
            column = hashed(column, table.gaps)
            if len(set(column.levels)) < len(column.levels):  # some have the same hash
                [(_, values)] = _parse(table, [column])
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
