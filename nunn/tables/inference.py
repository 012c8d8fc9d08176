"""Decides a table's schema from its training rows, and reads those rows by it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.models.labels import Label
from nunn.tables import scaling
from nunn.tables.columns import Column
from nunn.tables.features import Features
from nunn.tables.kinds import decide_input
from nunn.tables.remedies import column_setting
from nunn.tables.schema import Schema, refuse_huge
from nunn.tables.table import Table
from nunn.tables.target_values import fit_value, refuse_code_for_gaps, without_wild_values
from nunn.tables.targets import Target
from nunn.tables.tasks import are_classes, as_classes, decide_target
from nunn.tables.writing.reader import CellReader
from nunn.tables.writing.variable import Variable


class Told(NamedTuple):
    """What is given, and so is not decided."""

    tasks: Mapping[str, str | None]  # of each target
    kinds: Mapping[str, str]
    classes: list[Label] | None = None  # of the one target
    is_sample: bool = False  # whether more rows will follow, as in `partial_fit`
    keep_constants: bool = False


class Examples(NamedTuple):
    """The rows that can be learned from."""

    schema: Schema
    features: Features
    targets: Array  # [rows, targets]: values or class numbers, with NaN where a row has none
    weights: Array | None
    unlabelled: dict[str, int]  # the number of rows with a gap in each target


def infer(table: Table, told: Told, weights: Array | None) -> Examples:
    """First each column's kind, from its cells. Then its encoding, from its values."""
    inputs = {
        name: decide_input(table, name, told.kinds.get(name))
        for name in table.columns
        if name not in told.tasks
    }
    variables = [each for each in inputs.values() if isinstance(each, Variable)]
    variables += [_target_variable(table, name, told) for name in told.tasks]
    reader = CellReader(variables)
    values = dict(zip([each.name for each in variables], reader.read(table).T, strict=True))
    settled = {each.name: reader.settled(each) for each in variables}
    for name, variable in settled.items():
        refuse_huge(table, variable, values[name])

    unlabelled = {name: int(np.isnan(values[name]).sum()) for name in told.tasks}
    for name in told.tasks:
        if weights is not None:
            values[name] = np.where(weights > 0, values[name], np.nan)
        settled[name], values[name] = _checked_target(table, settled[name], values[name], told)
    targets = np.column_stack([values[name] for name in told.tasks])
    is_used = ~np.isnan(targets).all(axis=1)
    targets = targets[is_used]

    left_out = {name: each for name, each in inputs.items() if isinstance(each, str)}
    candidates = [(settled[name], values[name][is_used]) for name in inputs if name in settled]
    features = _fit_inputs(table, candidates, told, left_out)
    schema = Schema(
        names=list(inputs),
        order=list(table.columns),
        has_names=table.has_names,
        gaps=list(table.gaps),
        columns=list(features.columns),
        left_out=left_out,
        targets=[
            _fit_target(settled[name], features, column, told)
            for name, column in zip(told.tasks, targets.T, strict=True)
        ],
    )
    return Examples(
        schema, features, targets, None if weights is None else weights[is_used], unlabelled
    )


def _target_variable(table: Table, name: str, told: Told) -> Variable:
    if told.classes:
        return Variable(name=name, kind="category", levels=told.classes)
    return decide_target(table, name, told.tasks[name], told.kinds.get(name))


def _checked_target(
    table: Table, variable: Variable, values: Array, told: Told
) -> tuple[Variable, Array]:
    """Numbers that turn out to be classes are read again. Values lose their wild ones."""
    name = variable.name
    if np.isnan(values).all():
        raise DataError(f"the target '{name}' is empty: choose another column, or fill this one")
    if variable.kind == "category" or name in told.kinds:
        return variable, values
    if told.tasks[name] is None and variable.kind == "number" and are_classes(values):
        variable = as_classes(table, name)
        [numbers] = CellReader([variable]).read(table).T
        return variable, np.where(np.isnan(values), np.nan, numbers)
    refuse_code_for_gaps(table, name, values)
    return variable, values if told.is_sample else without_wild_values(table, name, values)


def _fit_inputs(
    table: Table, candidates: list[tuple[Variable, Array]], told: Told, left_out: dict[str, str]
) -> Features:
    """The inputs that are worth keeping. The others are added to `left_out`."""
    kept: list[tuple[Column, Array]] = []
    for variable, values in candidates:
        is_told = variable.name in told.kinds
        column: Column | str
        if not is_told and scaling.is_named_identifier(variable, values):
            column = "an identifier"
        elif variable.kind == "category":
            column, values = scaling.fit_category(variable, values, is_told=is_told)
        else:
            count = len(table.columns)
            column = scaling.fit_quantity(
                variable, values, count, keep_constant=told.keep_constants
            )
        if isinstance(column, str):
            left_out[variable.name] = column
        else:
            kept.append((column, values))
    counters = {c.name for c, values in kept if scaling.is_counter(c, values)} - told.kinds.keys()
    # With nothing else to learn from, a counter is the axis of a curve.
    is_matrix = not table.has_names and table.file is None
    if len(counters) < len(kept) and not is_matrix:
        left_out |= dict.fromkeys(sorted(counters), "it numbers the rows")
        kept = [(column, values) for column, values in kept if column.name not in counters]
    if not kept:
        example = column_setting(next(iter(left_out), "NAME"), "category")
        raise DataError(
            f"no column is left to learn from ({left_out!r:.300}): add one, or set a column's "
            f"kind, as in {example}"
        )
    columns, kept_values = zip(*kept, strict=True)
    return Features(list(columns), np.column_stack(kept_values))


def _fit_target(variable: Variable, features: Features, values: Array, told: Told) -> Target:
    if variable.kind == "category":
        return Target(**dict(variable))
    is_known = ~np.isnan(values)
    return fit_value(variable, features.take(is_known), values[is_known], is_sample=told.is_sample)
