"""Splits the usual lines of a CSV file with NumPy, several times as fast as the csv module.

That module makes a string of every cell. Here equal cells are found among the bytes, and only one
of each becomes a string. Any line that is out of the ordinary is left to the csv module, which is
the reference.
"""

import re

import numpy as np

from nunn.backend import Array
from nunn.tables.cells import Cells

WORD = 8  # bytes that are compared at once
MOST_WORDS = 8  # longer cells rarely repeat, and are not compared

_NEWLINE, _QUOTE = b'\n"'
_KEEP_BYTES = np.array([(1 << 8 * count) - 1 for count in range(WORD + 1)], np.uint64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing
_QUOTED = re.compile(r' *"((?:[^"]|"")*+)"')


def split_even_lines(chunk: str, separator: str, width: int) -> list[Cells] | None:
    """The columns, if each line is one row of `width` cells with well-formed quotes."""
    data = chunk.encode() + bytes(WORD * MOST_WORDS)
    ends = _cell_ends(np.frombuffer(data, np.uint8), ord(separator), width)
    if ends is None:
        return None
    starts = np.append(0, ends.ravel()[:-1] + 1).reshape(ends.shape)
    # A word starts at every byte, so one look-up fetches eight bytes of a cell.
    words = np.ndarray((len(data) - WORD + 1,), "<u8", data, strides=(1,))
    has_quotes = '"' in chunk
    columns = []
    for column_starts, column_ends in zip(starts.T.copy(), ends.T.copy(), strict=True):
        twins = _twin_rows(words, column_starts, column_ends - column_starts)
        is_kept = twins == np.arange(len(twins))
        spans = map(slice, column_starts[is_kept].tolist(), column_ends[is_kept].tolist())
        texts: list[str] | None = b"\n".join(map(data.__getitem__, spans)).decode().split("\n")
        if texts and has_quotes:
            texts = _unquoted(texts)
        if texts is None:
            return None
        places = np.cumsum(is_kept, dtype=np.int32) - 1
        columns.append(Cells.of_texts(texts, places[twins]))
    return columns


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


def _twin_rows(words: Array, starts: Array, lengths: Array) -> Array:
    """For each row, one with the same bytes that stands for it. That may be the row itself."""
    rows = np.arange(len(starts))
    word_count = -(-int(lengths.max()) // WORD)
    if word_count > MOST_WORDS:
        return rows
    keys = [lengths.astype(np.uint64)]
    for offset in range(0, WORD * word_count, WORD):
        keys.append(words[starts + offset] & _KEEP_BYTES.take(lengths - offset, mode="clip"))
    hashes = np.zeros(len(rows), np.uint64)
    for key in keys:
        hashes = (hashes ^ (hashes >> np.uint64(32)) ^ key) * _MIXER
    bits = len(rows).bit_length() + 1
    slots = (hashes >> np.uint64(64 - bits)).astype(np.intp)
    row_in_slot = np.empty(1 << bits, np.intp)
    row_in_slot[slots] = rows
    twins = row_in_slot[slots]
    is_same = np.logical_and.reduce([key[twins] == key for key in keys])
    return np.where(is_same, twins, rows)


def _unquoted(texts: list[str]) -> list[str] | None:
    """None if a quote is anywhere but around a whole cell, or doubled within one."""
    for place, text in enumerate(texts):
        if '"' in text:
            if not (quoted := _QUOTED.fullmatch(text)):
                return None
            texts[place] = quoted[1].replace('""', '"')
    return texts
