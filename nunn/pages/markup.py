"""The pieces that the pages are made of. Whatever takes a user's text escapes it."""

import base64
import struct
import zlib
from html import escape
from importlib.resources import files

import numpy as np

from nunn.backend import Array

# Nothing is fetched but from the page's own server.
_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'; "
    "connect-src 'self'"
)


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def page(title: str, subtitle: str, body: str, script: str | None = None) -> str:
    """A whole page. `body` is HTML, and `script` names a file in assets."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" '
        'href="data:,">'
        f"<title>nunn: {escape(title)}</title><style>{_asset('style.css')}</style>"
        f'<header><b>nunn</b><h1>{escape(title)}</h1><p id="status">{escape(subtitle)}</p></header>'
        f"<main>{body}</main>{f'<script>{_asset(script)}</script>' if script else ''}</html>"
    )


def card(title: str, body: str, *, wide: bool = False) -> str:
    """A titled box around some HTML."""
    return f'<section class="{"wide" if wide else ""}"><h2>{escape(title)}</h2>{body}</section>'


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


def tiles(pictures: list[tuple[Array, str]]) -> str:
    """Small pictures, each with a caption."""
    figures = (
        (
            f'<figure><img alt="" src="{picture(pixels)}"><figcaption>'
            f"{escape(text)}</figcaption></figure>"
        )
        for pixels, text in pictures
    )
    return f'<div class="tiles">{"".join(figures)}</div>'
