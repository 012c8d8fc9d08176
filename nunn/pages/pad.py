"""A drawing pad that reads digits."""

import io
from typing import Any

import numpy as np

from nunn.images.handwriting import DigitReader
from nunn.images.handwriting.digit import SIDE
from nunn.markup import render
from nunn.pages.pictures import picture
from nunn.pages.server import PageServer


def serve_pad(model: Any, name: str, port: int = 0) -> PageServer:
    """Start serving the pad for a model of 28×28 images."""
    reader = DigitReader(model)

    def read(image: bytes) -> dict[str, Any]:
        reading = reader.read_drawing(io.BytesIO(image))
        seen = picture(np.zeros((SIDE, SIDE), np.uint8) if reading.seen is None else reading.seen)
        answer = (
            "" if reading.seen is None else f"{reading.prediction}{'' if reading.sure else '?'}"
        )
        return {"answer": answer, "outputs": reading.outputs, "seen": seen}

    html = render("pad.html", name=name, labels=reader.labels)
    return PageServer({("GET", "/"): lambda _: html, ("POST", "/read"): read}, port)
