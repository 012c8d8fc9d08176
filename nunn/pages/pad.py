"""A drawing pad that reads digits."""

import io
from html import escape
from typing import Any

import numpy as np

from nunn.images.handwriting import SIDE, DigitReader
from nunn.pages.markup import card, page, picture
from nunn.pages.server import PageServer


def serve_pad(model: Any, name: str, port: int = 0) -> PageServer:
    """Start serving the pad for a model of 28×28 images."""
    reader = DigitReader(model)

    def read(image: bytes) -> dict[str, Any]:
        reading = reader.read(io.BytesIO(image))
        seen = picture(np.zeros((SIDE, SIDE), np.uint8) if reading.seen is None else reading.seen)
        answer = (
            "" if reading.seen is None else f"{reading.prediction}{'' if reading.sure else '?'}"
        )
        return {"answer": answer, "outputs": reading.outputs, "seen": seen}

    bars = "".join(
        f'<div class="bar"><b>{escape(str(label))}</b><div><i></i></div><output></output></div>'
        for label in reader.labels
    )
    body = (
        card(
            "Draw a digit",
            '<canvas id="pad" width="280" height="280"></canvas><button id="clear">Clear</button>',
        )
        + card("What the network sees", '<img id="seen" alt="The 28 by 28 input">')
        + card("Outputs", f'<p id="answer" aria-live="polite"></p>{bars}')
    )
    html = page("Drawing pad", name, body, "pad.js")
    return PageServer({("GET", "/"): lambda _: html, ("POST", "/read"): read}, port)
