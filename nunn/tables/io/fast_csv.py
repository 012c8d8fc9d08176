"""Splits the usual lines of a CSV file with NumPy, several times as fast as the csv module.

That module makes a string of every cell. Here equal cells are found among the bytes, and only one
of each becomes a string. Any line that is out of the ordinary is left to the csv module, which is
the reference.
"""

import re
from functools import cache

import numpy as np

from nunn.backend import Array
from nunn.tables.parsing.cells import Cells

WORD = 8  # bytes that are compared at once
MAX_WORDS = 8  # longer cells rarely repeat, and are not compared

_NEWLINE, _QUOTE = b'\n"'
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing
_QUOTED = re.compile(r' *"((?:[^"]|"")*+)"')


def split_even_lines(chunk: str, separator: str, width: int) -> list[Cells] | None:
    """The columns, if each line is one row of `width` cells with well-formed quotes."""
    data = chunk.encode()
    ends = _cell_ends(np.frombuffer(data, np.uint8), ord(separator), width)
    if ends is None or "\0" in chunk:
        return None
    padded = data + bytes(WORD * MAX_WORDS)
    has_quotes = '"' in chunk
    columns = []
    starts = np.append(0, ends[:-1, -1] + 1)
    for column_ends in np.ascontiguousarray(ends.T):
        cells = _column(padded, starts, column_ends - starts, has_quotes=has_quotes)
        if cells is None:
            return None
        columns.append(cells)
        starts = column_ends + 1
    return columns


def _column(data: bytes, starts: Array, lengths: Array, *, has_quotes: bool) -> Cells | None:
    twins = _twin_rows(data, starts, lengths)
    kept = np.flatnonzero(twins == np.arange(len(twins)))
    texts = _texts(data, starts[kept], lengths[kept])
    if has_quotes and not _unquote(texts):
        return None
    places = np.empty(len(twins), np.int32)
    places[kept] = np.arange(len(kept))
    return Cells.of_texts(texts, places.take(twins))


def _cell_ends(data: Array, separator: int, width: int) -> Array | None:
    """The place of the byte after each cell: [rows, width]."""
    is_newline = data == _NEWLINE
    ends = np.flatnonzero(is_newline | (data == separator))
    if (is_quote := data == _QUOTE).any():
        is_within_quotes = np.logical_xor.accumulate(is_quote)
        ends = ends[~is_within_quotes[ends]]
    rows = np.count_nonzero(is_newline)
    if len(ends) != rows * width or not is_newline[ends[width - 1 :: width]].all():
        return None
    return ends.reshape(rows, width)


def _twin_rows(data: bytes, starts: Array, lengths: Array) -> Array:
    """For each row, one with the same bytes that stands for it. That may be the row itself."""
    longest = int(lengths.max())
    if longest <= 1:  # a byte is its own slot, and an empty cell has its separator's
        return _last_in_slot(np.frombuffer(data, np.uint8).take(starts).astype(np.intp), 8)
    count = -(-longest // WORD)
    if count > MAX_WORDS:
        return np.arange(len(starts))
    # One of these overlapping items starts at every byte, so one look-up fetches a whole cell.
    size = WORD * count
    item = np.uint64 if count == 1 else f"V{size}"  # NumPy copies numbers faster than raw bytes
    items = np.ndarray((len(data) - size + 1,), item, data, strides=(1,))
    words = items[starts].view(np.uint64).reshape(-1, count)
    words &= _masks(count).take(lengths, axis=0)
    hashes = words[:, 0] * _MIXER
    for word in words.T[1:]:
        hashes = (hashes ^ (hashes >> np.uint64(32)) ^ word) * _MIXER
    bits = len(starts).bit_length() + 1
    twins = _last_in_slot((hashes >> np.uint64(64 - bits)).view(np.int64), bits)
    collided = np.flatnonzero(words.take(twins, axis=0) != words) // count
    twins[collided] = collided
    return twins


def _last_in_slot(slots: Array, bits: int) -> Array:
    """For each row, the one that is left in its slot of a table of 2^bits."""
    row_in_slot = np.empty(1 << bits, np.intp)
    row_in_slot[slots] = np.arange(len(slots))
    return row_in_slot.take(slots)


@cache
def _masks(count: int) -> Array:
    """For each length, the words that keep that many bytes: [lengths, count]."""
    size = WORD * count
    return (255 * np.tri(size + 1, size, -1, np.uint8)).view(np.uint64)


def _texts(data: bytes, starts: Array, lengths: Array) -> list[str]:
    """The cells are gathered as lines, which are decoded and split in one call each."""
    sizes = lengths + 1
    line_ends = np.cumsum(sizes)
    sources = np.arange(line_ends[-1]) + np.repeat(starts + sizes - line_ends, sizes)
    lines = np.frombuffer(data, np.uint8).take(sources)
    lines[line_ends - 1] = _NEWLINE
    return bytes(lines[:-1]).decode().split("\n")


def _unquote(texts: list[str]) -> bool:
    """In place. False if a quote is anywhere but around a whole cell, or doubled within one."""
    for place, text in enumerate(texts):
        if '"' in text:
            if not (quoted := _QUOTED.fullmatch(text)):
                return False
            texts[place] = quoted[1].replace('""', '"')
    return True
