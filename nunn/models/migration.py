"""Brings a model file of an earlier format up to date, with the same predictions.

No other module knows what those formats looked like.
"""

import math
from typing import Any

from pydantic import Field

from nunn.models.model_file import VERSION
from nunn.models.snapshot import Document
from nunn.plugins.registry import SCRIPT
from nunn.settings import Settings

# Format 1 did not record how cells were written. These stand for the fixed rules that it had.
_FORMAT_1_RULES: dict[str, Document] = {
    "number": {"unit": None},
    "date": {"first_year": 1969, "zone": "UTC"},
}


class _Table1(Settings):
    names: list[str]
    columns: list[Document]
    left_out: Any
    targets: list[Document] = Field(min_length=1)
    networks: Any
    notes: Any


def migrated(kind: object, version: int, body: Document) -> tuple[object, Document]:
    """The kind of model and the body of its file, as the current format has them."""
    if version >= VERSION:
        return kind, body
    if kind == "TableModel":
        return kind, _table_from_format_2(_table_from_format_1(body) if version == 1 else body)
    if version == 1 and kind == "MlpMatrixNN" and (options := _image_options(body)):
        kind, body = "ImageModel", body | {"options": options}
    return kind, _network(body)


def _network(body: Any) -> Any:
    """The loss `quantile` came from the example plugin, and is now built in.

    No owner was noted for a stage, and all but the embedding came from scripts.
    """
    match body:
        case {"plugins": {"loss": {"quantile": "nunn-formulas"}} as plugins}:
            body = body | {"plugins": {**plugins, "loss": {}}}
    match body:
        case {"plugins": dict(plugins), "layers": list(layers)}:
            names = set(map(_stage_name, layers)) - {None, "embedding"}
            body = body | {"plugins": plugins | {"stage": dict.fromkeys(names, SCRIPT)}}
    return body


def _stage_name(layer: object) -> str | None:
    match layer:
        case {"stage": {"name": str(name)}}:
            return name
    return None


def _image_options(body: Document) -> Document | None:
    """In format 1, a model of images was a plain network with its shape in a note."""
    match body:
        case {"notes": {"image_shape": [_, *_] as shape}, "options": dict(options)}:
            is_shape = all(type(size) is int and size > 0 for size in shape)
            if is_shape and math.prod(shape) == body.get("inputs"):
                return options | {"image_shape": shape}
    return None


def _table_from_format_2(body: Document) -> Document:
    match body:  # It kept checksums of the training rows, which nothing reads.
        case {"record": {"past": dict(past)} as record}:
            past = {key: value for key, value in past.items() if key != "traces"}
            body = body | {"record": {**record, "past": past}}
    match body:  # A file that names no ensembles has a plain mean for each target.
        case {"networks": list(networks)} if all(isinstance(each, list) for each in networks):
            ensembles = body.get("blends") or [
                {"targets": [number], "weights": [1.0] * len(own), "geometric": False}
                for number, own in enumerate(networks)
            ]
            body = body | {
                "blends": ensembles,
                "networks": [[*map(_network, own)] for own in networks],
            }
    return body


def _table_from_format_1(body: Document) -> Document:
    old = _Table1(**body)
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
    writing = _FORMAT_1_RULES.get(str(column.get("kind")), {})
    if (date_format := column.pop("date_format", None)) not in (None, "iso"):
        writing = writing | {"date_format": date_format}
    return column | {"writing": writing}


def _target(old: Document, columns: list[Document]) -> Document:
    target = dict(old)
    if classes := target.pop("classes", None):
        return target | {"kind": "category", "levels": classes}
    trend = target.get("trend")
    if isinstance(trend, list) and len(trend) == len(columns):  # it was over numbers only
        pairs = zip(trend, columns, strict=True)
        target["trend"] = [slope if c.get("kind") == "number" else 0.0 for slope, c in pairs]
    return target | {"kind": "number", "writing": _FORMAT_1_RULES["number"]}
