"""Decides a table's schema from its training rows, and reads those rows by it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.examples.labels import Label
from nunn.formulas import Loss
from nunn.formulas.loss_needs import target_units
from nunn.tables import identifiers, scaling
from nunn.tables.columns import Column
from nunn.tables.encoder import Encoder, FeatureType
from nunn.tables.features import Features
from nunn.tables.identifiers import names_people
from nunn.tables.kinds import decide_input
from nunn.tables.remedies import column_setting
from nunn.tables.scaling import Allowance
from nunn.tables.schema import Schema, SchemaReader, refuse_huge
from nunn.tables.table import Table
from nunn.tables.target_values import (
    fit_uncentred_value,
    fit_value,
    refuse_code_for_gaps,
    refuse_values_outside,
    without_wild_values,
)
from nunn.tables.targets import Target
from nunn.tables.tasks import are_classes, as_classes, decide_target
from nunn.tables.writing.reader import CellReader
from nunn.tables.writing.variable import Variable


class Told(NamedTuple):
    """What is given, and so is not decided."""

    tasks: Mapping[str, str | None]  # of each target
    kinds: Mapping[str, str]
    group: str | None = None  # the column that groups the rows
    classes: list[Label] | None = None  # of the one target
    is_sample: bool = False  # whether more rows will follow, as in `partial_fit`
    keep_constants: bool = False
    is_smooth: bool = False  # so that no column gets a rank, at which predictions could bend
    dtype: FeatureType = "float32"
    max_parameters: int | None = None
    loss: Loss | None = None  # the user's


class Examples(NamedTuple):
    """The rows that can be learned from."""

    schema: Schema
    features: Features
    targets: Array  # [rows, targets]: values or class numbers, with NaN where a row has none
    weights: Array | None
    rows: Array  # each one's place in the table
    unlabelled: dict[str, int]  # the number of rows with a gap in each target


def infer(table: Table, told: Told, weights: Array | None) -> Examples:
    """First each column's kind, from its cells. Then its encoding, from its values."""
    names = [name for name in table.columns if name not in told.tasks]
    decided = {name: _input_variable(table, name, told) for name in names}
    left_out = {name: each for name, each in decided.items() if isinstance(each, str)}
    inputs = [each for each in decided.values() if isinstance(each, Variable)]
    targets = [_target_variable(table, name, told) for name in told.tasks]
    columns = _read(table, [*inputs, *targets])
    read_inputs, read_targets = columns[: len(inputs)], columns[len(inputs) :]

    read_targets = [_as_decided(table, each, values, told) for each, values in read_targets]
    unlabelled = {each.name: int(np.isnan(values).sum()) for each, values in read_targets}
    read_targets = [
        (each, _values_to_learn(table, each, values, weights, told))
        for each, values in read_targets
    ]
    actual = np.column_stack([values for _, values in read_targets])
    is_used = ~np.isnan(actual).all(axis=1)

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
            _fit_target(each, features, values[is_used], told) for each, values in read_targets
        ],
    )
    used_weights = None if weights is None else weights[is_used]
    rows = np.flatnonzero(is_used)
    return Examples(schema, features, actual[is_used], used_weights, rows, unlabelled)


def obey(table: Table, schema: Schema, told: Told, weights: Array | None) -> Examples:
    """More rows for a model that has its schema already."""
    reader = SchemaReader(schema, labelled=True)
    features, actual = reader.read(table)
    unlabelled = {}
    for target, values in zip(schema.targets, actual.T, strict=True):
        target.refuse_unlearnable(table, values)
        unlabelled[target.name] = int(np.isnan(values).sum())
        values[:] = _values_to_learn(table, target, values, weights, told)
    # A floor only says that training has seen nothing below it.
    targets = [
        target.model_copy(update={"floor": None} if (values < 0).any() else {})
        for target, values in zip(schema.targets, actual.T, strict=True)
    ]
    schema = schema.changed(targets=targets)
    for note in reader.notes(["unseen"]):
        warnings.warn(note, stacklevel=6)
    rows = np.flatnonzero(~np.isnan(actual).all(axis=1))
    used_weights = None if weights is None else weights[rows]
    return Examples(schema, features.take(rows), actual[rows], used_weights, rows, unlabelled)


def refit(examples: Examples, rows: Array, told: Told) -> Examples:
    """With the same columns and levels, but scaled as if only some of the rows were known."""
    schema, values = examples.schema, examples.features.values
    allowance = _allowance(len(schema.order), schema.columns, told.max_parameters)
    columns = []
    for column, own in zip(schema.columns, values.T, strict=True):
        fitted: Column | str = column
        if column.kind != "category":
            ramps = allowance.ramps if column.knots else 0
            fitted = scaling.fit_quantity(column.bare(), own[rows], ramps, keep_constant=True)
        columns.append(column if isinstance(fitted, str) else fitted)
    features = Features(Encoder(columns, schema.dtype), values)
    targets = list(schema.targets)
    for number, own in enumerate(examples.targets[rows].T):
        if not np.isnan(own).all():
            variable = targets[number].bare()
            targets[number] = _fit_target(variable, features.take(rows), own, told)
    refitted = schema.changed(columns=columns, targets=targets)
    return examples._replace(schema=refitted, features=features)


