"""The texts that mark a missing value. `markers` are those that the user has named."""

import re
from collections.abc import Collection

MISSING_MARKERS = {
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NaT",
    "null",
    "NULL",
    "?",
    "\\N",
}
"""In a category, only these spellings: Na is sodium, and Nat is a name."""

ANY_CASE = {marker.casefold() for marker in MISSING_MARKERS}
AMONG_NUMBERS = ANY_CASE | {"none", "-", "--", "---", "----", "\u2013", "\u2014", "."}
PLAIN_NUMBER = r"(-?)\+?0*(\d+)(?:(?:\.|,(?!\d{3}$))(\d*?)0*)?"
_PLAIN_NUMBER = re.compile(PLAIN_NUMBER, re.ASCII)


def is_missing_marker(text: str) -> bool:
    """Whether it is one of `MISSING_MARKERS`, in any case."""
    return text.strip().casefold() in ANY_CASE


def is_missing_among_numbers(text: str) -> bool:
    """Whether a text marks a missing value among numbers or dates, where a dash does too."""
    return text.strip().casefold() in AMONG_NUMBERS


def shortest_number(text: str) -> str:
    """03, 3.0 and 3,00 as 3. Other text is unchanged."""
    if len(text) > 50 or not (number := _PLAIN_NUMBER.fullmatch(text)):
        return text
    sign, whole, fraction = number.groups()
    return f"{sign}{whole}.{fraction}" if fraction else f"{sign}{whole}"


def is_user_marker(text: str, markers: Collection[str]) -> bool:
    """Whether a text is one of the user's missing-value markers. -200 also matches -200.0."""
    return bool(markers) and shortest_number(text.strip()) in map(shortest_number, markers)


def is_missing_quantity(value: object, markers: Collection[str]) -> bool:
    """Whether a value among numbers, dates or times is missing, by any of the rules."""
    return (
        value is None or is_missing_among_numbers(str(value)) or is_user_marker(str(value), markers)
    )
