"""The levels of a category, the labels of classes, and booleans."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from nunn.backend import Array
from nunn.data.labels import Label
from nunn.tables.parsing.cells import Cells
from nunn.tables.parsing.missing import (
    MISSING_MARKERS,
    is_missing_marker,
    is_user_marker,
    shortest_number,
)
from nunn.tables.parsing.murmur import murmur
from nunn.tables.parsing.readings import MISSING, UNREADABLE

UNSEEN = -1
RARE_SPELLING = 0.1  # as a share of its common twin
BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
WORD_START = "[A-Za-z\u00c0-\uffff]"
_ALLELES = re.compile(r"(?:([a-z])/?\1)+", re.IGNORECASE)  # AA, Aa, A/a, AaBb
BOOLEAN_TEXTS = BOOLEANS | {"1": 1.0, "t": 1.0, "y": 1.0, "0": 0.0, "f": 0.0, "n": 0.0}


def level_text(value: Any) -> str:
    """The text of a level. 1.0 gives "1", since a NaN makes pandas hold integers as floats."""
    text = str(value)
    return text.removesuffix(".0") if isinstance(value, float) else text


def loose_key(text: str) -> str:
    """A text normalized for case, spacing, needless zeros and a final full stop."""
    words = normalize("NFKC", text).casefold().split()
    return shortest_number(" ".join(words).removesuffix("."))


def ascii_lower(text: str) -> str:
    """A text with only its letters A to Z in lower case."""
    return re.sub("[A-Z]+", lambda letters: letters[0].lower(), text)


class Levels(NamedTuple):
    """The rows of each level, and the other spellings of each."""

    counts: Counter[str]
    spellings: dict[str, str | None]


def count_texts(cells: Cells) -> Counter[str]:
    """The rows that have each text."""
    cells = cells.distinct()
    counts: Counter[str] = Counter()
    for value, count in zip(cells.objects(), cells.counts().tolist(), strict=True):
        if value is not None:
            counts[level_text(value)] += count
    return counts


def count_levels(cells: Cells, markers: Collection[str], *, join: bool = True) -> Levels:
    """The levels of some training cells. With `join`, a rare spelling joins the common one."""
    counts = count_texts(cells)
    usual = MISSING_MARKERS if cells.origin == "file" else {""}
    if is_na_a_code(counts):
        usual = usual - {"NA"}
    spellings: dict[str, str | None] = {
        text: None for text in sorted(counts) if text in usual or is_user_marker(text, markers)
    }
    for text in spellings:
        del counts[text]
    if join:
        for rare, common in _rare_spellings(counts).items():
            counts[common] += counts.pop(rare)
            spellings[rare] = common
    # An export is handed its cells as they are in the file.
    for text in sorted(cells.padded):
        if (bare := text.strip()) in counts or bare in spellings:
            spellings[text] = spellings.get(bare, bare)
    spellings.pop("", None)
    return Levels(counts, spellings)


def is_na_a_code(texts: Collection[str]) -> bool:
    """NA beside AS and EU is North America, and beside YES and NO it is missing."""
    others = [text for text in texts if text not in MISSING_MARKERS]
    return has_code_like_na(others) and all(map(str.isupper, others)) and not are_booleans(others)


def has_code_like_na(texts: Iterable[str]) -> bool:
    """Whether any text is two capital letters."""
    return any(re.fullmatch("[A-Z]{2}", text) for text in texts)


def are_booleans(texts: Iterable[str]) -> bool:
    """Whether all of them are true or false, or yes or no."""
    return all(loose_key(text) in BOOLEANS for text in texts)


def _rare_spellings(counts: Counter[str]) -> dict[str, str]:
    """Maps each rare spelling to its common one. If two are common, as AA and Aa, both stay."""
    variants: dict[str, list[str]] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        variants.setdefault(loose_key(text), []).append(text)
    found: dict[str, str] = {}
    for common, *others in variants.values():
        # Programs write a whole number as 1 or as 1.0, by whether its column has a missing value.
        same = [text for text in others if text.removesuffix(".0") == common.removesuffix(".0")]
        are_rare = all(counts[text] <= RARE_SPELLING * counts[common] for text in others)
        is_case_meant = len(variants) == 1 or _ALLELES.fullmatch(common)
        found |= dict.fromkeys(others if are_rare and not is_case_meant else same, common)
    return found


def places_by_loose_key(levels: Sequence[Label]) -> dict[str, int]:
    """Each level's place, under its loose key. A key that two levels share picks neither."""
    keys = [loose_key(level_text(level)) for level in levels]
    shared = Counter(keys)
    return {key: place for place, key in enumerate(keys) if shared[key] == 1}


class LevelReader:
    """Finds the level numbers of cells. It keeps its dictionaries, since levels may be many."""

    def __init__(
        self,
        levels: Sequence[Label],
        spellings: Mapping[str, str | None],
        hash_seed: int | None = None,
    ) -> None:
        self._levels = levels
        self._hash_seed = hash_seed
        by_text: dict[str, float] = {level_text(level): k for k, level in enumerate(levels)}
        for text, level in spellings.items():
            by_text.setdefault(text, MISSING if level is None else by_text.get(level, UNSEEN))
        self._by_text = by_text
        self._by_value = {
            (type(level), level): k for k, level in enumerate(levels) if type(level) is not str
        }

    def read(self, cells: Cells, markers: Collection[str]) -> Array:
        """Each value's level number, or else MISSING or UNSEEN."""
        return np.array([self._number_of(value, markers) for value in cells.objects()], float)

    def _number_of(self, value: Any, markers: Collection[str]) -> float:
        if value is None:
            return MISSING
        if isinstance(value, Label) and (type(value), value) in self._by_value:
            return self._by_value[type(value), value]
        text = level_text(value)
        if (place := self._by_text.get(self._stored(text))) is not None:
            return place
        if is_missing_marker(text) or is_user_marker(text, markers):
            return MISSING
        # The hashes of a level's loose key are among its spellings.
        loose = self._by_loose_key if self._hash_seed is None else self._by_text
        return loose.get(self._stored(loose_key(text)), UNSEEN)

    @cached_property
    def _by_loose_key(self) -> dict[str, int]:
        return places_by_loose_key(self._levels)

    def _stored(self, text: str) -> str:
        return text if self._hash_seed is None else murmur(text, self._hash_seed)


def read_booleans(cells: Cells, markers: Collection[str]) -> Array:
    """Each value as 0 or 1. Any other word counts as missing."""

    def read_one(value: Any) -> float:
        text = level_text(value)
        if value is None or is_missing_marker(text) or is_user_marker(text, markers):
            return MISSING
        otherwise = MISSING if re.match(WORD_START, text.strip()) else UNREADABLE
        return BOOLEAN_TEXTS.get(loose_key(text), otherwise)

    return np.array(list(map(read_one, cells.objects())))
