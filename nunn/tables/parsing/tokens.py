"""Hashes texts into tokens: the whole text, its words, its pairs of words, and its trigrams.

The Python export has a copy of `hash_tokens`, so that function uses nothing but NumPy. The
JavaScript and C exports do the same a character at a time.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from nunn.backend import Array
from nunn.tables.parsing.characters import CharacterTable, character_table
from nunn.tables.parsing.missing import MISSING_MARKERS

HASH_BITS = 23  # so that a float32 holds a hash
MAX_CHARACTERS = 20_000  # of a cell, that are read


def hash_tokens(
    texts: list[str], table: "CharacterTable", slots: int, has_trigrams: bool
) -> "Array":
    """The 23-bit hashes of each text's first tokens, [texts, slots], followed by −1."""
    ignored, separator, letter, space, base = 0, 1, 2, 32, np.uint32(0x01000193)
    starts, all_roles, shifts = table

    # All the texts become one vector of characters, each text with a space on both sides.
    joined = "".join(f" {text} " for text in texts).encode("utf-32-le", "surrogatepass")
    codes = np.frombuffer(joined, "<i4")
    owners = np.arange(len(texts), dtype=np.int32).repeat([len(text) + 2 for text in texts])
    ranges = starts.searchsorted(codes, "right") - 1
    roles = all_roles[ranges]
    codes = np.where(roles == separator, space, codes + shifts[ranges]).astype(np.uint32)
    codes, roles, owners = (each[roles != ignored] for each in (codes, roles, owners))
    is_kept = np.diff(owners, prepend=-1) > 0
    is_kept[1:] |= (codes[1:] != space) | (codes[:-1] != space)
    codes, roles, owners = codes[is_kept], roles[is_kept], owners[is_kept]

    # The hash of the characters c₀ c₁ c₂ … is c₀ + c₁ base + c₂ base² + …, modulo 2³².
    def hashes_of_runs(is_first: "Array") -> "tuple[Array, Array]":
        firsts = np.flatnonzero(is_first)
        lengths = np.diff(firsts, append=len(codes))
        powers = np.append(np.uint32(1), np.full(lengths.max(), base).cumprod(dtype=np.uint32))
        terms = codes * powers[np.arange(len(codes)) - firsts.repeat(lengths)]
        return np.add.reduceat(terms, firsts, dtype=np.uint32), firsts

    def mixed(hashes: "Array", kind: int) -> "Array":
        """MurmurHash3's last step, so that every bit depends on every character."""
        hashes = hashes + np.uint32(kind * 0x9E3779B9 % 2**32)
        hashes = (hashes ^ hashes >> 16) * np.uint32(0x85EBCA6B)
        hashes = (hashes ^ hashes >> 13) * np.uint32(0xC2B2AE35)
        return np.asarray(hashes ^ hashes >> 16)

    wholes, _ = hashes_of_runs(np.diff(owners, prepend=-1) > 0)
    runs, firsts = hashes_of_runs((roles != letter) | (np.roll(roles, 1) != letter))
    is_word = roles[firsts] != separator
    words, word_owners = mixed(runs[is_word], 1), owners[firsts[is_word]]
    is_pair = word_owners[:-1] == word_owners[1:]
    kinds = [
        (mixed(wholes, 0), np.arange(len(texts))),
        (words, word_owners),
        (mixed(words[:-1] + base * words[1:], 2)[is_pair], word_owners[1:][is_pair]),
    ]
    if has_trigrams:
        trigrams = codes[:-2] + base * (codes[1:-1] + base * codes[2:])
        is_inside = owners[:-2] == owners[2:]
        kinds.append((mixed(trigrams[is_inside], 3), owners[2:][is_inside]))

    # Each kind of token follows the one before, so a long text loses its trigrams first.
    tokens = np.full((len(texts), slots), -1, np.int32)
    filled = np.zeros(len(texts), int)
    for hashes, rows in kinds:
        counts = np.bincount(rows, minlength=len(texts))
        places = np.arange(len(rows)) + (filled - counts.cumsum() + counts)[rows]
        fits = places < slots
        tokens[rows[fits], places[fits]] = hashes[fits] >> 9
        filled += counts
    return tokens


def missing_tokens(markers: Sequence[str]) -> list[list[int]]:
    """The first two tokens of each text that means "missing". A text is known by those alone, so
    that the exports need no rules of their own for its case and spacing."""
    return _first_two_tokens((*sorted(MISSING_MARKERS), *markers))


@cache
def _first_two_tokens(texts: tuple[str, ...]) -> list[list[int]]:
    tokens = hash_tokens(list(texts), character_table(), 2, has_trigrams=False)
    return list(np.unique(tokens, axis=0).tolist())
