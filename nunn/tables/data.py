"""The rows of a table, before and after they are parsed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.notices import Notice
from nunn.runs.splits import RowStructure, label_encode
from nunn.tables.columns.column import Column, encoding_limits, split_by_column
from nunn.tables.columns.encoder import Encoder
from nunn.tables.columns.features import Features
from nunn.tables.columns.options import SchemaOptions
from nunn.tables.columns.schema import Schema
from nunn.tables.columns.stored_rows import StoredRows
from nunn.tables.columns.target_scaling import fit_target
from nunn.tables.io.table import Table

DUPLICATE_ROWS = "duplicate rows"  # one of the reasons to group rows


class RawData(NamedTuple):
    """A table of cells, and what the user says of each row."""

    table: Table
    weights: Array | None
    groups: Array | None
    times: Array | None

    def take(self, rows: Array) -> "RawData":
        """Some of the rows."""
        arrays = self.weights, self.groups, self.times
        weights, groups, times = (None if each is None else each[rows] for each in arrays)
        return RawData(self.table.take(rows), weights, groups, times)


@dataclass(frozen=True, eq=False)
class TableData:
    """Parsed rows with their targets: the training rows, or the validation rows."""

    schema: Schema
    options: SchemaOptions  # that the schema was inferred with
    features: Features
    targets: Array  # [rows, targets]: values or class numbers, with NaN where a row has none
    is_outlier: Array  # [rows, targets]: the values that are scored, but not learned from
    rows: Array  # each row's position in its table
    lines: Array  # each row's line in its source
    line_format: str  # puts one of `lines` in words
    structure: RowStructure  # the groups and times that every split respects
    weights: Array | None = None
    group_reasons: Sequence[str] = ()  # why rows were grouped, if the user named no groups
    notices: Sequence[Notice] = ()  # from reading the table
    stored: StoredRows | None = None  # the whole table, if these rows are a sample of it

    @classmethod
    def of(
        cls,
        table: Table,
        rows: Array,
        schema: Schema,
        options: SchemaOptions,
        features: Features,
        targets: Array,
    ) -> Self:
        """Some rows of a table, with no weights, outliers or groups."""
        no_outliers = np.zeros(targets.shape, bool)
        ungrouped = RowStructure(np.arange(len(rows)))
        lines = table.lines[rows]
        return cls(
            schema, options, features, targets, no_outliers, rows, lines, table.place, ungrouped
        )

    @cached_property
    def x(self) -> Array | LazyRows:
        """The encoded features, [rows, features], which all the folds share."""
        return self.features.ready()

    @property
    def learned_targets(self) -> Array:
        """`targets`, with NaN for the outliers too."""
        return np.where(self.is_outlier, np.nan, self.targets)

    @property
    def strata(self) -> Array | None:
        """The class numbers to stratify a split by, [rows], from the first target that has any."""
        pairs = zip(self.schema.targets, self.targets.T, strict=True)
        return next((label_encode(values) for target, values in pairs if target.classes), None)

    def row_name(self, row: int) -> str:
        """A row's place in its source. Any identifier in the row could be a person's."""
        return self.line_format.format(self.lines[row])

    def without_columns(self, reasons: Mapping[str, str]) -> Self:
        """A copy with some columns left out, each for its reason."""
        is_kept = [column.name not in reasons for column in self.schema.columns]
        columns = list(compress(self.schema.columns, is_kept))
        left_out = self.schema.left_out | dict(reasons)
        values = self.features.values[:, np.take(is_kept, self.schema.encoder.value_columns)]
        return self._with_columns(columns, values, slice(None), left_out)

    def refitted(self, rows: Array) -> Self:
        """A copy whose encodings and target scalings are fitted only to the rows in a mask."""
        schema, values = self.schema, self.features.values.copy()
        limits = encoding_limits(len(schema.order), schema.columns, self.options.max_parameters)
        pairs = zip(schema.columns, split_by_column(values, schema.columns), strict=True)
        columns = [column.refitted(own, rows, limits) for column, own in pairs]
        return self._with_columns(columns, values, rows, schema.left_out)

    def _with_columns(
        self, columns: list[Column], values: Array, rows: Array | slice, left_out: dict[str, str]
    ) -> Self:
        """A copy with other columns. The targets are fitted again, since a trend uses them."""
        features = Features(Encoder(columns, self.schema.dtype), values)
        fitted_rows = features.take(rows)
        targets = []
        for target, actual in zip(self.schema.targets, self.learned_targets[rows].T, strict=True):
            if not np.isnan(actual).all():
                target = fit_target(target, fitted_rows, actual, self.options, log=target.log)
            targets.append(target)
        schema = self.schema.changed(columns=columns, targets=targets, left_out=left_out)
        return replace(self, schema=schema, features=features)
