"""Decides a table's schema from its training rows, and reads those rows by it."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.errors import DataError
from nunn.formulas import Loss
from nunn.formulas.loss_needs import target_units
from nunn.notices import Notice
from nunn.remedies import column_setting
from nunn.runs.splits import numbered
from nunn.tables.columns import identifiers, scaling
from nunn.tables.columns.column import Column
from nunn.tables.columns.detection import decide_input
from nunn.tables.columns.encoder import Encoder, FeatureType
from nunn.tables.columns.features import Features
from nunn.tables.columns.hashing import hashed, may_identify_people
from nunn.tables.columns.reader import CellReader
from nunn.tables.columns.scaling import Allowance
from nunn.tables.columns.schema import Schema, SchemaReader, refuse_huge
from nunn.tables.columns.target_scaling import (
    fit_log_value,
    fit_uncentred_value,
    fit_value,
    refuse_missing_code,
    refuse_values_outside,
    with_room_for,
)
from nunn.tables.columns.targets import Target
from nunn.tables.columns.tasks import are_classes, as_classes, decide_target
from nunn.tables.io.table import Table
from nunn.tables.parsing.levels import UNSEEN
from nunn.tables.parsing.variable import Variable


class SchemaOptions(NamedTuple):
    """What is given, and so is not decided."""

    tasks: Mapping[str, str | None]  # of each target
    kinds: Mapping[str, str]
    group: str | None = None  # the column that groups the rows
    time: str | None = None  # the column that orders them
    classes: list[Label] | None = None  # of the one target
    is_sample: bool = False  # whether more rows will follow, as in `partial_fit`
    is_warm_start: bool = False
    keep_constants: bool = False
    is_smooth: bool = False  # so that no column gets a rank, at which predictions could bend
    dtype: FeatureType = "float32"
    max_parameters: int | None = None
    loss: Loss | None = None  # if the user named one

    def is_undecided(self, name: str) -> bool:
        """Whether the user has left it to nunn what becomes of a column."""
        return name not in self.kinds and name != self.time


class Examples(NamedTuple):
    """The rows that can be learned from."""

    schema: Schema
    features: Features
    targets: Array  # [rows, targets]: values or class numbers, with NaN where a row has none
    weights: Array | None
    rows: Array  # each one's place in the table
    is_outlier: Array  # [rows, targets]: the values that are scored, but not learned from
    notices: list[Notice]  # from reading the table

    @property
    def learned_targets(self) -> Array:
        """`targets`, with NaN for the outliers too."""
        return np.where(self.is_outlier, np.nan, self.targets)

    @property
    def class_numbers(self) -> Array | None:
        """Those of the first target that has classes, which a split spreads evenly."""
        pairs = zip(self.schema.targets, self.targets.T, strict=True)
        return next((numbered(values) for target, values in pairs if target.classes), None)

    def without(self, reasons: Mapping[str, str], told: SchemaOptions) -> "Examples":
        """With some more columns left out, each for its reason."""
        schema = self.schema
        is_kept = [column.name not in reasons for column in schema.columns]
        columns = list(compress(schema.columns, is_kept))
        features = Features(Encoder(columns, schema.dtype), self.features.values[:, is_kept])
        targets = _refitted_targets(schema.targets, features, self.learned_targets, told)
        left_out = schema.left_out | dict(reasons)
        schema = schema.changed(columns=columns, targets=targets, left_out=left_out)
        return self._replace(schema=schema, features=features)


def infer(
    table: Table, told: SchemaOptions, weights: Array | None, times: Array | None
) -> Examples:
    """First each column's kind, from its cells. Then its encoding, from its values."""
    names = [name for name in table.columns if name not in told.tasks]
    decided = {name: _input_variable(table, name, told) for name in names}
    left_out = {name: each for name, each in decided.items() if isinstance(each, str)}
    inputs = [each for each in decided.values() if isinstance(each, Variable)]
    targets = [_target_variable(table, name, told) for name in told.tasks]
    columns = _read(table, [*inputs, *targets])
    read_inputs, read_targets = columns[: len(inputs)], columns[len(inputs) :]

    read_targets = [_as_decided(table, each, values, told) for each, values in read_targets]
    notices = [notice for pair in read_targets for notice in _unlabelled_rows(*pair, told)]
    read_targets = [
        (each, _values_to_learn(table, each, values, weights, told))
        for each, values in read_targets
    ]
    actual = np.column_stack([values for _, values in read_targets])
    is_used = ~np.isnan(actual).all(axis=1)

    for variable, values in read_inputs:
        if reason := _why_an_identifier(variable, values, times, told):
            left_out[variable.name] = reason
    read_inputs = [(each, values) for each, values in read_inputs if each.name not in left_out]
    features = _fit_inputs(table, read_inputs, is_used, told, left_out)
    schema = Schema(
        names=names,
        order=list(table.columns),
        has_names=table.has_names,
        gaps=list(table.gaps),
        columns=list(features.encoder.columns),
        left_out=left_out,
        dtype=told.dtype,
        targets=[
            fit_target(each, features, values[is_used], told) for each, values in read_targets
        ],
    )
    return _examples(schema, features, actual, weights, notices)


