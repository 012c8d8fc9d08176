"""From a grey photograph of a digit to 28×28 pixels, as MNIST's were made."""

from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.desk import Page, without_desk
from nunn.data.filters import blurred, closed, fitted, largest, resized, smallest
from nunn.data.ruling import FAMILY, Line, Ruling, covered, has_family

SIDE, BOX = 28, 20
LEAST_CONTRAST = 0.06  # of ink against paper, where black on white is 1
THINNEST, STROKE, THICKEST = 0.085, 0.115, 0.2  # as shares of the digit's size
RESIDUE = 0.4  # the share of an erased line's darkness that may be left beside it
CROWDED = 0.25  # a median darkness that shows ink to cover most of the picture
CROWDED_GRAIN = 0.02  # assumed then, as there is too little paper to measure
BLOT = 0.33  # no stroke is as thick, as a share of the digit's size
RIM = 3  # pixels beside a line or the paper's edge in which scraps are left
TOUCHING = 0.02  # a gap that counts as none, as a share of the picture's longer side


class _Writing(NamedTuple):
    ink: Array  # from 0 to 1, over the whole picture
    darkness: float  # of the pen against the paper


def _darkness(grey: Array) -> Array:
    """How far each pixel is from the paper under it, for dark ink or light."""
    small = fitted(grey, 64)
    radius = 12

    def with_margin(values: Array) -> Array:
        """The paper, if the lightest of it goes on beyond the edges."""
        padded = np.pad(values, 2 * radius, constant_values=values.max())
        return np.asarray(np.minimum(closed(padded, radius), largest(values, 2 * radius)))

    def implausibility(sign: int) -> float:
        """With the wrong guess, the digit stays in the paper, or the corners are ink."""
        paper = with_margin(sign * small)
        roughness = sum(np.abs(np.diff(paper, axis=axis)).sum() for axis in (0, 1))
        ink = paper - sign * small
        return float(roughness / 64 + ink.mean() + ink[[0, 0, -1, -1], [0, -1, 0, -1]].mean())

    sign = min((1, -1), key=implausibility)
    paper = closed(np.pad(sign * small, 2 * radius, mode="edge"), radius)
    cropped = with_margin(sign * small)
    ink = paper - sign * small
    # In a tight crop, a stroke along an edge would pass for a shadow.
    reaches = (ink > ink.max() / 2).any(axis=1).mean() > 0.6
    if reaches and (cropped - paper).max() > 0.7 * ink.max() > 2.5 * LEAST_CONTRAST:
        paper = cropped
    return np.asarray(resized(paper, *grey.shape) - sign * grey)


def _blobs(mask: Array) -> list[Array]:
    """The [row, column] pairs of each connected patch."""
    left, blobs = set(map(tuple, np.argwhere(mask).tolist())), []
    while left:
        blob = [left.pop()]
        for row, column in blob:
            near = left & {(row + i, column + j) for i in (-1, 0, 1) for j in (-1, 0, 1)}
            left -= near
            blob += near
        blobs.append(np.array(blob))
    return blobs


def _without_scraps(blobs: list[Array], on_paper: Array, lines: list[Line]) -> list[Array]:
    """Drops what erasing the lines left: dots at crossings, and stubs at the paper's edge."""
    rim = largest(np.pad(~on_paper, 1, constant_values=True), RIM)[1:-1, 1:-1]
    widest = max(line.width for line in lines) + RIM
    is_ruled = sum(line.long for line in lines) >= FAMILY
    level = covered([line for line in lines if not line.upright], on_paper.shape, RIM)
    upright = covered([line for line in lines if line.upright], on_paper.shape, RIM)

    def is_scrap(blob: Array) -> bool:
        pixels = tuple(blob.T)
        height, width = np.ptp(blob, axis=0)
        at_crossing = (level[pixels] & upright[pixels]).mean() > 0.9
        if at_crossing and max(height, width) < widest + RIM:
            return True
        # Beside one or two lines, an upright stub may be the arm of a cropped 4.
        on_line = (level[pixels] | upright[pixels]).mean() > 0.7
        if not rim[pixels].any() or not (is_ruled or on_line or height < width / 2):
            return False
        variance = np.linalg.eigvalsh(np.cov(blob.T, bias=True))[0]
        return bool(12 * variance < widest**2)  # as for a straight bar of that width

    return [blob for blob in blobs if not is_scrap(blob)]


def _without_specks(ink: Array, blobs: list[Array]) -> Array:
    """The largest patch of ink, with any sizeable strokes near it."""
    low = blobs[0].min(axis=0)
    high = blobs[0].max(axis=0)
    kept = np.zeros(ink.shape, bool)
    for blob in blobs:
        gap = np.maximum(low - blob.max(axis=0), blob.min(axis=0) - high).max()
        if len(blob) >= 0.05 * len(blobs[0]) and gap <= 0.6 * (high - low).max():
            kept[tuple(blob.T)] = True
    box = _bounds(kept)
    clean = np.zeros_like(ink)
    clean[box] = (ink * largest(kept, 1))[box]
    return clean


