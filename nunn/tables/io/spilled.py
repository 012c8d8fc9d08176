"""A table that is too large for memory: its cells in a temporary file, and a sample of its rows."""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.limits import MAX_LEVELS
from nunn.scratch import ScratchFile
from nunn.tables.io.table import Table
from nunn.tables.io.values import is_list
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.levels import count_texts

# A table stays in memory if it has few values, or has few rows and not too many values.
MAX_VALUES = 16_000_000
FEW_ROWS, MAX_VALUES_IN_FEW_ROWS = 100_000, 100_000_000
SAMPLE_VALUES, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 3_000_000, 20_000, 250_000
CHARACTERS_PER_VALUE, MAX_NUMBER_CHARACTERS = 3, 25  # a longer cell takes about so much memory
MEASURED_CELLS = 20
SAMPLE_SEED = 0x6E756E6E  # not a usual one, whose numbers may have made the data too
MAX_COUNTED, KEPT_COUNTS = 2 * MAX_LEVELS, 3 * MAX_LEVELS // 2


class _Place(NamedTuple):
    """Of a pickle in the file."""

    start: int
    size: int


class _Block(NamedTuple):
    """Each column is stored apart, so that one can be read without the others."""

    frame: _Place  # the block without its columns
    columns: dict[str, _Place]


class SpilledTable:
    """It reads its source once, and samples rows from all over it, since a file may be sorted."""

    def __init__(self, blocks: Iterable[Table], sample_rows: int) -> None:
        self.file = ScratchFile()
        self.rows = 0
        self._blocks: list[_Block] = []
        self._counts: dict[str, Counter[str]] = {}
        sampler = _Reservoir(sample_rows)
        for block in blocks:
            columns = {name: self._store(cells) for name, cells in block.columns.items()}
            self._blocks.append(_Block(self._store(replace(block, columns={})), columns))
            self.rows += len(block)
            sampler.add(block)
        self.sample = sampler.sample()

    def blocks(self, names: Sequence[str] | None = None) -> Iterator[Table]:
        """All the rows again, with some of the columns or with all."""
        for frame, places in self._blocks:
            columns = {name: self._load(places[name]) for name in names or places}
            yield replace(self._load(frame), columns=columns)

    def rows_at(self, lines: Array) -> Table:
        """The rows with those `lines`, in order."""
        chosen = (block.take(np.isin(block.lines, lines)) for block in self.blocks())
        return replace(Table.joined([block for block in chosen if len(block)]), notices=())

    def text_counts(self, name: str) -> Counter[str]:
        """The rows of each text in a column. If they are too many to count, rare ones are lost."""
        if name not in self._counts:
            counts: Counter[str] = Counter()
            for block in self.blocks([name]):
                counts.update(count_texts(block[name]))
                if len(counts) > MAX_COUNTED:
                    counts = Counter(dict(counts.most_common(KEPT_COUNTS)))
            self._counts = {name: counts}  # one column's at a time, since they may be large
        return self._counts[name]

    def _store(self, item: Cells | Table) -> _Place:
        data = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        return _Place(self.file.append(data), len(data))

    def _load(self, place: _Place) -> Any:
        return pickle.loads(self.file.read(*place))


class _Reservoir:
    """A uniform sample of a stream: each row draws a number, and the lowest numbers are kept."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._random = np.random.default_rng(SAMPLE_SEED)
        self._bound = 1.0  # a row that draws more cannot be among the lowest
        self._tables: list[Table] = []
        self._draws: list[Array] = []

    def add(self, block: Table) -> None:
        draws = self._random.random(len(block))
        self._tables.append(block.take(draws < self._bound))
        self._draws.append(draws[draws < self._bound])
        if sum(map(len, self._draws)) > 2 * self._size:
            self._shrink()

    def sample(self) -> Table:
        """Its rows are in the stream's order."""
        self._shrink()
        return self._tables[0]

    def _shrink(self) -> None:
        draws = np.concatenate(self._draws)
        if len(draws) > self._size:
            self._bound = np.partition(draws, self._size)[self._size]
        self._tables = [Table.joined(self._tables).take(draws < self._bound)]
        self._draws = [draws[draws < self._bound]]


def join_or_spill(blocks: Iterable[Table], *, needs_memory: bool) -> Table | SpilledTable:
    """All the blocks as one table in memory or, once they prove too large for that, on disk."""
    if needs_memory:
        return Table.joined(list(blocks))
    blocks = iter(blocks)
    held: list[Table] = []
    rows = values = 0
    for block in blocks:
        held.append(block)
        rows += len(block)
        values += len(block) * sum(map(_values_in_a_cell, block.columns.values()))
        if values > (MAX_VALUES if rows > FEW_ROWS else MAX_VALUES_IN_FEW_ROWS):
            sample_rows = np.clip(SAMPLE_VALUES * rows // values, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
            return SpilledTable(chain(_emptied(held), blocks), int(sample_rows))
    return Table.joined(held)


def _emptied(blocks: list[Table]) -> Iterator[Table]:
    """Each is freed once it has been used."""
    while blocks:
        yield blocks.pop(0)


def _values_in_a_cell(cells: Cells) -> int:
    """Roughly, for the memory that a column will take: a text or a vector counts as several."""
    if not cells.may_hold_text:
        return 1
    some = cells.values[cells.places[:MEASURED_CELLS]].tolist()
    lengths = [len(cell) for cell in some if is_list(cell)]
    texts = [cell for cell in some if isinstance(cell, str) and len(cell) > MAX_NUMBER_CHARACTERS]
    return max(1, (sum(lengths) + sum(map(len, texts)) // CHARACTERS_PER_VALUE) // len(some))
