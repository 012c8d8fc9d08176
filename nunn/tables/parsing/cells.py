"""One column of a table, as its source gave it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nunn.backend import Array

TEXT = np.dtypes.StringDType()
MAX_PADDED = 1000

Origin = Literal["file", "typed", "category"]
"""Text from a file has to be interpreted. A typed source's values are believed, and more so where
it declares them to be a category."""


@dataclass(frozen=True)
class Cells:
    """Row k holds `values[places[k]]`, so a value that fills many rows is interpreted once.

    Every value is in some row, but two may be equal. They are text, numbers, bools, times or
    Python objects. A null is NaN, NaT or None.
    """

    values: Array
    places: Array
    origin: Origin = "typed"
    zone: str | None = None  # of datetime64 values, which are then in UTC
    padded: frozenset[str] = frozenset()  # a file's texts that had space around them, if few

    @classmethod
    def of_array(cls, values: Array, origin: Origin = "typed", zone: str | None = None) -> "Cells":
        """The cells of an array that has one value for each row."""
        return cls(values, np.arange(len(values), dtype=np.int32), origin, zone)

    @classmethod
    def of_texts(cls, texts: Sequence[str], places: Array) -> "Cells":
        """Text from a file, where the space around a cell means nothing."""
        written = np.array(texts, TEXT)
        values = np.strings.strip(written)
        padded = written[written != values].tolist() if len(values) <= MAX_PADDED else []
        return cls(values, places, "file", padded=frozenset(padded))

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """The cells of all the parts, one below the other."""
        values = [part.values for part in parts]
        if len({each.dtype for each in values}) > 1:
            values = [as_objects(part.objects()) for part in parts]
        starts = np.cumsum([0, *map(len, values[:-1])]).tolist()
        places = [part.places + start for part, start in zip(parts, starts, strict=True)]
        padded = frozenset[str]().union(*(part.padded for part in parts))
        return replace(
            parts[0], values=np.concatenate(values), places=np.concatenate(places), padded=padded
        )

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: int) -> Any:
        return self.take(np.array([row])).objects()[0]

    @property
    def may_hold_text(self) -> bool:
        """Whether a value may be text. Otherwise NumPy's dtype says what every value is."""
        return self.values.dtype.kind in "TO"

    def objects(self) -> list[Any]:
        """The values as Python's, with None for a null."""
        if self.values.dtype.kind == "f":
            numbers = self.values.astype(float).tolist()  # a long double would stay NumPy's
            return [None if value != value else value for value in numbers]
        if self.values.dtype.kind == "m":
            return list(self.values.astype("timedelta64[us]").tolist())
        return list(self.values.tolist())

    def counts(self) -> Array:
        """The number of rows that hold each value."""
        return np.bincount(self.places, minlength=len(self.values))

    def equals(self, text: str) -> Array:
        """A mask of the rows that hold a text."""
        if not self.may_hold_text:
            return np.zeros(len(self), bool)
        return np.asarray((self.values == text)[self.places])

    def first_row(self, chosen: Array) -> int:
        """The first row that holds one of the values that a mask picks."""
        return int(chosen[self.places].argmax())

    def take(self, rows: slice | Array) -> "Cells":
        """Some of the rows, with only the values that those hold."""
        places = self.places[rows]
        used = np.bincount(places, minlength=len(self.values)) > 0
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        return replace(self, values=self.values[used], places=renumbered[places])

    def distinct(self) -> "Cells":
        """The same rows, with each value listed once."""
        if self.may_hold_text:
            objects, places = factorize(self.objects())
            values = as_objects(objects)
        else:
            values, places = np.unique(self.values, return_inverse=True)
        return replace(self, values=values, places=places[self.places])


def as_objects(values: Sequence[Any]) -> Array:
    """A vector of Python objects, even if they are lists."""
    return np.fromiter(values, object, len(values))


def factorize(values: Sequence[Any]) -> tuple[list[Any], Array]:
    """The different values, and the place of each given one among them."""
    keys = values
    if len(set(map(type, values)) - {str, type(None)}) > 1:  # 1, 1.0 and True would be one key
        keys = list(zip(map(type, values), values, strict=True))
    try:
        by_key = dict(zip(keys, values, strict=True))
    except TypeError:  # lists cannot be keys
        return list(values), np.arange(len(values), dtype=np.int32)
    numbers = {key: number for number, key in enumerate(by_key)}
    places = np.fromiter(map(numbers.__getitem__, keys), np.int32, len(keys))
    return list(by_key.values()), places