def obey(table: Table, schema: Schema, told: SchemaOptions, weights: Array | None) -> Examples:
    """More rows for a model that has its schema already."""
    reader = SchemaReader(schema, labelled=True)
    features, actual = reader.read(table)
    notices = reader.notices(quote=False)
    for target, values in zip(schema.targets, actual.T, strict=True):
        target.refuse_unlearnable(table, values)
        notices += _unlabelled_rows(target, values, told)
        values[:] = _values_to_learn(table, target, values, weights, told)
    targets = list(map(with_room_for, schema.targets, actual.T))
    schema = schema.changed(targets=targets)
    features = features.take(np.flatnonzero(~np.isnan(actual).all(axis=1)))
    return _examples(schema, features, actual, weights, notices)


def _examples(
    schema: Schema, features: Features, actual: Array, weights: Array | None, notices: list[Notice]
) -> Examples:
    """Of the rows that have a target. `features` has only those, and the other arrays have all."""
    rows = np.flatnonzero(~np.isnan(actual).all(axis=1))
    weights = None if weights is None else weights[rows]
    no_outliers = np.zeros(actual[rows].shape, bool)
    return Examples(schema, features, actual[rows], weights, rows, no_outliers, notices)


def _unlabelled_rows(target: Variable, values: Array, told: SchemaOptions) -> list[Notice]:
    count = np.isnan(values).sum()
    text = f"Dropped {count:,} of {len(values):,} rows, which have no {target.name}"
    if len(told.tasks) > 1:
        text += ", for that target"
    return [Notice(text)] if count else []


def refit(examples: Examples, rows: Array, told: SchemaOptions) -> Examples:
    """With the same columns, but scaled as if only the rows in a mask were known.

    A level that none of those rows has becomes an unseen one.
    """
    schema, values = examples.schema, examples.features.values.copy()
    allowance = _allowance(len(schema.order), schema.columns, told.max_parameters)
    columns = []
    for column, own in zip(schema.columns, values.T, strict=True):
        fitted: Column | str = column
        if column.kind == "category":
            own[(own >= 0) & ~np.isin(own, own[rows])] = UNSEEN
        else:
            ramps = allowance.ramps if column.knots else 0
            fitted = scaling.fit_quantity(column.bare(), own[rows], ramps, keep_constant=True)
        columns.append(column if isinstance(fitted, str) else fitted)
    features = Features(Encoder(columns, schema.dtype), values)
    actual = examples.learned_targets[rows]
    targets = _refitted_targets(schema.targets, features.take(rows), actual, told)
    refitted = schema.changed(columns=columns, targets=targets)
    return examples._replace(schema=refitted, features=features)


def _refitted_targets(
    targets: Sequence[Target], features: Features, actual: Array, told: SchemaOptions
) -> list[Target]:
    """Each keeps its log scale, and one with no value in these rows stays as it is."""
    refitted = list(targets)
    for number, (target, values) in enumerate(zip(targets, actual.T, strict=True)):
        if not np.isnan(values).all():
            refitted[number] = fit_target(target.bare(), features, values, told, log=target.log)
    return refitted


def _read(table: Table, variables: list[Variable]) -> list[tuple[Variable, Array]]:
    """Each variable, with the way of writing that the table shows, and its values."""
    reader = CellReader(variables)
    columns = list(zip(variables, reader.read(table).T, strict=True))
    for variable, values in columns:
        refuse_huge(table, variable, values)
    return [(reader.settled(variable), values) for variable, values in columns]


def _input_variable(table: Table, name: str, told: SchemaOptions) -> Variable | str:
    if name == told.group and name not in told.kinds:
        return identifiers.GROUP
    return decide_input(table, name, told.kinds.get(name), is_sample=told.is_sample)


