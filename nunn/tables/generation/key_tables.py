"""Counts of rows and sums of their targets, by key. A key is the values of some columns.

The tables hold a 32-bit hash of each key, and none of the cells.
"""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, InstanceOf, field_serializer, field_validator, model_validator

from nunn.backend import Array
from nunn.errors import ModelFileError
from nunn.formulas import maximum, minimum, trace, where
from nunn.graph.graph import Node
from nunn.graph.hash_lookup import HashLookup, HashTable, whole_numbers
from nunn.graph.operations import Elementwise, Gather
from nunn.settings import Settings
from nunn.tables.columns.encoder import Encoder
from nunn.tables.parsing.levels import UNSEEN

MAX_CODE = 2.0**23
MISSING_CODE = -MAX_CODE - 1
MAX_EXPONENT = 60  # of a scale, which must fit in a float32
CODE = trace(
    lambda value, scale, if_missing: where(
        value == value, minimum(maximum(value * scale, -MAX_CODE), MAX_CODE), if_missing
    ),
    3,
)

Key = tuple[int, ...]  # positions among the parsed values
Multiplier = Annotated[int, Field(ge=0, lt=2**32)]
Code = Annotated[float, Field(ge=MISSING_CODE, le=MAX_CODE)]


class KeyCodes(Settings):
    """Scales each parsed value, so that its whole part tells training's values apart."""

    scales: list[float]  # powers of two, which add no rounding in any dtype
    if_missing: list[Code]

    @classmethod
    def fit(cls, encoder: Encoder, values: Array) -> Self:
        """The codes for [rows, values]."""
        scales, if_missing = [], []
        compared = set(encoder.compared.tolist())
        for position, (column, own) in enumerate(zip(encoder.owners, values.T, strict=True)):
            is_scaled = position in compared and not column.type.is_categorical
            scales.append(_scale_for(own) if is_scaled else 1.0)
            # Exports cannot tell those apart in a category that had no missing values.
            is_unseen = column.type.is_categorical and not column.has_missing
            if_missing.append(UNSEEN if is_unseen else MISSING_CODE)
        return cls(scales=scales, if_missing=if_missing)

    def of_positions(self, positions: Array) -> Self:
        """The codes for some of the values."""
        scales, if_missing = np.take([self.scales, self.if_missing], positions, axis=1).tolist()
        return self.changed(scales=scales, if_missing=if_missing)

    @property
    def operation(self) -> Elementwise:
        """From the parsed values to their codes."""
        return Elementwise(CODE, [np.array(self.scales), np.array(self.if_missing)])

    def of(self, values: Array) -> Array:
        """The codes as they are hashed: uint32 [values, rows]."""
        return np.ascontiguousarray(whole_numbers(self.operation.apply(values)).T)


def _scale_for(values: Array) -> float:
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < 2:
        return 1.0
    needed = np.ceil(-np.log2(np.diff(distinct).min()))
    affordable = np.floor(np.log2(MAX_CODE / np.abs(distinct).max())) - 1
    return float(2.0 ** np.clip(min(needed, affordable), -MAX_EXPONENT, MAX_EXPONENT))


def multipliers_for(keys: Sequence[Key], values: int) -> Array:
    """uint32 [keys, values]: an odd, random number for each value of a key, and else zero."""
    odd = np.random.default_rng(0).integers(2**32, size=values, dtype=np.uint32) | 1
    multipliers = np.zeros((len(keys), values), np.uint32)
    for own, key in zip(multipliers, keys, strict=True):
        own[list(key)] = odd[list(key)]
    return multipliers


def hashes_of(multipliers: Array, codes: Array) -> Array:
    """Each row's hash under one key's multipliers, from codes of [values, rows]."""
    used = np.flatnonzero(multipliers)
    return np.asarray((multipliers[used, None] * codes[used]).sum(axis=0, dtype=np.uint32))


def sums_by_number(numbers: Array, terms: Array) -> Array:
    """The sum of the rows of `terms` that have each number: [numbers, the terms' width]."""
    return np.column_stack([np.bincount(numbers, own) for own in terms.T])


