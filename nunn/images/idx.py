"""IDX files, the format of MNIST: a type, some dimensions, and big-endian numbers."""

import gzip
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from nunn.backend import Array
from nunn.errors import DataError
from nunn.files import reading
from nunn.limits import MAX_IDX_BYTES, MAX_IDX_DIMENSIONS

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP = b"\x1f\x8b"
_PIECE = 1 << 22


def read_idx(path: Path) -> Array:
    """The array in a raw or gzipped IDX file."""
    with reading(path) as stream:
        zipped = stream.read(2) == _GZIP
        stream.seek(0)
        try:
            return _parse(gzip.GzipFile(fileobj=stream) if zipped else stream)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            cause = f"its gzip data is cut short or damaged ({error})"
        except DataError as error:
            cause = str(error)
    raise DataError(f"cannot read {path}: {cause}. Download or copy it again")


def _parse(stream: Any) -> Array:
    magic = stream.read(4)
    if not magic:
        raise DataError("it is empty")
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES:
        is_page = (magic + stream.read(64)).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        raise DataError(
            "it is an HTML page, not an IDX file" if is_page else "it is not an IDX file"
        )
    if not 1 <= magic[3] <= MAX_IDX_DIMENSIONS:
        raise DataError(f"it has {magic[3]} dimensions, and the limit is 1 to {MAX_IDX_DIMENSIONS}")
    header = stream.read(4 * magic[3])
    if len(header) < 4 * magic[3]:
        raise DataError("it is cut short inside its header")
    shape = np.frombuffer(header, ">u4").tolist()
    dtype = np.dtype(_TYPES[magic[2]])
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        raise DataError(f"it is empty: its header gives the shape {shape}")
    if size > MAX_IDX_BYTES:
        raise DataError(f"its header claims {size:,} bytes, over the limit of {MAX_IDX_BYTES:,}")
    # Piece by piece, so that memory follows what the file holds and not what it claims.
    data = bytearray()
    while len(data) <= size and (piece := stream.read(_PIECE)):
        data += piece
    if len(data) < size:
        raise DataError(f"it is cut short, with {len(data):,} of the {size:,} bytes in its header")
    if len(data) > size:
        raise DataError(f"it holds more than the {size:,} bytes in its header")
    return np.frombuffer(data, dtype).reshape(shape)