def _read(table: Table, variables: list[Variable]) -> list[tuple[Variable, Array]]:
    """Each variable, with the way of writing that the table shows, and its values."""
    reader = CellReader(variables)
    columns = list(zip(variables, reader.read(table).T, strict=True))
    for variable, values in columns:
        refuse_huge(table, variable, values)
    return [(reader.settled(variable), values) for variable, values in columns]


def _input_variable(table: Table, name: str, told: Told) -> Variable | str:
    if name == told.group and name not in told.kinds:
        return identifiers.GROUP
    return decide_input(table, name, told.kinds.get(name))


def _target_variable(table: Table, name: str, told: Told) -> Variable:
    if told.classes:
        return Variable(name=name, kind="category", levels=told.classes)
    return decide_target(table, name, told.tasks[name], told.kinds.get(name))


def _as_decided(
    table: Table, target: Variable, values: Array, told: Told
) -> tuple[Variable, Array]:
    """Numbers that turn out to be classes are read again."""
    name = target.name
    if target.kind != "number" or name in told.kinds:
        return target, values
    are_counts = told.loss is not None and told.loss.outputs == ("exp",)
    are_labels = told.tasks[name] is None and not are_counts and are_classes(values)
    refuse_code_for_gaps(table, name, values, are_labels=are_labels)
    return _read(table, [as_classes(table, name)])[0] if are_labels else (target, values)


def _values_to_learn(
    table: Table, target: Variable, values: Array, weights: Array | None, told: Told
) -> Array:
    """With a gap in each row that has no weight, or a wild value."""
    if weights is not None:
        values = np.where(weights > 0, values, np.nan)
    if np.isnan(values).all():
        raise DataError(f"the target '{target.name}' is empty: choose another column, or fill it")
    if told.loss and target.kind != "category":
        refuse_values_outside(table, target.name, values, told.loss)
    if target.kind == "category" or target.name in told.kinds or told.is_sample:
        return values
    return without_wild_values(table, target.name, values)


def _fit_inputs(
    table: Table,
    candidates: list[tuple[Variable, Array]],
    is_used: Array,
    told: Told,
    left_out: dict[str, str],
) -> Features:
    """The inputs that are worth keeping, on the rows that are used. The others join `left_out`."""
    kept: list[tuple[Column, Array]] = []
    named = _identifiers(candidates, is_used, told)
    variables = [variable for variable, _ in candidates]
    allowance = _allowance(len(table.columns), variables, told.max_parameters)
    if told.is_smooth or scaling.is_wide(variables):
        allowance = allowance._replace(ramps=0)
    for variable, values in candidates:
        column: Column | str = identifiers.IDENTIFIER
        if variable.name not in named:
            column = _fit_input(variable, values[is_used], allowance, told)
        if isinstance(column, str):
            left_out[variable.name] = column
            continue
        if column.levels != variable.levels:
            [(_, values)] = _read(table, [column])
        kept.append((column, values[is_used]))
    counters = _counters(table, kept, told)
    left_out |= dict.fromkeys(counters, "it numbers the rows")
    kept = [(column, values) for column, values in kept if column.name not in counters]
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


def _identifiers(candidates: list[tuple[Variable, Array]], is_used: Array, told: Told) -> set[str]:
    """People come first, since where they group the rows, other things need not."""
    found = set()
    has_groups = told.group is not None
    for variable, values in sorted(candidates, key=lambda pair: not names_people(pair[0].name)):
        if variable.name in told.kinds:
            continue
        used = values[is_used]
        is_repeated = identifiers.is_repeated_identifier(variable, used, has_groups=has_groups)
        if is_repeated or identifiers.is_named_identifier(variable, used):
            found.add(variable.name)
        repeats = is_repeated and len(np.unique(used)) < len(used) / 2
        has_groups |= repeats and names_people(variable.name)
    return found


def _fit_input(variable: Variable, values: Array, allowance: Allowance, told: Told) -> Column | str:
    is_told = variable.name in told.kinds
    if variable.kind == "category":
        return scaling.fit_category(variable, values, allowance.levels, is_told=is_told)
    column = scaling.fit_quantity(
        variable, values, allowance.ramps, keep_constant=told.keep_constants
    )
    if told.is_sample and isinstance(column, Column):  # later rows may well lie outside its range
        return column.model_copy(update={"low": None, "high": None})
    return column


def _counters(table: Table, inputs: list[tuple[Column, Array]], told: Told) -> list[str]:
    """With nothing else to learn from, a counter is the axis of a curve. An array has none."""
    if not table.has_names and table.file is None:
        return []
    first = next((name for name in table.columns if not table.is_index(name)), None)
    counters = [
        column.name
        for column, values in inputs
        if column.name not in told.kinds
        and identifiers.is_counter(column, values, is_first=column.name == first)
    ]
    return counters if len(counters) < len(inputs) else []


def _fit_target(variable: Variable, features: Features, values: Array, told: Told) -> Target:
    if variable.kind == "category":
        return Target(**dict(variable))
    is_known = ~np.isnan(values)
    known = values[is_known]
    if told.loss and (units := target_units(told.loss)) != "standardized":
        return fit_uncentred_value(variable, known, units)
    target = fit_value(variable, features.take(is_known), known, is_sample=told.is_sample)
    target = target.with_loss(told.loss)
    if not told.is_smooth:
        return target
    # A floor is a corner, and what a trend misses must not outweigh the other targets.
    scale = float(known.std()) if target.trend else target.scale
    return target.model_copy(update={"floor": None, "scale": scale})
