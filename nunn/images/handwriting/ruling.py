"""Chooses the lines that may be printed, and erases them from under the writing.

Upright lines are found as level ones are, in the transposed picture.
"""

import numpy as np

from nunn.backend import Array
from nunn.images.handwriting.desk import Page
from nunn.images.handwriting.fan import ECHO, WIDEST, find_fan
from nunn.images.handwriting.filters import blurred, closed, deviation, opened, runs, softened
from nunn.images.handwriting.lines import Line, lines_along, measured

SMALLEST_PICTURE = 12  # pixels
MAX_SKEW = 0.2  # how far in slope the two directions may be from a right angle
THIN = 0.025  # no pen in a tight crop is as thin, as a share of the picture's shorter side
MARGIN = 2  # pixels on each flank of a line that are erased with it
FAMILY = 3  # so many like lines are print: no digit has as many from edge to edge
LIKENESS = 1.6  # the greatest ratio between the weights of like lines


def _like(line: Line, lines: list[Line]) -> list[Line]:
    """The long lines of about its weight, which may include itself."""
    long = [other for other in lines if other.long]
    return [other for other in long if 1 / LIKENESS < other.weight / line.weight < LIKENESS]


def is_thin(line: Line, shape: tuple[int, ...]) -> bool:
    """Whether it is thinner than the pen of a digit that fills the picture."""
    return line.width < THIN * min(shape)


def has_family(line: Line, lines: list[Line]) -> bool:
    """Whether enough lines are like this one to show that it is printed."""
    like = _like(line, lines)
    parallel = [other for other in like if other.upright == line.upright]
    return (
        sum(other.whole for other in parallel) >= FAMILY
        or (line.whole and sum(other.whole for other in like) >= FAMILY)
        or len(parallel) > FAMILY + 1
    )


def _may_be_printed(line: Line, lines: list[Line], shape: tuple[int, ...]) -> bool:
    """A line without a family must be even, straight and in keeping with any others."""
    if has_family(line, lines):
        return True
    # Lines stop short of the picture's edges where a sheet lies on something as white.
    twins = [other for other in _like(line, lines) if other is not line]
    if is_thin(line, shape) and any(twin.upright == line.upright for twin in twins):
        return True
    if line.reach > 1.4 * line.width + 3:  # it wobbles, as a hand does
        return False
    if line.width > WIDEST * shape[line.upright]:
        return False
    others = [other for other in lines if other is not line and other.whole and other.long]
    if not line.long:
        if line.width > WIDEST * min(shape) / 2:
            return False
        if any(0.5 < other.weight / line.weight < 2.5 for other in others):
            return True
        return line.whole and is_thin(line, shape) and not line.upright
    # A lone upright that is askew to the level lines is a stroke, such as the stem of a 7.
    if line.upright and others and not any(other.upright for other in others):
        slope = np.median([other.slope for other in others])
        return line.whole and bool(abs(line.slope + slope) < MAX_SKEW)
    return line.whole


def _unswollen(line: Line, lines: list[Line], shape: tuple[int, ...]) -> Line:
    """A stroke along a printed line swells its measures, so it takes those of its neighbours."""
    is_margin = _may_be_printed(line, lines, shape) and not has_family(line, lines)
    if is_margin or not line.long:
        return line
    parallel = [other for other in lines if other is not line and other.upright == line.upright]
    clear = [other for other in parallel if other.whole and other.long and has_family(other, lines)]
    if len(clear) < 2:
        return line
    widest = max(clear, key=lambda other: other.reach)
    if line.reach <= widest.reach + 1:
        return line
    return widest._replace(path=line.path)


def _sign(grey: Array, radius: int) -> int:
    """1 for dark marks and −1 for light: marks are narrower than the gaps between them."""
    lean = 0.0
    for values in (grey[:, ::2], grey.T[:, ::2]):
        padded = np.pad(softened(values), [(radius, radius), (0, 0)], mode="reflect")
        lightest = runs(padded, 2 * radius + 1, np.maximum)
        darkest = runs(padded, 2 * radius + 1, np.minimum)
        lean += np.mean(2 * values - lightest - darkest)
    return 1 if lean >= 0 else -1


