"""A table's columns, as a model knows them: each has a name and a column type."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from pydantic import Field, InstanceOf, model_validator

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.settings import Settings
from nunn.tables.columns.column_type import ColumnType, Feature
from nunn.tables.columns.encodings import MISSING_INDICATOR
from nunn.tables.columns.limits import MAX_ONE_HOT_LEVELS, MAX_RAMPS_IN_ALL, EncodingLimits
from nunn.tables.columns.number import NumberType
from nunn.tables.parsing.levels import UNSEEN

WIDE_NUMBERS = 100  # so many numbers are pixels, an embedding or a spectrum, and act together


class Variable(Settings):
    """A column that a model reads: an input or a target."""

    name: str
    type: InstanceOf[ColumnType]

    @property
    def kind(self) -> str:
        """The name of its column type."""
        return self.type.name

    @property
    def levels(self) -> list[Label]:
        """The values of a category. Any other column has none."""
        return self.type.levels

    @property
    def part_names(self) -> list[str]:
        """A name for each number that a cell gives."""
        parts = self.type.parts
        return [self.name] if len(parts) == 1 else [f"{self.name}: {part}" for part in parts]


class Column(Variable):
    """An input, with its fitted encoding. It has a missing indicator if training needed one."""

    has_missing: bool = False
    missing_share: float | None = Field(default=None, ge=0, le=1)  # of training's rows, if known

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.type.is_fitted:
            raise ValueError("a category needs levels, text needs buckets, and others a scaling")
        return self

    @classmethod
    def fit(cls, variable: Variable, values: Array, limits: EncodingLimits) -> Self | str:
        """The column for these training values, [rows, parts], or the reason to leave it out."""
        if reason := variable.type.drop_reason(values, limits):
            return reason
        share = float(np.isnan(values[:, 0]).mean())
        fitted = variable.type.fit(values, limits).with_derived_scalings(values)
        return cls(name=variable.name, type=fitted, has_missing=share > 0, missing_share=share)

    def refitted(self, values: Array, rows: Array, limits: EncodingLimits) -> Self:
        """A copy that is fitted only to the rows in a mask.

        A category keeps its levels, but those that the rows lack become UNSEEN in `values`.
        """
        if self.type.is_categorical:
            values[(values >= 0) & ~np.isin(values, values[rows])] = UNSEEN
            return self
        if self.type.bag:  # whose encoding learns nothing from the rows but its size
            return self
        has_knots = any(scaling.knots for scaling in self.type.scalings)
        limits = EncodingLimits(limits.max_ramps if has_knots else 0, keep_constants=True)
        fitted = self.fit(self, values[rows], limits)
        return self if isinstance(fitted, str) else fitted

    def features(self) -> list[Feature]:
        """Its type's features, and then any missing indicator."""
        indicator = [Feature("missing", MISSING_INDICATOR)] if self.has_missing else []
        return self.type.features() + indicator

    def describe(self) -> str:
        """What it is, in a few words."""
        return ", ".join(self.type.describe() + ["with missing values"] * self.has_missing)


def is_wide(variables: Iterable[Variable]) -> bool:
    """Whether a table has so many numbers that they get no quantiles."""
    return sum(isinstance(each.type, NumberType) for each in variables) >= WIDE_NUMBERS


def has_wide_features(columns: Sequence[Column]) -> bool:
    """Whether a table is wide, or is so with the numbers in its vectors."""
    in_lists = (each.type.scalings for each in columns if not each.type.has_separate_parts)
    return is_wide(columns) or sum(map(len, in_lists)) >= WIDE_NUMBERS


def encoding_limits(
    column_count: int, inputs: Sequence[Variable], max_parameters: int | None
) -> EncodingLimits:
    """The limits for each input of a table that has so many columns."""
    limits = EncodingLimits(MAX_RAMPS_IN_ALL // column_count)
    if not max_parameters:
        return limits
    numbers = sum(len(each.type.parts) for each in inputs if each.type.has_quantiles)
    categories = sum(
        len(each.levels) > MAX_ONE_HOT_LEVELS or each.type.bag is not None for each in inputs
    )
    return limits.within(max_parameters, numbers, categories)


def split_by_column(values: Array, variables: Sequence[Variable]) -> list[Array]:
    """Views of [rows, all the parts], as [rows, parts] for each variable."""
    ends = np.cumsum([len(each.type.parts) for each in variables])
    return np.hsplit(values, ends[:-1])
