"""What each character of Unicode does in a text, as one table that the exports carry too.

A model's tokens depend on it, so it follows Unicode 3.2, which Python keeps and never changes.
"""

import re
from functools import cache
from typing import NamedTuple
from unicodedata import ucd_3_2_0 as unicode

import numpy as np

from nunn.backend import Array

IGNORED, SEPARATOR, LETTER, WORD = range(4)  # a WORD is a word by itself

# Latin, Greek, Cyrillic and Armenian letters lose their case and their accents.
_FOLDED = (0x41, 0x58F), (0x1E00, 0x1FFF), (0xFF01, 0xFF5E)
# Accents that stand apart, and the marks that choose how an emoji is drawn.
_MARKS = (0x300, 0x36F), (0xFE00, 0xFE0F)
_APOSTROPHES, _EXPRESSIVE = "'\u2019", "!?"
# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana and Chinese characters.
_UNSPACED = (0xE01, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3041, 0x33FF), (0xFF66, 0xFF9F)
# These are alike all through, and are not looked at one by one.
_BLOCKS = {
    (0x3400, 0x9FFF): WORD,  # Chinese characters
    (0xA000, 0xD7FF): LETTER,  # mostly Korean
    (0xD800, 0xF8FF): SEPARATOR,  # surrogates, and private use
    (0xF900, 0xFAFF): WORD,
    (0x10000, 0x1EFFF): LETTER,
    (0x1F000, 0x3FFFF): WORD,  # emoji, and rare Chinese characters
    (0x40000, 0x10FFFF): IGNORED,
}
_REPLACEMENT = "\ufffd"  # for bytes that were not text

_UNSPACED_RANGES = "".join(f"{chr(a)}-{chr(z)}" for a, z in (*_UNSPACED, (0x3400, 0x9FFF)))
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED_RANGES}]")
# Python's \w lacks the marks with which the scripts of India write their vowels.
_WORD = re.compile(rf"[{_UNSPACED_RANGES}]|(?:[^\W_{_UNSPACED_RANGES}]|[\u0900-\u0dff])+")


def words_of(text: str) -> list[str]:
    """Roughly the words that are hashed, for judging a column. It needs no table."""
    return _WORD.findall(text)


def is_unspaced(text: str) -> bool:
    """Whether most of a text is in a script that puts no spaces between words."""
    return len(_UNSPACED_CHARACTER.findall(text)) > len(text) / 2


class CharacterTable(NamedTuple):
    """Ranges of code points. Each starts where the one before ends."""

    starts: Array
    roles: Array
    shifts: Array  # from a code point to its folded one


def _is_in(code: int, ranges: tuple[tuple[int, int], ...]) -> bool:
    return any(first <= code <= last for first, last in ranges)


def _folded(code: int) -> str:
    character = chr(code)
    is_letter_or_wide = unicode.category(character)[0] == "L" or code > 0xFF00
    if not (is_letter_or_wide and _is_in(code, _FOLDED)):
        return character
    return unicode.normalize("NFKD", character)[0].lower()[0].replace("ς", "σ")


def _role(character: str) -> int:
    code, category = ord(character), unicode.category(character)
    if _is_in(code, _MARKS) or category == "Cf" or character in _APOSTROPHES:
        return IGNORED
    if character in _EXPRESSIVE:
        return WORD
    if category[0] in "ZP" or category in ("Cc", "Sm", "Sk") or character == _REPLACEMENT:
        return SEPARATOR
    return WORD if category[0] == "S" or _is_in(code, _UNSPACED) else LETTER


@cache
def character_table() -> CharacterTable:
    """The table, with as few ranges as will do."""
    entries = {first: (role, 0) for (first, _), role in _BLOCKS.items()}
    for code in [*range(0x3400), *range(0xFB00, 0x10000)]:
        folded = _folded(code)
        entries[code] = _role(folded), ord(folded) - code
    starts = np.array(sorted(entries), np.int32)
    roles, shifts = np.array([entries[start] for start in starts.tolist()], np.int32).T
    is_new = (np.diff(roles, prepend=-1) != 0) | (np.diff(shifts, prepend=0) != 0)
    return CharacterTable(starts[is_new], roles[is_new], shifts[is_new])
