"""The model file: one JSON document, with a header that says what it holds."""

import io
import json
import os
import zlib
from importlib.resources.abc import Traversable
from typing import IO

from nunn.errors import FileError, ModelFileError
from nunn.files import StrPath, explained, reading, replacing
from nunn.limits import MAX_MODEL_FILE_BYTES
from nunn.models.snapshot import Document

FORMAT, VERSION = "nunn", 3
LONGEST_PATH = 4096
_GIVE_A_PLACE = "Give a path or a stream"

Place = StrPath | IO[str] | IO[bytes]
Source = Place | Traversable


def checked_notes(notes: object) -> Document:
    """Notes that will load again."""
    if not isinstance(notes, dict):
        raise ModelFileError(f"a model's notes must be a dict, not {notes!r:.60}")
    return notes


def _canonical(value: object) -> object:
    """With each number as a float, since other programs write 1.0 as 1, and each text as its
    CRC-32, which saves a copy of the weights."""
    if isinstance(value, str):
        return zlib.crc32(value.encode(errors="surrogatepass"))
    if isinstance(value, dict):
        keys = (key if isinstance(key, str) else json.dumps(key, default=repr) for key in value)
        return dict(zip(keys, map(_canonical, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return list(map(_canonical, value))
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308:
        return value + 0.0  # which also makes -0.0 positive
    return value


def _checksum(document: Document) -> str:
    """Of its values, so that a tool may lay them out anew. People edit the notes, so those do not
    count."""
    values = {key: value for key, value in document.items() if key not in ("checksum", "notes")}
    try:
        text = json.dumps(_canonical(values), sort_keys=True, default=repr)
    except RecursionError:
        raise ModelFileError("it is nested too deeply to be a model") from None
    return f"{zlib.crc32(text.encode()):08x}"


def write_json(document: Document, place: Place) -> None:
    """Write to a path, atomically, or to an open text or binary stream."""
    try:
        text = json.dumps(document, indent=1, allow_nan=False) + "\n"
    except (TypeError, ValueError) as error:
        raise ModelFileError(f"the model's notes cannot be saved as JSON: {error}") from None
    if len(text) > MAX_MODEL_FILE_BYTES:
        raise ModelFileError(f"a file of over {MAX_MODEL_FILE_BYTES:,} bytes could not be loaded")
    if isinstance(place, str | os.PathLike):
        with replacing(place) as stream:
            stream.write(text.encode())
        return
    try:
        is_text = isinstance(place, io.TextIOBase) or hasattr(place, "encoding")
        place.write(text if is_text else text.encode())  # type: ignore[arg-type]
    except (OSError, ValueError, AttributeError) as error:
        raise FileError(f"cannot write to {place!r:.60}: {error}. {_GIVE_A_PLACE}") from None


def with_header(kind: str, body: Document) -> Document:
    """A whole model file's document, but for its checksum."""
    return {"format": FORMAT, "version": VERSION, "model": kind, **body}


def write_model(kind: str, body: Document, place: Place) -> None:
    """Write a model file."""
    document = with_header(kind, body)
    write_json(document | {"checksum": _checksum(document)}, place)


def name_of(source: Source) -> str:
    """What to call it in a message."""
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    return str(source) if isinstance(source, Traversable) else "the stream"


def read_content(source: Source) -> str | bytes:
    """All of a model file, a stream, or a resource of a package."""
    if isinstance(source, bytes | bytearray | memoryview):
        raise FileError("load takes a path or a stream, not bytes: pass io.BytesIO(content)")
    if isinstance(source, str) and (len(source) > LONGEST_PATH or "\n" in source):
        raise FileError("load takes a path or a stream, not a file's text: pass io.StringIO(text)")
    if isinstance(source, str | os.PathLike):
        with reading(source) as stream:
            if os.fstat(stream.fileno()).st_size > MAX_MODEL_FILE_BYTES:
                raise ModelFileError(f"it is over the limit of {MAX_MODEL_FILE_BYTES:,} bytes")
            return stream.read()
    if isinstance(source, Traversable):
        with explained("read", str(source), "Check the path."), source.open("rb") as stream:
            return stream.read(MAX_MODEL_FILE_BYTES)
    try:
        return source.read()
    except (OSError, ValueError, AttributeError) as error:
        raise FileError(f"cannot read from {source!r:.60}: {error}. {_GIVE_A_PLACE}") from None


def parse_json(content: str | bytes) -> Document:
    """The JSON object in a file."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"it is cut short or is not JSON ({error}). Give a whole file that nunn saved"
        ) from None
    if not isinstance(document, dict):
        raise ModelFileError("it is JSON, but not a model. Give a file that nunn saved")
    return document


def split_header(document: Document) -> tuple[object, int, Document]:
    """The kind of model in a file, its format version, and the rest of the file."""
    body = dict(document)
    if body.pop("format", None) != FORMAT:
        raise ModelFileError("it is JSON, but not a model. Give a file that nunn saved")
    version = body.pop("version", None)
    if not isinstance(version, int) or version < 1:
        raise ModelFileError(f"its format version, {version!r:.40}, is not valid")
    if version > VERSION:
        raise ModelFileError(
            f"its format version is {version}, newer than this nunn reads ({VERSION}): upgrade nunn"
        )
    if "checksum" in body and body.pop("checksum") != _checksum(document):
        raise ModelFileError(
            "it has changed since it was saved, as its checksum shows: copy it again. If you "
            'edited it on purpose, delete its "checksum"'
        )
    return body.pop("model", None), version, body
