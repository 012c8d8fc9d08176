"""Recognises the strokes that pass for a printed line or a desk in a tight crop."""

import numpy as np

from nunn.backend import Array
from nunn.images.handwriting.filters import extent, largest
from nunn.images.handwriting.ink import RIM, Writing, pen_width
from nunn.images.handwriting.lines import Line, covered
from nunn.images.handwriting.ruling import Ruling, has_family

BLOT = 0.33  # no stroke is as thick, as a share of the digit's size
TOUCHING = 0.02  # a gap that counts as none, as a share of the picture's longer side


def _gap(picture: Array) -> int:
    """The distance, in pixels, within which two things touch."""
    return 1 + round(TOUCHING * int(max(picture.shape)))


def _sides_touched(marks: Array) -> int:
    """How many of the picture's four sides the marks come to."""
    gap = _gap(marks)
    rims = (marks[:gap], marks[-gap:], marks[:, :gap], marks[:, -gap:])
    return sum(bool(rim.any()) for rim in rims)


def _is_a_one(line: Line, ruling: Ruling) -> bool:
    """Whether a line on an otherwise blank page is a 1 that was cropped to its height."""
    height, width = ruling.page.grey.shape
    others = [other for other in ruling.lines if other is not line]
    if not (line.upright and line.long):
        return False
    if not others:
        return True
    # A margin is off centre, and thin for the picture.
    is_central = abs(line.path.mean() / width - 0.5) < 0.2
    is_cropped = width < 0.5 * height or line.width > 0.05 * height
    is_heaviest = all(line.weight > 1.2 * other.weight for other in others)
    return bool(is_central and is_cropped and is_heaviest)


def strokes_among(ruling: Ruling, rest: Writing | None) -> list[Line]:
    """The lines that belong to the digit, judged by the `rest` that erasing them all leaves.

    In a tight crop, the bar of a 7 runs from edge to edge just as a printed line does.
    """
    lone = [line for line in ruling.lines if not has_family(line, ruling.lines)]
    if rest is None:
        return [line for line in lone if _is_a_one(line, ruling)]
    pen_weight = pen_width(rest.ink) * rest.darkness
    like_pen = [line for line in lone if line.reach * line.darkness > 0.55 * pen_weight]
    marks = rest.ink > 0
    is_cropped = _sides_touched(marks) > 0 and extent(marks) > 0.25 * max(marks.shape)
    near = largest(marks, _gap(marks))
    if is_cropped and _sides_touched(marks | covered(like_pen, marks.shape)) == 4:
        return like_pen
    share_of_width = rest.ink.any(axis=0).mean()
    has_level_lines = any(not line.upright for line in ruling.lines)

    def is_stroke(line: Line) -> bool:
        if not near[line.pixels(near.shape)].any():
            return False
        if is_cropped:
            return True
        # It may be cropped in one direction only, if the line is as heavy as the pen.
        if line.upright:
            return not has_level_lines and line.weight > 0.8 * pen_weight
        return bool(line.weight > 0.9 * pen_weight and share_of_width > 0.55)

    return [line for line in like_pen if is_stroke(line)]


def is_cut(writing: Writing, on_paper: Array) -> bool:
    """Whether what passed for the desk was part of a digit in a tight crop."""
    size = extent(writing.ink)
    # A large blot is the gap between strokes that were taken for paper.
    if size > 0.3 * max(on_paper.shape) and pen_width(writing.ink) > BLOT * size:
        return True
    if size < 0.35 * extent(on_paper):
        return False
    # No stroke goes round the picture, or fills a side and much of the rest.
    rims = [np.rot90(on_paper, turns)[0] for turns in range(4)]
    sides = sum(not rim.any() for rim in rims)
    if sides > 2 or (sides > 0 and on_paper.mean() < 0.6):
        return False
    solid = writing.ink > 0.5
    if sides == 0 and _sides_touched(solid):
        return True
    return bool((largest(solid, RIM) & ~on_paper).any())