def _summed(hashes: Array, terms: Array, max_entries: int) -> HashTable:
    """If the hashes are too many, those with the least counts are left out."""
    distinct, numbers = np.unique(hashes, return_inverse=True)
    rows = sums_by_number(numbers, terms).astype(np.float32)
    if len(rows) <= max_entries:
        return HashTable(distinct, rows)
    kept = np.sort(np.argsort(-rows[:, 0], kind="stable")[:max_entries])
    return HashTable(distinct[kept], rows[kept])


class _SavedTable(Settings):
    """Little-endian arrays in base64."""

    hashes: str
    rows: str

    @classmethod
    def of(cls, table: HashTable) -> Self:
        hashes, rows = table.hashes.astype("<u4"), table.rows.astype("<f4")
        return cls(
            hashes=b64encode(hashes.tobytes()).decode(), rows=b64encode(rows.tobytes()).decode()
        )

    def table(self) -> HashTable:
        hashes = np.frombuffer(b64decode(self.hashes, validate=True), "<u4").astype(np.uint32)
        numbers = np.frombuffer(b64decode(self.rows, validate=True), "<f4").astype(np.float32)
        if not len(hashes) or (hashes[1:] <= hashes[:-1]).any():
            raise ValueError("a table's hashes must rise")
        rows = numbers.reshape(len(hashes), -1)
        if not np.isfinite(rows).all() or (rows[:, :1] < 0).any():
            raise ValueError("a table's counts and sums are damaged")
        return HashTable(hashes, rows)


class KeyTables(Settings):
    """A table for each key. Its rows are a weighted count, and then a sum for each output."""

    codes: KeyCodes
    multipliers: list[list[Multiplier]] = Field(min_length=1)  # [keys, values]
    max_entries: int = Field(ge=1)  # of each table
    tables: list[InstanceOf[HashTable]] = Field(default_factory=list)  # empty until it is fitted

    @field_validator("tables", mode="before")
    @classmethod
    def _read_tables(cls, tables: Any) -> Any:
        if not isinstance(tables, list):
            return tables
        return [_SavedTable(**each).table() if isinstance(each, dict) else each for each in tables]

    @field_serializer("tables")
    def _write_tables(self, tables: list[HashTable]) -> list[dict[str, str]]:
        return [dict(_SavedTable.of(table)) for table in tables]

    @model_validator(mode="after")
    def _check(self) -> Self:
        lengths = {len(self.codes.scales), len(self.codes.if_missing), *map(len, self.multipliers)}
        if len(lengths) > 1 or len(self.tables) not in (0, len(self.multipliers)):
            raise ValueError("its keys do not match its tables")
        return self

    def check_shape(self, values: int, outputs: int) -> None:
        """Raise an error unless it is fitted, reads so many values and has so many sums."""
        sizes = {table.rows.shape[1] for table in self.tables}
        if len(self.codes.scales) != values or sizes != {1 + outputs}:
            raise ModelFileError("its lookup tables do not match its columns")

    @cached_property
    def positions(self) -> Array:
        """Those of the values that are in some key."""
        is_used = np.any(self.multipliers, axis=0)
        return np.flatnonzero(is_used) if is_used.any() else np.zeros(1, int)

    @cached_property
    def lookup(self) -> HashLookup:
        """From the codes of the values at `positions` to each key's row."""
        multipliers = np.array(self.multipliers, np.uint32).take(self.positions, axis=1)
        return HashLookup(multipliers, self.tables)

    def fitted(self, values: Array, y: Array, weights: Array) -> Self:
        """A copy with the counts and sums of these rows alone."""
        return self.changed(tables=[]).updated(values, y, weights)

    def updated(self, values: Array, y: Array, weights: Array) -> Self:
        """A copy with these rows added. `y` is [rows, outputs]."""
        codes = self.codes.of_positions(self.positions).of(values[:, self.positions])
        new_terms = weights[:, None] * np.column_stack([np.ones(len(y)), y])
        tables = []
        for number, multipliers in enumerate(self.lookup.multipliers):
            hashes, terms = hashes_of(multipliers, codes), new_terms
            if self.tables:
                earlier = self.tables[number]
                hashes, terms = np.append(earlier.hashes, hashes), np.vstack([earlier.rows, terms])
            tables.append(_summed(hashes, terms, self.max_entries))
        return self.changed(tables=tables)

    def node(self, values: Node) -> Node:
        """The node of one key's count and sums after another's. An unseen key has zeros."""
        codes = self.codes.of_positions(self.positions)
        return self.lookup(codes.operation(Gather(self.positions)(values)))
