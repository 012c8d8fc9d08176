"""Brings a table model of an earlier file format up to date, with the same predictions."""

from typing import Any

from pydantic import Field

from nunn.models.snapshot import Document
from nunn.settings import Settings


class _Format1(Settings):
    names: list[str]
    columns: list[Document]
    left_out: Any
    targets: list[Document] = Field(min_length=1)
    networks: Any
    notes: Any


def migrated(document: Document, version: int) -> Document:
    """The body of a table model's file, in the current format."""
    if version == 1:
        return _from_format_1(document)
    return _from_format_2(document) if version == 2 else document


def _from_format_2(document: Document) -> Document:
    """Format 2 kept checksums of the training rows, which nothing reads."""
    match document:
        case {"record": {"past": dict(past)} as record}:
            past = {key: value for key, value in past.items() if key != "traces"}
            return document | {"record": {**record, "past": past}}
    return document


def _from_format_1(document: Document) -> Document:
    """Format 1 did not record how cells were written. Its fixed rules stand in for that."""
    old = _Format1(**document)
    schema = {
        "names": old.names,
        "order": old.names,
        "has_names": True,
        "gaps": [],
        "columns": list(map(_column, old.columns)),
        "left_out": old.left_out,
        "targets": [_target(target, old.columns) for target in old.targets],
    }
    return {"schema": schema, "networks": old.networks, "notes": old.notes}


def _column(old: Document) -> Document:
    column = dict(old)
    date_format = column.pop("date_format", None)
    writing: Document = {}
    if column.get("kind") == "number":
        writing = {"unit": None}
    if column.get("kind") == "date":
        given = None if date_format == "iso" else date_format
        writing = {"date_format": given, "first_year": 1969, "zone": "UTC"}
    return column | {"writing": writing}


def _target(old: Document, columns: list[Document]) -> Document:
    target = dict(old)
    if classes := target.pop("classes", None):
        return target | {"kind": "category", "levels": classes}
    trend = target.get("trend")
    if isinstance(trend, list) and len(trend) == len(columns):  # it was over numbers only
        pairs = zip(trend, columns, strict=True)
        target["trend"] = [slope if c.get("kind") == "number" else 0.0 for slope, c in pairs]
    return target | {"kind": "number", "writing": {"unit": None}}
