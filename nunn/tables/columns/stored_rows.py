"""All the rows of a large table as features on disk, and the parts of them that an epoch reads."""

import math
import zlib
from collections.abc import Callable
from functools import cached_property

import numpy as np

from nunn.backend import Array
from nunn.data.arrays import LazyRows
from nunn.errors import DataError
from nunn.scratch import ScratchFile

PART_BYTES = 32 << 20  # that each network holds at a time
# A part has so many runs of neighbouring rows, from all over the file, since that may be sorted.
RUNS_PER_PART = 1024
UNRELATED = -1


class StoredRows:
    """A row has its features `x`, its targets `y` as the networks are to output them, and its
    `related` rows: those of the sample that no split may separate it from, such as itself."""

    def __init__(self, row_type: np.dtype[np.void], sample_lines: Array, set_aside: Array) -> None:
        """`set_aside` are those of the sample's lines that are validation rows."""
        self.file = ScratchFile()
        self.row_type = row_type
        self.checksum = 0
        self._sample_lines = sample_lines
        self._set_aside = set_aside
        self._run_rows = max(1, PART_BYTES // (RUNS_PER_PART * row_type.itemsize))
        self._runs_per_part = RUNS_PER_PART

    @staticmethod
    def type_of_row(features: int, dtype: str, targets: int, keys: int) -> np.dtype[np.void]:
        """The record that holds one row."""
        fields = [("x", dtype, features), ("y", dtype, targets), ("related", "int32", keys)]
        return np.dtype([(name, own, (width,)) for name, own, width in fields])

    def __len__(self) -> int:
        return self.file.size // self.row_type.itemsize

    @property
    def parts(self) -> int:
        """How many parts make one pass over the rows."""
        return math.ceil(self._runs / self._runs_per_part)

    @cached_property
    def related_share(self) -> float:
        """Roughly, the share of the rows that are related to a row of the sample."""
        return float((self.part(0, 0)["related"] != UNRELATED).any(axis=1).mean())

    @property
    def _runs(self) -> int:
        return math.ceil(len(self) / self._run_rows)

    def append(self, rows: Array) -> None:
        """Add an array of `row_type`."""
        data = rows.view(np.uint8)
        self.file.append(data)
        self.checksum = zlib.crc32(data.data, self.checksum)

    def held_out(self, lines: Array) -> Array:
        """A mask of the sample's rows that have those lines or are set aside. One more entry
        follows, for UNRELATED."""
        return np.append(np.isin(self._sample_lines, np.append(lines, self._set_aside)), False)

    def part(self, seed: int, number: int) -> Array:
        """A random share of the rows. Each `parts` numbers in turn give every row once."""
        passes, place = divmod(number, self.parts)
        order = np.random.default_rng([seed, passes]).permutation(self._runs)
        starts = np.sort(order[place :: self.parts]) * self._run_rows
        counts = np.minimum(self._run_rows, len(self) - starts)
        rows = np.empty(counts.sum(), self.row_type)
        for start, into in zip(starts.tolist(), np.split(rows, counts.cumsum()[:-1]), strict=True):
            self.file.read_into(start * self.row_type.itemsize, into.view(np.uint8))
        return rows


class EpochRows(LazyRows):
    """The features that one network learns from. Each of its epochs is another part of the file."""

    varies = True

    def __init__(self, stored: StoredRows, is_usable: Callable[[Array], Array], size: int) -> None:
        """`is_usable` gives a mask of some stored rows. An epoch has `size` of those."""
        self._stored = stored
        self._is_usable = is_usable
        self._loaded: tuple[Array, Array] | None = None
        self.shape = size, stored.row_type["x"].shape[0]

    def __getitem__(self, rows: slice | Array) -> Array:
        return self.field("x", rows)

    def field(self, name: str, rows: slice | Array) -> Array:
        """`x` or `y`, for some of this epoch's rows."""
        self._loaded = self._loaded or self._load(0, 0)
        part, usable = self._loaded
        return np.asarray(part[name][usable[rows]])

    def begin_epoch(self, seed: int, epoch: int) -> None:
        self._loaded = None  # first, so that two parts are never held
        self._loaded = self._load(seed, epoch - 1)

    def _load(self, seed: int, first: int) -> tuple[Array, Array]:
        """The next part that has usable rows, and the places in it of the epoch's rows."""
        for number in range(first, first + 2 * self._stored.parts):  # which spans a whole pass
            part = self._stored.part(seed, number)
            if len(usable := np.flatnonzero(self._is_usable(part))):
                usable = np.random.default_rng([seed, number]).permutation(usable)
                # A few rows come twice, or wait for another pass.
                return part, np.resize(usable, len(self))
        raise DataError(
            "every row shares a group or a time with a held-out row, so none is left to learn "
            "from: give finer groups or times, or more folds"
        )


class EpochTargets(LazyRows):
    """Something that follows from the stored targets of an epoch's rows."""

    def __init__(self, x: EpochRows, width: int, convert: Callable[[Array], Array]) -> None:
        self._x = x
        self._convert = convert
        self.shape = len(x), width

    def __getitem__(self, rows: slice | Array) -> Array:
        return self._convert(self._x.field("y", rows))
