"""A schema as part of a model file."""

from typing import Any

from pydantic import ConfigDict, Field

from nunn.errors import ModelFileError
from nunn.models.saved_plugins import saved_class
from nunn.models.snapshot import Document
from nunn.plugins.registry import CORE, registry
from nunn.settings import Settings
from nunn.tables.columns.column import Column, Variable
from nunn.tables.columns.column_type import ColumnType
from nunn.tables.columns.scaling import NumberScaling
from nunn.tables.columns.schema import Schema
from nunn.tables.columns.targets import Target

# In a file, every built-in type has all of these keys. Those that it lacks hold these defaults.
_FORMAT_KEYS: Document = {
    "way": None,
    "unit": "",
    "other_units": [],
    "date_format": None,
    "first_year": None,
    "zone": None,
    "spellings": {},
    "hash_seed": None,
}
_ENCODING_KEYS: Document = {
    "is_embedded": False,
    "center": 0.0,
    "scale": 1.0,
    "limit": 3.0,
    "knots": [],
    "periods": [],
    "low": None,
    "high": None,
    "unseen_share": 0.0,
}


class _SavedVariable(Settings):
    model_config = ConfigDict(extra="allow")  # for the keys of a `Column` or a `Target`

    name: str
    kind: str
    writing: Document = Field(default_factory=dict)
    levels: list[Any] = Field(default_factory=list)
    plugin: str | None = None  # the distribution that provides its type
    settings: Document = Field(default_factory=dict)  # of text, a vector or a plugin's type


class _SavedSchema(Settings):
    model_config = ConfigDict(extra="allow")

    columns: list[_SavedVariable]
    targets: list[_SavedVariable]


def schema_document(schema: Schema) -> Document:
    """A schema in what JSON can hold."""
    document = schema.model_dump(exclude={"columns", "targets"}, exclude_defaults=True)
    columns = list(map(_column_document, schema.columns))
    return document | {"columns": columns, "targets": list(map(_target_document, schema.targets))}


def schema_from_document(document: Document) -> Schema:
    """The inverse of `schema_document`. It checks every value."""
    saved = _SavedSchema(**document)
    columns, targets = list(map(_column, saved.columns)), list(map(_target, saved.targets))
    fields: Document = {"columns": columns, "targets": targets}
    return Schema(**document | fields)


def _column_document(column: Column) -> Document:
    own = {"has_gaps": column.has_missing, "missing_share": column.missing_share}
    owner = registry().owner_of(type(column.type))
    if owner != CORE or not column.type.has_separate_parts:
        settings = column.type.model_dump(mode="json")
        plugin = {} if owner == CORE else {"plugin": owner}
        return {"name": column.name, "kind": column.kind, **plugin, "settings": settings} | own
    fields = dict(column.type)
    for scaling in column.type.scalings:
        fields |= dict(scaling)
    encoding = {key: fields.get(key, default) for key, default in _ENCODING_KEYS.items()}
    if column.type.bag:
        encoding["is_bag"] = True
    return _variable_document(column) | own | encoding


def _target_document(target: Target) -> Document:
    return _variable_document(target) | target.model_dump(exclude={"name", "type"})


def _variable_document(variable: Variable) -> Document:
    fields = dict(variable.type)
    fields["way"] = fields.get("convention")
    writing = {key: fields.get(key, default) for key, default in _FORMAT_KEYS.items()}
    return {
        "name": variable.name,
        "kind": variable.kind,
        "writing": writing,
        "levels": variable.levels,
    }


def _column(saved: _SavedVariable) -> Column:
    keys = dict(saved.model_extra or {})
    own = {
        "has_missing": keys.pop("has_gaps", False),
        "missing_share": keys.pop("missing_share", None),
    }
    if saved.plugin:
        column_type = saved_class(ColumnType, saved.kind, saved.plugin)(**saved.settings)
        return Column(name=saved.name, type=column_type, **own)
    if not _built_in(saved.kind).has_separate_parts:
        return Column(name=saved.name, type=_built_in(saved.kind)(**saved.settings), **own)
    if not _built_in(saved.kind).is_categorical:
        scaling = {key: keys.pop(key) for key in NumberScaling.model_fields if key in keys}
        keys["scalings"] = [NumberScaling(**scaling)]
    return Column(name=saved.name, type=_column_type(saved, keys), **own)


def _target(saved: _SavedVariable) -> Target:
    fields: Document = {"name": saved.name, "type": _column_type(saved, {})}
    return Target(**(saved.model_extra or {}) | fields)


def _built_in(kind: str) -> type[ColumnType]:
    found: type[ColumnType] | None = registry().provided_by(CORE, ColumnType.kind, kind)
    if found is None:
        raise ModelFileError(f"it has a column of an unknown kind, {kind!r:.60}")
    return found


def _column_type(saved: _SavedVariable, keys: Document) -> ColumnType:
    defaults = _FORMAT_KEYS | _ENCODING_KEYS
    given = (saved.writing | keys).items()
    fields = {key: value for key, value in given if key not in defaults or value != defaults[key]}
    if "way" in fields:
        fields["convention"] = fields.pop("way")
    fields["levels"] = saved.levels
    return _built_in(saved.kind)(**fields)
