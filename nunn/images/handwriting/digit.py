"""From a grey photograph of a digit to 28×28 pixels, as MNIST's were made."""

import numpy as np

from nunn.backend import Array
from nunn.images.handwriting.desk import Page, without_desk
from nunn.images.handwriting.filters import bounds, fitted, largest, smallest
from nunn.images.handwriting.ink import Writing, find_writing, pen_width
from nunn.images.handwriting.ruling import Ruling, has_family
from nunn.images.handwriting.tight_crop import is_cut, strokes_among

SIDE, BOX = 28, 20
THINNEST, STROKE, THICKEST = 0.085, 0.115, 0.2  # as shares of the digit's size


def _unruled(ruling: Ruling) -> Writing | None:
    """The digit on a page, without the printed lines."""
    rest = find_writing(ruling, ruling.lines)
    if not ruling.lines:
        return rest
    strokes = strokes_among(ruling, rest)
    if not strokes:
        return rest
    printed = [line for line in ruling.lines if not any(line is each for each in strokes)]
    return find_writing(ruling, printed)


def _digit(grey: Array) -> Writing | None:
    """The digit in a picture, without the desk and the printed lines."""
    if (page := without_desk(grey)) is not None:
        ruling = Ruling(page)
        if any(has_family(line, ruling.lines) for line in ruling.lines):
            return _unruled(ruling)
        if not page.is_busy or sum(line.long for line in ruling.lines) > 1:
            writing = _unruled(ruling)
            if writing is None or not is_cut(writing, page.on_paper):
                return writing
    return _unruled(Ruling(Page(grey, np.ones(grey.shape, bool))))


def _with_usual_strokes(ink: Array) -> Array:
    """A pen's line would vanish at 20 pixels, and a brush's would fill the loops."""
    large = fitted(ink, 100)
    width = pen_width(large) / 100
    if width < THINNEST:
        radius = round(100 * (STROKE - width) / 2)
        return largest(np.pad(large, radius), radius)
    if THICKEST < width < 0.35 and (radius := round(100 * (width - THICKEST) / 2)):
        return smallest(np.pad(large, 1), radius)[radius:-radius, radius:-radius]
    return ink


def digit_pixels(grey: Array) -> Array | None:
    """Bytes of white ink on black, from values of 0 to 1. None for a blank page."""
    writing = _digit(grey)
    return None if writing is None else centred_pixels(writing.ink)


def centred_pixels(ink: Array) -> Array | None:
    """28×28 bytes, from ink of 0 to 1 with nothing else around it. None if there is no ink."""
    if not ink.any():
        return None
    box = fitted(_with_usual_strokes(ink[bounds(ink)]), BOX)
    if not box.any():
        return None
    centre = [
        np.average(np.arange(length), weights=box.sum(axis=1 - axis))
        for axis, length in enumerate(box.shape)
    ]
    top, left = (
        int(np.clip(round(SIDE / 2 - c), 0, SIDE - length))
        for c, length in zip(centre, box.shape, strict=True)
    )
    pixels = np.zeros((SIDE, SIDE), np.uint8)
    pixels[top : top + box.shape[0], left : left + box.shape[1]] = np.round(255 * box / box.max())
    return pixels