def _bounds(values: Array) -> tuple[slice, slice]:
    """The smallest box around all that is not zero."""
    rows = np.flatnonzero(values.any(axis=1))
    columns = np.flatnonzero(values.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _extent(ink: Array) -> int:
    """The longer side of the box around it."""
    return int(max(ink[_bounds(ink)].shape))


def _pen_width(ink: Array) -> float:
    """In pixels, from the strokes' area and outline."""
    solid = np.pad(ink > 0.4, 1).astype(int)
    outline = sum(np.abs(np.diff(solid, axis=axis)).sum() for axis in (0, 1)) * np.pi / 4
    return float(2 * solid.sum() / max(outline, 1))


def _with_usual_strokes(ink: Array) -> Array:
    """A pen's line would vanish at 20 pixels, and a brush's would fill the loops."""
    large = fitted(ink, 100)
    width = _pen_width(large) / 100
    if width < THINNEST:
        radius = round(100 * (STROKE - width) / 2)
        return largest(np.pad(large, radius), radius)
    if THICKEST < width < 0.35 and (radius := round(100 * (width - THICKEST) / 2)):
        return smallest(np.pad(large, 1), radius)[radius:-radius, radius:-radius]
    return ink


def _is_residue(writing: _Writing, lines: list[Line]) -> bool:
    """Whether the ink is too slight to be more than a trace of the erased lines."""
    ink = writing.ink
    if _pen_width(ink) * writing.darkness < 0.5 * np.median([line.weight for line in lines]):
        return True
    if ink[~covered(lines, ink.shape, RIM)].any():
        return False
    under = [line for line in lines if ink[line.pixels(ink.shape, RIM)].any()]
    return writing.darkness < 0.7 * max(line.darkness for line in under)


def _writing(ruling: Ruling, lines: list[Line]) -> _Writing | None:
    """The digit that is left when `lines` are erased, if there is one."""
    grey, on_paper, _ = ruling.erased(lines)
    residue = RESIDUE * float(np.median([line.darkness for line in lines])) if lines else 0
    darkness = _darkness(grey)
    darkness -= np.quantile(darkness[on_paper], 0.3)
    darkness *= on_paper
    # Smooth only as far as the paper's grain demands, so that a clean hairline survives.
    for radius in range(1 + min(3, max(grey.shape) // 50)):
        smooth = blurred(darkness, radius)
        low, level = np.quantile(smooth[on_paper], [0.1, 0.3]).tolist()
        grain = 1.3 * (level - low)  # its standard deviation, from below
        if np.median(smooth[on_paper]) - low > CROWDED:
            level = float(np.quantile(smooth, 0.05))
            grain = CROWDED_GRAIN
        peak = np.sort(smooth, axis=None)[-min(smooth.size, 2 + max(grey.shape) // 12)] - level
        if peak > 25 * grain:
            break
    if peak < max(LEAST_CONTRAST, 6.5 * grain, residue):
        return None
    floor = min(max(0.12 * peak, 3.5 * grain, residue / 2), 0.5 * peak)
    ink = np.clip((smooth - level - floor) / (0.9 * peak - floor), 0, 1)
    blobs = _blobs(ink > 0.15)
    blobs.sort(key=lambda blob: (-ink[tuple(blob.T)].sum(), *blob.min(axis=0)))
    dust = max(5, max(grey.shape) / 50)
    if lines:
        blobs = _without_scraps(blobs, on_paper, lines)
        dust = max(dust, 2.5 * max(line.reach for line in lines) + 2 * radius + RIM)
    if not blobs:
        return None
    ink = _without_specks(ink, blobs)
    writing = _Writing(ink, float(peak))
    if _extent(ink) < dust or (lines and _is_residue(writing, lines)):
        return None
    return writing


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


def _strokes_among(ruling: Ruling, rest: _Writing | None) -> list[Line]:
    """The lines that belong to the digit, judged by the `rest` that erasing them all leaves.

    In a tight crop, the bar of a 7 runs from edge to edge just as a printed line does.
    """
    lone = [line for line in ruling.lines if not has_family(line, ruling.lines)]
    if rest is None:
        return [line for line in lone if _is_a_one(line, ruling)]
    pen_weight = _pen_width(rest.ink) * rest.darkness
    like_pen = [line for line in lone if line.reach * line.darkness > 0.55 * pen_weight]
    marks = rest.ink > 0
    is_cropped = _sides_touched(marks) > 0 and _extent(marks) > 0.25 * max(marks.shape)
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


def _unruled(ruling: Ruling) -> _Writing | None:
    """The digit on a page, without the printed lines."""
    rest = _writing(ruling, ruling.lines)
    if not ruling.lines:
        return rest
    strokes = _strokes_among(ruling, rest)
    if not strokes:
        return rest
    printed = [line for line in ruling.lines if not any(line is each for each in strokes)]
    return _writing(ruling, printed)


def _is_cut(writing: _Writing, on_paper: Array) -> bool:
    """Whether what passed for the desk was part of a digit in a tight crop."""
    extent = _extent(writing.ink)
    # A large blot is the gap between strokes that were taken for paper.
    if extent > 0.3 * max(on_paper.shape) and _pen_width(writing.ink) > BLOT * extent:
        return True
    if extent < 0.35 * _extent(on_paper):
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


def _digit(grey: Array) -> _Writing | None:
    """The digit in a picture, without the desk and the printed lines."""
    if (page := without_desk(grey)) is not None:
        ruling = Ruling(page)
        if any(has_family(line, ruling.lines) for line in ruling.lines):
            return _unruled(ruling)
        if not page.is_busy or sum(line.long for line in ruling.lines) > 1:
            writing = _unruled(ruling)
            if writing is None or not _is_cut(writing, page.on_paper):
                return writing
    return _unruled(Ruling(Page(grey, np.ones(grey.shape, bool))))


def digit_pixels(grey: Array) -> Array | None:
    """Bytes of white ink on black, from values of 0 to 1. None for a blank page."""
    writing = _digit(grey)
    if writing is None:
        return None
    ink = writing.ink[_bounds(writing.ink)]
    box = fitted(_with_usual_strokes(ink), BOX)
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
