"""A table in memory: named columns of cells, and where they came from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal
from unicodedata import normalize

import numpy as np
from pydantic import BeforeValidator, Field

from nunn.backend import Array
from nunn.errors import DataError
from nunn.notices import Notice
from nunn.settings import Settings, suggest
from nunn.tables.parsing.cells import Cells


def _as_texts(gaps: Any) -> list[str]:
    if gaps is None:
        return []
    is_list = isinstance(gaps, Iterable) and not isinstance(gaps, str)
    return [str(gap).strip() for gap in (gaps if is_list else [gaps])]


class CellOptions(Settings):
    """What a user may say of how cells are written, whatever holds them."""

    decimal: Literal[".", ","] | None = None
    gaps: Annotated[list[str], BeforeValidator(_as_texts)] = Field(default_factory=list)


def name_key(name: str) -> str:
    """A column's name without its case and spacing, by which names are matched."""
    return re.sub(r"[\s_]+", "", normalize("NFKC", name).casefold())


def numbered_names(count: int) -> list[str]:
    """The names x0, x1 and so on, for columns that have none."""
    return [f"x{k}" for k in range(count)]


@dataclass(frozen=True)
class Table:
    """Made by `nunn.read_table`."""

    columns: dict[str, Cells]
    lines: Array  # where each row is in its source
    place: str = "row {} (counted from 0)"  # puts one of `lines` in words
    file: str | None = None
    separator: str = ","
    has_names: bool = True
    index: tuple[str, ...] = ()  # the columns that pandas or R saved their row names in
    notices: tuple[Notice, ...] = ()  # about what was skipped or lost as its file was read
    decimal: str | None = None  # as the user gave it
    gaps: tuple[str, ...] = ()

    @classmethod
    def joined(cls, blocks: Sequence["Table"]) -> "Table":
        """Blocks of rows with the same columns, one below the other."""
        first = blocks[0]
        columns = {
            name: Cells.joined([block.columns[name] for block in blocks]) for name in first.columns
        }
        lines = np.concatenate([block.lines for block in blocks])
        notices = tuple(notice for block in blocks for notice in block.notices)
        return replace(first, columns=columns, lines=lines, notices=notices)

    def __len__(self) -> int:
        return len(self.lines)

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows: {', '.join(self.columns):.200}>"

    def __getitem__(self, name: str) -> Cells:
        return self.columns[self.find(name)]

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.columns:
            spellings.setdefault(name_key(name), []).append(name)
        return spellings

    def find(self, name: str) -> str:
        """This table's spelling of a column's name."""
        if name in self.columns:
            return name
        found = self._spellings.get(name_key(name), [])
        if len(found) > 1:
            raise DataError(f"the columns {found} could each be '{name}': rename one")
        if not found:
            raise DataError(
                f"{self.file or 'the table'} has no column '{name}'. "
                f"{suggest(name, self.columns)[:400]}"
            )
        return found[0]

    def is_index(self, name: str) -> bool:
        """Whether a column only holds the row names of pandas or R."""
        return name == "Unnamed: 0" or name in self.index

    def take(self, rows: slice | Array) -> "Table":
        """Some of the rows."""
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def renamed(self, names: Sequence[str]) -> "Table":
        """A copy with other names for its columns, in order."""
        columns = dict(zip(names, self.columns.values(), strict=True))
        return replace(self, columns=columns, has_names=True)

    def with_options(self, options: CellOptions) -> "Table":
        """A copy with the user's decimal mark and missing-value markers."""
        gaps = tuple(dict.fromkeys([*self.gaps, *options.gaps]))
        return replace(self, decimal=options.decimal or self.decimal, gaps=gaps)

    def cell(self, name: str, row: int) -> str:
        """Points at a cell, for a message."""
        return f"column '{name}' has {self.value_at(name, row)}"

    def value_at(self, name: str, row: int) -> str:
        """A cell's value and its place, in words."""
        value = self[name][row]
        shown = "nothing" if value is None else f"{value!r:.60}"
        source = f" of {self.file}" if self.file else ""
        return f"{shown} at {self.place.format(self.lines[row])}{source}"
