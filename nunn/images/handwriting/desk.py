"""Finds the desk that shows beyond the straight edges of a sheet, and papers over it."""

from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.images.handwriting.filters import blurred, deviation, fitted, largest, resized, smallest

SEARCH_SIDE = 100  # pixels of the small copy in which edges are sought
SMALLEST_PICTURE = 24  # pixels
MIN_STEP = 0.07  # from the paper to the desk, where black to white is 1
SLOPES = np.tan(np.radians(np.linspace(-45, 45, 61)))
DEEPEST = 0.65  # the share of the picture that the desk may take from one side
MAX_EDGES = 6  # four sides, and two spare for a bent sheet
MIN_AREA = 3  # pixels of the small copy
SOLID = 0.93  # the share of a desk that is unlike paper
NARROWEST_PAPER = 0.3  # as a share of the picture's longer side
NARROWEST_PICTURE = 0.43  # width to height, below which it is a 1 in a tight crop
WHOLE_SIDE = 0.9  # the share of a side that the desk takes, unless it only fills a corner
MARK = 0.12  # the least contrast of writing or a line
BUSY = 0.2  # the share of the paper under marks that casts doubt on its edges
BUSY_IF_CLEAN = 0.35  # the same, where no marks run into the edges
DEEPEST_SHADOW = 0.5  # from the paper's tone


class Page(NamedTuple):
    """A picture with blank paper in place of any desk."""

    grey: Array
    on_paper: Array  # false where the desk was
    is_busy: bool = False  # marks cover much of what is left between the edges


class _Edge(NamedTuple):
    gain: float  # pixels beyond it that are unlike paper, less those that are like it
    turns: int  # quarter turns that bring its side of the picture to the top
    depths: Array  # from that side, in each column


def _paper_tone(small: Array) -> Array:
    """A plane through the tone that prevails in the middle."""
    rows, columns = np.indices(small.shape)
    down = rows / small.shape[0] - 0.5
    across = columns / small.shape[1] - 0.5
    terms = np.stack([np.ones(small.shape), down, across], axis=-1)
    middle = np.maximum(np.abs(down), np.abs(across)) < 0.3
    # A sheet that lies off centre leaves most of the middle to the desk, which is darker.
    lighter = small > np.median(small[middle]) + 2 * MIN_STEP
    around = blurred(lighter.astype(float), 8) > 0.6
    sheet = middle & lighter & around
    writing = around & (small < np.median(small[middle]) + 2 * MIN_STEP)
    if sheet.sum() > 0.2 * middle.sum() and writing.sum() > 0.01 * middle.sum():
        middle = sheet
    tone = np.full(small.shape, np.median(small[middle]))
    for _ in range(6):
        error = np.abs(small - tone)
        near = error <= max(MIN_STEP / 2, 2 * np.quantile(error[middle], 0.35))
        tone = terms @ np.linalg.lstsq(terms[near], small[near], rcond=None)[0]
    return tone


