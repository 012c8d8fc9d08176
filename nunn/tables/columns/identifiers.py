"""Recognises row numbers and people by a column's name, where its values cannot tell.

A row number in a file that is sorted by class looks just like a useful counter, and a patient looks
just like a shop. Only these two lists let a name change a prediction.
"""

import re

import numpy as np

from nunn.backend import Array
from nunn.runs.splits import LATEST_SHARE
from nunn.tables.columns.column import Variable
from nunn.tables.columns.features import Features

ROW_NUMBER_NAMES = {
    *("id", "uid", "index", "idx", "row", "rowid", "rownames", "rownumber", "obs"),
    *("#", "no", "nr", "sno", "slno", "srno", "serial", "serialnumber"),
}
PEOPLE = {
    *("customer", "cust", "client", "user", "patient", "subject", "participant", "respondent"),
    *("employee", "student", "person", "email", "phone", "ssn", "passport"),
}
# These change no prediction. They only make a column's levels be stored as hashes.
PERSONAL_DETAILS = {
    "name",
    "fullname",
    "firstname",
    "lastname",
    "surname",
    "ssn",
    "passport",
    "iban",
}
_PERSON_ID = re.compile(rf"id|({'|'.join(PEOPLE)})(id|name|code|key|address|number|num|nr|no)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]+|#")  # PassengerId has two

MIN_IDENTIFIERS = 10
MIN_DISTINCT_SHARE = 0.95  # of a row number's values, since a few rows may have been copied
MAX_COUNTER_RANGE = 4  # times its rows, since the table may be a sample
MIN_PEOPLE = 16  # texts under a bare word such as `subject`, which may be an ordinary category
# With more levels than this, and no more rows each than that, a level may stand for an individual.
MANY_LEVELS, FEW_ROWS = 30, 50

# The reasons for leaving out a column that names its rows. Equal values mean related rows.
ROW_NUMBER = "it numbers the rows"
PERSON = "it identifies people or other subjects"
GROUP = "it groups the rows"


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _bare(name: str) -> str:
    """A name in lower case, with no spaces or punctuation, as the lists have it."""
    return "".join(_words(name))


def has_row_number_name(name: str) -> bool:
    """Whether the whole name is in the list, as `Id` and `S.No` are."""
    return _bare(name) in ROW_NUMBER_NAMES


def ends_like_row_number(name: str) -> bool:
    """Whether its last word is in the list, as in `order_id`, but also in `Cycle_Index`."""
    return not ROW_NUMBER_NAMES.isdisjoint(_words(name)[-1:])


def has_person_id_name(name: str) -> bool:
    """Whether it is a name such as `customer_id` or `Patient Name`."""
    return bool(_PERSON_ID.fullmatch(_bare(name)))


def has_personal_name(name: str) -> bool:
    """Whether even a few of its values are personal, as those of `full_name` or `ssn` are."""
    return has_person_id_name(name) or _bare(name) in PERSONAL_DETAILS


def is_about_people(name: str) -> bool:
    """Whether the name is in any of the lists of people and their details."""
    return has_personal_name(name) or _bare(name) in PEOPLE


def may_hold_titles(name: str) -> bool:
    """Whether phrases under this name need not be people's. A bare `name` is often a thing's."""
    return _bare(name) == "name" or not is_about_people(name)


def never_repeats(variable: Variable, values: Array) -> bool:
    """Whether a column has whole numbers with no unit, and another in nearly every row."""
    if not variable.type.is_plain_number:
        return False
    present = values[~np.isnan(values)]
    if (present % 1).any():
        return False
    return len(np.unique(present)) >= max(MIN_IDENTIFIERS, MIN_DISTINCT_SHARE * len(present))


def counter_columns(features: Features) -> list[int]:
    """The positions of the parsed values that may only number the rows."""
    by_position = zip(features.encoder.compared.tolist(), features.by_value(), strict=True)
    return [k for k, (column, values) in by_position if is_counter(column, values)]


def is_counter(variable: Variable, values: Array) -> bool:
    """Whether whole numbers never repeat, and follow the row order or skip few numbers."""
    if not never_repeats(variable, values):
        return False
    present = values[~np.isnan(values)]
    steps = np.diff(present)
    is_in_order = max((steps > 0).mean(), (steps < 0).mean()) >= MIN_DISTINCT_SHARE
    is_dense = np.ptp(present) <= MAX_COUNTER_RANGE * len(present)
    return bool(is_in_order or is_dense or ends_like_row_number(variable.name))


def identifies_people(variable: Variable, values: Array) -> bool:
    """Whether a column has a name from the list of people, and many codes or whole numbers."""
    is_id = has_person_id_name(variable.name)
    is_bare_word = _bare(variable.name) in PEOPLE
    holds_codes = variable.type.may_be_identifier and variable.type.has_separate_parts
    if not holds_codes or not (is_id or is_bare_word):
        return False
    known = values[values >= 0] if variable.type.is_categorical else values[~np.isnan(values)]
    distinct = np.unique(known)
    if (distinct % 1).any():
        return False
    if is_id or not variable.type.is_categorical:
        return len(distinct) >= MIN_IDENTIFIERS
    return len(distinct) >= max(MIN_PEOPLE, len(known) / FEW_ROWS)


def recurs_through_time(values: Array, times: Array) -> bool:
    """Whether most of the latest rows have a value that earlier rows had, as in a panel."""
    is_late = times >= np.quantile(times, 1 - LATEST_SHARE)
    return bool(np.isin(values[is_late], values[~is_late]).mean() > 0.5)
