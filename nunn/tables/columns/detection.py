"""Chooses each column's type: the one that the user declared, or else the first that fits."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from nunn.errors import ConfigError, DataError
from nunn.plugins.registry import CORE, registry, resolve
from nunn.remedies import column_setting
from nunn.settings import suggest
from nunn.tables.columns.boolean import BooleanType
from nunn.tables.columns.category import CategoryType
from nunn.tables.columns.cell_sample import CellSample
from nunn.tables.columns.column import Variable
from nunn.tables.columns.column_type import ColumnType
from nunn.tables.columns.date import DateType
from nunn.tables.columns.duration import DurationType
from nunn.tables.columns.identifiers import is_about_people, may_hold_titles
from nunn.tables.columns.number import NumberType
from nunn.tables.columns.text import TextType
from nunn.tables.columns.text_recognition import are_sentences
from nunn.tables.columns.time_of_day import TimeType
from nunn.tables.columns.vector import VectorType
from nunn.tables.io.table import Table
from nunn.tables.io.values import is_list, is_single
from nunn.tables.parsing.cells import Cells

_SINGLE_VALUES = NumberType, BooleanType, DateType, TimeType, DurationType
COLUMN_TYPES = *_SINGLE_VALUES, VectorType, TextType, CategoryType
AS_ASKED, INDEX = "as asked", "an index"  # reasons to leave a column out

_TYPE_OF_DTYPE: dict[str, type[ColumnType]] = {"b": BooleanType, "M": DateType, "m": DurationType}


def decide_input(
    table: Table, name: str, declared: Any, *, is_partial_fit: bool = False
) -> Variable | str:
    """A column as an input, or the reason to leave it out. `declared` is its entry in `columns`."""
    cells = table[name]
    if declared == "ignore":
        return AS_ASKED
    given = None if declared is None else declared_type(name, declared)
    if given is None and table.is_index(name):
        return INDEX
    if _holds_collections(cells):
        if not (list_type := _type_of_lists(cells)) or (given and given.has_separate_parts):
            return "it holds lists or mappings"
        chosen = given or list_type()
    else:
        chosen = given or guess_type(cells, table.gaps, name)()
    learned = chosen.learn_format(
        table, name, is_declared=bool(given), is_partial_fit=is_partial_fit
    )
    return learned if isinstance(learned, str) else Variable(name=name, type=learned)


def decide_time(table: Table, name: str, declared: Any) -> Variable:
    """The column that `time` names. It is parsed as a quantity, even if it is no such input."""
    refuse_collections(table, name, "the time column")
    is_open = declared in (None, "ignore", CategoryType.name)
    variable = decide_input(
        table, name, guess_type(table[name], table.gaps) if is_open else declared
    )
    if isinstance(variable, str) or not variable.type.is_quantity:
        raise DataError(
            f"{table.cell(name, 0)}, but a time column needs dates or numbers: choose another, or "
            f"give its format, as {column_setting(name, '%Y_%m')} does for 2024_01"
        )
    return variable


def declared_type(name: str, declared: Any) -> ColumnType:
    """The column type that a user's setting stands for. Text with a % is a date format."""
    if isinstance(declared, str) and "%" in declared:
        return DateType(date_format=declared)
    known = [*registry().claims[ColumnType.kind], "ignore"]
    if isinstance(declared, str) and declared.partition(":")[0].rpartition("/")[2] not in known:
        choices = suggest(declared, known) + registry().fault_notes()
        raise ConfigError(f"columns: '{name}' cannot be '{declared}'. {choices}")
    chosen = resolve(ColumnType, declared)
    learned = sorted(chosen.model_fields_set.intersection(chosen.learned_fields))
    if learned and chosen is not declared:
        raise ConfigError(f"columns: '{name}' learns its {learned[0]} from the data: leave it out")
    return chosen


def refuse_collections(table: Table, name: str, role: str) -> None:
    """Raise an error if a column that needs one value in each cell has lists or mappings."""
    if _holds_collections(table[name]):
        raise DataError(
            f"'{name}' holds lists or mappings, so it cannot be {role}: give each of its values "
            "a column of its own"
        )


def _holds_collections(cells: Cells) -> bool:
    return cells.values.dtype == object and not all(map(is_single, cells.values))


def _type_of_lists(cells: Cells) -> type[ColumnType] | None:
    """Lists of texts are tags, and other flat lists may be vectors."""
    collections = [value for value in cells.values if not is_single(value)]
    if not all(map(is_list, collections)):
        return None
    firsts = [value[0] for value in collections if len(value)]
    if not any(isinstance(item, str) for item in firsts):
        return VectorType if all(map(is_single, firsts)) else None
    items = chain.from_iterable(collections)
    return TextType if all(isinstance(item, str | None) for item in items) else None


def _plugin_types(name: str) -> list[type[ColumnType]]:
    """The plugins' types that may claim a column. None may take one from the rules for people."""
    if is_about_people(name):
        return []
    claims = sorted(registry().claims[ColumnType.kind].items())
    return [own[0].item for _, own in claims if len(own) == 1 and own[0].owner != CORE]


def guess_type(
    cells: Cells, markers: Sequence[str], input_name: str | None = None
) -> type[ColumnType]:
    """The type that the source declares, or else the first that recognises the text.

    Only an input, which has an `input_name`, may be a vector, text or of a plugin's type. Plugins
    are asked late, so that installing one changes no column but text and categories.
    """
    if cells.origin == "category":
        return CategoryType
    if not cells.may_hold_text:
        return _TYPE_OF_DTYPE.get(cells.values.dtype.kind, NumberType)
    sample = CellSample(cells, markers)
    values = [value for value in sample.cells.objects() if value not in (None, "")]
    for typed in (BooleanType, NumberType, DateType, TimeType, DurationType):
        if values and all(isinstance(value, typed.python_types) for value in values):
            return typed
    if not sample.is_present.any():
        return CategoryType
    tried: list[type[ColumnType]] = [*_SINGLE_VALUES]
    if input_name is not None:
        tried += [*_plugin_types(input_name), VectorType]
        if may_hold_titles(input_name) or are_sentences(sample):
            tried.append(TextType)
    return next((each for each in tried if each.recognises(sample)), CategoryType)