def _grain(grey: Array, on_paper: Array) -> float:
    """The deviation of the paper's noise, from differences that lines hardly affect."""
    twists = np.diff(np.diff(grey[::2, ::2], axis=0), axis=1)
    return deviation(twists[on_paper[::2, ::2][1:, 1:]]) / 2


def _darkest(line: Line) -> float:
    """A hairline is darker where it falls on one row of pixels than where it straddles two."""
    return 1.25 * line.darkness * (1 + 0.6 / line.width**2)


class Ruling:
    """The straight marks that cross a page, of which the caller chooses some to erase."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.lines: list[Line] = []
        if min(page.grey.shape) < SMALLEST_PICTURE:
            return
        grey = page.grey.astype(np.float32)
        radius = 2 + int(WIDEST * max(grey.shape) / 2)
        self._sign = _sign(grey, radius)
        grey *= self._sign
        paper = closed(np.pad(blurred(grey, 1), 2 * radius, mode="reflect"), radius)
        self._darkness = paper - grey
        self._darkness -= np.quantile(self._darkness[page.on_paper][::3], 0.3)
        self._grain = _grain(grey, page.on_paper)
        found = self._found(upright=False) + self._found(upright=True)
        least = ECHO * max((line.darkness for line in found), default=0)
        found = [line for line in found if line.darkness > least]
        found = [_unswollen(line, found, grey.shape) for line in found]
        self.lines = [line for line in found if _may_be_printed(line, found, grey.shape)]

    def _found(self, upright: bool) -> list[Line]:
        darkness = np.ascontiguousarray(self._darkness.T) if upright else self._darkness
        on_paper = self.page.on_paper.T if upright else self.page.on_paper
        fan = find_fan(darkness * on_paper, self._grain)
        if fan is None:
            return []
        lines = lines_along(darkness, on_paper, fan, upright)
        return [measured(line, darkness, self._grain) for line in lines]

    def _without_thin_marks(self, darkness: Array, lines: list[Line], upright: bool) -> Array:
        """Along each line, only the marks that are thicker than it."""
        lengths = np.zeros(darkness.shape, np.uint8)
        for line in sorted(lines, key=lambda line: line.reach):
            if line.upright == upright:
                lengths[line.pixels(darkness.shape, MARGIN)] = line.reach + 1
        thick = darkness
        for length in {line.reach + 1 for line in lines if line.upright == upright}:
            kept = opened(darkness.T, length).T if upright else opened(darkness, length)
            thick = np.where(lengths == length, kept, thick)
        return thick

    def erased(self, lines: list[Line]) -> Page:
        """The page without these lines. Ink stays where it is thicker or darker than they are."""
        if not lines:
            return self.page
        thick = self._darkness
        # The third pass takes what an upright line shielded at each crossing.
        for upright in (False, True, False):
            thick = self._without_thin_marks(thick, lines, upright)
        printed = np.zeros_like(thick)
        for line in lines:
            printed[line.pixels(thick.shape, MARGIN)] += _darkest(line) / 2
            printed[line.pixels(thick.shape, MARGIN / 2)] += _darkest(line) / 2
        # A fine grid inflates the first estimate of the grain.
        grain = self._grain
        if (bare := (printed == 0) & self.page.on_paper).any():
            grain = min(grain, deviation(self._darkness[bare]))
        dark = 3 * (self._darkness - printed - 2.5 * grain)
        # Grain that is lighter than the paper stays, since the paper's noise is judged by it.
        kept = np.minimum(self._darkness, np.maximum(np.maximum(thick, dark), 0))
        grey = self.page.grey + self._sign * (self._darkness - kept)
        return Page(grey, self.page.on_paper)