def _best_edge(votes: Array, turns: int) -> _Edge:
    """The straight cut that takes the most votes off one side."""
    votes = np.rot90(votes, turns)
    height, width = votes.shape
    gains = np.pad(votes.cumsum(axis=0), [(1, 0), (0, 0)])  # by depth and column
    columns = np.arange(width, dtype=np.int32)
    # A cut that takes only a corner passes above the middle of the side.
    middles = np.arange(-width // 3, DEEPEST * height, dtype=np.int32)
    rises = np.rint(np.outer(SLOPES, columns - width / 2)).astype(np.int32)
    depths = np.clip(middles[:, None, None] + rises[:, ::2], 0, height)
    totals = 2 * gains.take(depths * width + columns[::2]).sum(axis=-1)
    middle, slope = np.unravel_index(totals.argmax(), totals.shape)
    return _Edge(float(totals.max()), turns, np.clip(middles[middle] + rises[slope], 0, height))


def _beyond(edge: _Edge, shape: tuple[int, ...], inset: int = 0) -> Array:
    """The pixels that an edge cuts off, if it is moved inwards by `inset`."""
    rows = np.arange(shape[edge.turns % 2])[:, None]
    return np.rot90((rows < edge.depths + inset) & (edge.depths > 0), -edge.turns)


def _is_sharp(edge: _Edge, unlike: Array, desk: Array) -> bool:
    """Uneven light fades into the paper, where a desk ends at once."""
    beyond = _beyond(edge, unlike.shape) & ~desk
    outside = beyond & ~_beyond(edge, unlike.shape, -3)
    inside = _beyond(edge, unlike.shape, 4) & ~beyond & ~desk
    if not outside.any() or not inside.any():
        return False
    step = np.median(unlike[outside]) - np.quantile(unlike[inside], 0.3)
    is_straight = (unlike[inside] < np.median(unlike[outside]) / 2).mean() > 0.25
    return bool(step > MIN_STEP and is_straight)


def _is_shadow(beyond: Array, small: Array, tone: Array) -> bool:
    """Writing shows through a shadow, and must not be papered over."""
    if not beyond.any():
        return False
    errors = (small - tone)[beyond]
    usual = np.median(errors)
    marks = np.abs(errors - usual) > max(2 * MIN_STEP, 6 * deviation(errors))
    return bool(abs(usual) < DEEPEST_SHADOW and marks.sum() > MIN_AREA)


def _desk(small: Array, tone: Array) -> Array:
    """Which pixels lie beyond the paper."""
    unlike = np.abs(small - tone)
    rim = np.concatenate([unlike[0], unlike[-1], unlike[:, 0], unlike[:, -1]])
    desk = np.zeros(small.shape, bool)
    if (rim > MIN_STEP).sum() < MIN_AREA:
        return desk
    least = max(MIN_STEP, 0.4 * np.quantile(rim[rim > MIN_STEP], 0.75))
    # Paper counts double, so that a cut does not swallow a gap to reach a ruled line.
    votes = np.where(unlike > least, 1, -2).astype(np.int16)
    edges = [_best_edge(votes, turns) for turns in range(4)]
    for _ in range(MAX_EDGES):
        edge = max(edges, key=lambda edge: edge.gain)
        if edge.gain < MIN_AREA:
            break
        beyond = _beyond(edge, small.shape)
        # Paper shows around the ends of a stroke that lies along the picture's side.
        gaps = unlike[_beyond(edge, small.shape, -1)] <= least
        is_solid = gaps.sum() < (1 - SOLID) * beyond.sum()
        is_desk = is_solid and _is_sharp(edge, unlike, desk)
        if is_desk and not _is_shadow(smallest(beyond & ~desk, 2), small, tone):
            desk |= beyond
        votes[_beyond(edge, small.shape, 1)] = 0
        edges = [_best_edge(votes, old.turns) for old in edges if old.gain >= MIN_AREA]
    return desk


def _longest_side(desk: Array) -> float:
    """The greatest share of one side of the picture that the desk takes."""
    return float(max(np.rot90(desk, turns)[0].mean() for turns in range(4)))


def _is_busy(desk: Array, error: Array) -> bool:
    """Whether there are too many marks between the edges for one digit on plain paper."""
    marks = np.abs(error) > MARK
    border = largest(desk, 3) & ~desk
    is_clean = marks[border].mean() < 0.15 and _longest_side(desk) >= WHOLE_SIDE
    return bool(marks[~desk].mean() > (BUSY_IF_CLEAN if is_clean else BUSY))


def _papered_over(grey: Array, desk: Array, tone: Array, error: Array) -> Page:
    # The plane misses curved light, so the nearest paper corrects it and no seam shows.
    blank = ~desk & (np.abs(error) <= 2 * np.median(np.abs(error[~desk])))
    weight = blurred(blank.astype(float), 8)
    tone = tone + blurred(error * blank, 8) / np.maximum(weight, 1e-3)
    on_paper = resized(desk, *grey.shape) < 0.5
    papered = np.where(on_paper, grey, resized(tone, *grey.shape))
    return Page(papered, on_paper, _is_busy(desk, error))


def without_desk(grey: Array) -> Page | None:
    """None if the paper fills the picture."""
    height, width = grey.shape
    if min(height, width) < SMALLEST_PICTURE or width < NARROWEST_PICTURE * height:
        return None
    small = fitted(grey, min(SEARCH_SIDE, max(grey.shape)))
    tone = _paper_tone(small)
    desk = _desk(small, tone)
    if not desk.any():
        return None
    error = small - tone
    # Light corners around a dark middle are the paper around a thick digit in a tight crop.
    is_light_corner = np.median(error[desk]) > 0 and _longest_side(desk) < WHOLE_SIDE
    if is_light_corner and np.mean(np.abs(error) > MIN_STEP) > 0.25:
        return None
    desk = largest(desk, 2)  # the edge is blurred, and may cast a shadow
    # A narrow strip between two edges is a stroke.
    breadth = min((~desk).sum(axis=axis).max() for axis in (0, 1))
    if breadth < NARROWEST_PAPER * max(small.shape):
        return None
    return _papered_over(grey, desk, tone, error)