def _target_variable(table: Table, name: str, told: SchemaOptions) -> Variable:
    if told.classes:
        return Variable(name=name, kind="category", levels=told.classes)
    return decide_target(table, name, told.tasks[name], told.kinds.get(name))


def _as_decided(
    table: Table, target: Variable, values: Array, told: SchemaOptions
) -> tuple[Variable, Array]:
    """Numbers that turn out to be classes are read again."""
    name = target.name
    if target.kind != "number" or name in told.kinds:
        return target, values
    are_labels = told.tasks[name] is None and are_classes(values, told.loss)
    refuse_missing_code(table, name, values, are_labels=are_labels)
    return _read(table, [as_classes(table, name)])[0] if are_labels else (target, values)


def _values_to_learn(
    table: Table, target: Variable, values: Array, weights: Array | None, told: SchemaOptions
) -> Array:
    """With a missing value in each row that has no weight."""
    if weights is not None:
        values = np.where(weights > 0, values, np.nan)
    if np.isnan(values).all():
        raise DataError(f"the target '{target.name}' is empty: choose another column, or fill it")
    if told.loss and target.kind != "category":
        refuse_values_outside(table, target.name, values, told.loss)
    return values


def _fit_inputs(
    table: Table,
    candidates: list[tuple[Variable, Array]],
    is_used: Array,
    told: SchemaOptions,
    left_out: dict[str, str],
) -> Features:
    """The inputs that are worth keeping, on the rows that are used. The others join `left_out`."""
    kept: list[tuple[Column, Array]] = []
    variables = [variable for variable, _ in candidates]
    allowance = _allowance(len(table.columns), variables, told.max_parameters)
    if told.is_smooth or scaling.is_wide(variables):
        allowance = allowance._replace(ramps=0)
    for variable, values in candidates:
        column = _fit_input(variable, values[is_used], allowance, told)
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
    return Features(Encoder(columns, told.dtype), np.column_stack(kept_values))


def _allowance(columns: int, inputs: Sequence[Variable], max_parameters: int | None) -> Allowance:
    usual = Allowance.of(columns)
    return usual.within(max_parameters, inputs) if max_parameters else usual


def _why_an_identifier(
    variable: Variable, values: Array, times: Array | None, told: SchemaOptions
) -> str | None:
    """The reason to leave out a column for its name, if its values fit that name."""
    if not told.is_undecided(variable.name):
        return None
    has_row_number_name = identifiers.has_row_number_name(variable.name)
    if has_row_number_name and identifiers.never_repeats(variable, values):
        return identifiers.ROW_NUMBER
    if not identifiers.identifies_people(variable, values):
        return None
    is_panel = times is not None and identifiers.recurs_through_time(values, times)
    return None if is_panel else identifiers.PERSON


def _fit_input(
    variable: Variable, values: Array, allowance: Allowance, told: SchemaOptions
) -> Column | str:
    if variable.kind == "category":
        keep_rare = variable.name in told.kinds or told.is_sample
        return scaling.fit_category(
            variable, values, allowance.levels, keep_rare=keep_rare, keep_constant=told.is_sample
        )
    column = scaling.fit_quantity(
        variable, values, allowance.ramps, keep_constant=told.keep_constants
    )
    if told.is_sample and isinstance(column, Column):  # later rows may well lie outside its range
        return column.model_copy(update={"low": None, "high": None})
    return column


def fit_target(
    variable: Variable, features: Features, values: Array, told: SchemaOptions, *, log: bool = False
) -> Target:
    """Its scaling, from its values, of which some may be NaN."""
    if variable.kind == "category":
        return Target(**dict(variable))
    is_known = ~np.isnan(values)
    known = values[is_known]
    if log:
        target = fit_log_value(variable, known)
    elif told.loss and (units := target_units(told.loss)) != "standardized":
        target = fit_uncentred_value(variable, known, units)
    else:
        target = fit_value(variable, features.take(is_known), known, is_sample=told.is_sample)
    whole_days = variable.kind == "date" and not (known % 1).any()
    target = target.with_loss(told.loss).model_copy(update={"whole_days": whole_days})
    if not told.is_smooth:
        return target
    # A floor is a corner, and what a trend misses must not outweigh the other targets.
    scale = float(known.std()) if target.trend else target.scale
    return target.model_copy(update={"floor": None, "scale": scale})
