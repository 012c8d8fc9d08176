"""Tells the ink of a digit from paper, grain, specks and the traces of erased lines."""

from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.images.handwriting.filters import (
    blurred,
    bounds,
    closed,
    extent,
    fitted,
    largest,
    resized,
)
from nunn.images.handwriting.lines import Line, covered
from nunn.images.handwriting.ruling import FAMILY, Ruling

MIN_CONTRAST = 0.06  # of ink against paper, where black on white is 1
RESIDUE = 0.4  # the share of an erased line's darkness that may be left beside it
CROWDED = 0.25  # a median darkness that shows ink to cover most of the picture
CROWDED_GRAIN = 0.02  # assumed then, as there is too little paper to measure
RIM = 3  # pixels beside a line or the paper's edge in which scraps are left


class Writing(NamedTuple):
    """A digit, with all else taken away."""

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
    if reaches and (cropped - paper).max() > 0.7 * ink.max() > 2.5 * MIN_CONTRAST:
        paper = cropped
    return np.asarray(resized(paper, *grey.shape) - sign * grey)


def _blobs(mask: Array) -> list[Array]:
    """The [row, column] pairs of each connected patch."""
    left = set(map(tuple, np.argwhere(mask).tolist()))
    blobs = []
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
    box = bounds(kept)
    clean = np.zeros_like(ink)
    clean[box] = (ink * largest(kept, 1))[box]
    return clean


def pen_width(ink: Array) -> float:
    """In pixels, from the strokes' area and outline."""
    solid = np.pad(ink > 0.4, 1).astype(int)
    outline = sum(np.abs(np.diff(solid, axis=axis)).sum() for axis in (0, 1)) * np.pi / 4
    return float(2 * solid.sum() / max(outline, 1))


def _is_residue(writing: Writing, lines: list[Line]) -> bool:
    """Whether the ink is too slight to be more than a trace of the erased lines."""
    ink = writing.ink
    if pen_width(ink) * writing.darkness < 0.5 * np.median([line.weight for line in lines]):
        return True
    if ink[~covered(lines, ink.shape, RIM)].any():
        return False
    under = [line for line in lines if ink[line.pixels(ink.shape, RIM)].any()]
    return writing.darkness < 0.7 * max(line.darkness for line in under)


def find_writing(ruling: Ruling, lines: list[Line]) -> Writing | None:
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
    if peak < max(MIN_CONTRAST, 6.5 * grain, residue):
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
    writing = Writing(ink, float(peak))
    if extent(ink) < dust or (lines and _is_residue(writing, lines)):
        return None
    return writing
