"""Small pictures inside a page."""

import base64
import struct
import zlib

import numpy as np

from nunn.backend import Array


def picture(pixels: Array) -> str:
    """A data URL of grey [height, width] or RGB [height, width, 3] bytes.

    The PNG is written here so that pages work with the base install.
    """

    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">II5B", pixels.shape[1], len(pixels), 8, 2 * (pixels.ndim == 3), 0, 0, 0)
    rows = np.pad(pixels.reshape(len(pixels), -1), [(0, 0), (1, 0)])  # each starts with "no filter"
    chunks = (
        chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows.tobytes(), 1))
        + chunk(b"IEND", b"")
    )
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunks).decode()
