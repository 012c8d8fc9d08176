"""The schema: all that training decided about a table, which prediction then follows."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.errors import DataError
from nunn.models.outcome import Outcome
from nunn.notices import Notice
from nunn.remedies import missing_setting
from nunn.settings import Settings
from nunn.tables.columns.column import Column, Variable
from nunn.tables.columns.encoder import Encoder, FeatureType
from nunn.tables.columns.features import Features
from nunn.tables.columns.reader import CellReader, is_known_level
from nunn.tables.columns.targets import Target
from nunn.tables.columns.unusual import UnusualValues
from nunn.tables.io.layout import Expected
from nunn.tables.io.sample import Known
from nunn.tables.io.table import Table, name_key
from nunn.tables.parsing.levels import UNSEEN

LARGEST_NUMBER = 1e150  # to learn from or to score, which takes its square


class Schema(Settings):
    """A table's inputs and targets. `order` names every column, and `names` all but the targets."""

    names: list[str]
    order: list[str]
    has_names: bool
    gaps: list[str]
    columns: list[Column] = Field(min_length=1)
    left_out: dict[str, str]
    targets: list[Target] = Field(min_length=1)
    dtype: FeatureType = "float32"  # of the features

    @model_validator(mode="after")
    def _check(self) -> Self:
        values = sum(len(column.type.parts) for column in self.columns)
        if any(len(target.trend) not in (0, values) for target in self.targets):
            raise ValueError("a trend does not match the columns")
        return self

    @cached_property
    def encoder(self) -> Encoder:
        """What turns the columns' values into features."""
        return Encoder(self.columns, self.dtype)

    def output_names(self) -> list[Label]:
        """For each target, its name or each of its classes."""
        return [name for target in self.targets for name in target.classes or [target.name]]

    def transform(self, numbers: Sequence[int], actual: Array, features: Features) -> Array:
        """What the networks of some targets are to output: class numbers, or [rows, targets]."""
        columns = [self.targets[k].transform(actual[:, k], features) for k in numbers]
        return columns[0] if self.targets[numbers[0]].classes else np.column_stack(columns)

    def by_target(self, outputs: Array) -> list[Array]:
        """Each target's part of [rows, outputs]."""
        return np.hsplit(outputs, np.cumsum([target.width for target in self.targets])[:-1])

    def outcomes(self, outputs: Array, actual: Array | None = None) -> list[Outcome]:
        """Each target's outcome, from [rows, outputs] and any [rows, targets]."""
        truths = [None] * len(self.targets) if actual is None else actual.T
        return list(map(Target.outcome, self.targets, self.by_target(outputs), truths))

    def expected(self) -> Expected:
        """What a file's reader may rely on, to find the header and the rows of data."""
        known = {
            name_key(each.name): Known(each.type.is_quantity, partial(is_known_level, each))
            for each in [*self.columns, *self.targets]
        }
        return Expected([column.name for column in self.columns], self.has_names, known)

    def named(self, table: Table) -> Table:
        """The table with training's column names, taken in order if either side has none."""
        is_by_name = self.has_names or not table.columns.keys().isdisjoint(self.names)
        if table.has_names and is_by_name:
            return table
        for names in (self.names, self.order):
            if len(names) == len(table.columns):
                return table.renamed(names)
        raise DataError(
            f"{table.file or 'the table'} has {len(table.columns)} columns with no names: give "
            f"names, or the {len(self.names)} columns {self.names!r:.200} in that order"
        )


class SchemaReader:
    """Reads one source by a schema, whole or block after block, and counts what is unusual."""

    def __init__(self, schema: Schema, *, labelled: bool) -> None:
        self.schema = schema
        self._targets = schema.targets if labelled else []
        self._cells = CellReader([*schema.columns, *self._targets], schema.gaps)
        self._rows = 0
        self._of_file: list[Notice] = []
        self._unusual = UnusualValues(schema.encoder)
        self._unknown_labels: Counter[str] = Counter()  # by target
        self._first_cells: dict[str, str] = {}

    def read(self, table: Table) -> tuple[Features, Array]:
        """The inputs, and the targets' values or class numbers if it is labelled."""
        table = self.schema.named(table)
        inputs, targets = np.hsplit(self._cells.read(table), [len(self.schema.encoder.owners)])
        self._rows += len(table)
        self._of_file += table.notices
        self._unusual.add(inputs, range(len(self.schema.columns)), table)
        for target, values in zip(self._targets, targets.T, strict=True):
            refuse_huge(table, target, values)
            if target.classes and (is_unknown := values == UNSEEN).any():
                self._unknown_labels[target.name] += int(is_unknown.sum())
                cell = table.cell(target.name, int(is_unknown.argmax()))
                self._first_cells.setdefault(target.name, cell)
        return Features(self.schema.encoder, inputs), targets

    def notices(self, *, quote: bool = True) -> list[Notice]:
        """What a user should know of the rows so far. They may `quote` an input's cell."""
        labels = [
            Notice(
                f"{self._first_cells[name]}: {count:,} of {self._rows:,} rows have a label that "
                "training never saw, and count as misclassified"
            )
            for name, count in self._unknown_labels.items()
        ]
        formats = map(Notice, self._cells.notes())
        return [*self._of_file, *formats, *self._unusual.notices(quote=quote), *labels]


def refuse_huge(table: Table, variable: Variable, values: Array) -> None:
    """Raise an error for a number so large that it can only be a code for a missing value."""
    if (is_huge := np.abs(values) > LARGEST_NUMBER).any():
        row = int(np.argwhere(is_huge)[0, 0])
        raise DataError(
            f"{table.cell(variable.name, row)}, which is too large: correct or empty the cell. "
            f"If it marks a missing value, set {missing_setting(str(table[variable.name][row]))}"
        )
