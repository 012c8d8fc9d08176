"""Tells text from categories and from identifiers, by a sample of a column's cells."""

import re
from collections import Counter
from difflib import get_close_matches

import numpy as np

from nunn.tables.columns.cell_sample import CellSample
from nunn.tables.parsing.characters import words_of
from nunn.tables.parsing.levels import loose_key

MIN_TEXTS = 21  # fewer different cells are a category, however rarely they repeat
MAX_TEXTS = 1000  # that are looked at
MAX_RARE_ROWS = 2  # of a cell that hardly repeats
PHRASE_WORDS, SENTENCE_WORDS = 2, 4  # the mean number of words in a cell
MIN_WORDINGS = 10  # different cells once their codes are taken out, unless they are sentences
MAX_WORDING_SHARE = 0.8  # of the different cells
MIN_RARE_SHARE = 0.1  # of the rows, for phrases
MAX_DISTINCT_WORDS = 0.8  # as a share of all the words. With more, none could be learned.
MAX_TAG_ROWS = 50  # the mean rows of a combination of tags. With more, each is learned as a level.
MIN_MISSPELT_SHARE, MIN_SIMILARITY = 0.02, 0.8
MIN_COMMON_ROWS, MAX_COMMON, MAX_COMPARED = 10, 200, 40

EMAIL = re.compile(r"[^@\s]@[^@\s]+\.\w")
_CODE = re.compile(r"(?<!\S)(?=[!-~]*\d)[!-~]+(?!\S)")  # such as 69Nm, SW1A and order_17


def looks_like_text(sample: CellSample) -> bool:
    """Whether the cells are phrases, lists of tags, or a category with many misspellings."""
    if len(sample.texts) < MIN_TEXTS:
        return False
    # Case and spacing alone make no text: a category already joins such spellings.
    counts: Counter[str] = Counter()
    rows = sample.cells.counts()[sample.is_present].tolist()
    for text, count in zip(sample.texts, rows, strict=True):
        counts[loose_key(text)] += count
    texts = _some(list(counts), MAX_TEXTS)
    words = [word for text in texts for word in words_of(text)]
    mean_words = len(words) / len(texts)
    if len(counts) < MIN_TEXTS or _are_codes(texts, mean_words):
        return False
    rare = [text for text, count in counts.items() if count <= MAX_RARE_ROWS]
    rare_share = sum(map(counts.__getitem__, rare)) / counts.total()
    distinct_words = len(set(words))
    if mean_words >= PHRASE_WORDS:
        are_varied = rare_share > MIN_RARE_SHARE
        are_phrases = are_varied and distinct_words <= MAX_DISTINCT_WORDS * len(words)
        are_tags = distinct_words <= len(texts) / 2 and counts.total() <= MAX_TAG_ROWS * len(counts)
        if are_phrases or are_tags or (are_varied and mean_words >= SENTENCE_WORDS):
            return True
    return rare_share > MIN_MISSPELT_SHARE and _are_misspellings(rare, counts)


def are_sentences(sample: CellSample) -> bool:
    """Whether the cells have too many words to be people's names."""
    texts = _some(sample.texts, MAX_TEXTS)
    return sum(len(words_of(text)) for text in texts) >= SENTENCE_WORDS * len(texts)


def _some(texts: list[str], count: int) -> list[str]:
    """Up to so many, from all over the list."""
    places = np.linspace(0, len(texts) - 1, min(count, len(texts))).astype(int)
    return [texts[place] for place in places]


def _are_codes(texts: list[str], mean_words: float) -> bool:
    """Whether the cells are e-mail addresses, or differ mostly in codes, as `Store 17` does."""
    if sum(" " not in text and bool(EMAIL.search(text)) for text in texts) > len(texts) / 2:
        return True
    wordings = Counter(" ".join(_CODE.sub("", text).split()) for text in texts)
    is_one_wording = max(wordings.values()) > MAX_WORDING_SHARE * len(texts)
    return is_one_wording or (len(wordings) < MIN_WORDINGS and mean_words < SENTENCE_WORDS)


def _are_misspellings(rare: list[str], counts: Counter[str]) -> bool:
    """Whether most of the rare cells are spelt nearly as a common one is."""
    common = [text for text, count in counts.most_common(MAX_COMMON) if count >= MIN_COMMON_ROWS]
    compared = _some(rare, MAX_COMPARED)
    matches = [get_close_matches(text[:100], common, 1, MIN_SIMILARITY) for text in compared]
    return sum(map(bool, matches)) > len(compared) / 2
