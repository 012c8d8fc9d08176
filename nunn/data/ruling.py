"""Finds the printed lines of ruled and squared paper, and erases them from under the writing.

The lines of one direction form a fan, which is parallel unless there is perspective. An offset
names a place in the fan: the row at which a line crosses the middle of the picture, counted from
the centre. Upright lines are found in the same way, in the transposed picture.
"""

from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.data.desk import Page
from nunn.data.filters import blurred, closed, deviation, runs

SMALLEST_PICTURE = 12  # pixels
STEEPEST = 0.5  # a slope of 27 degrees
MOST_SKEW = 0.2  # how far in slope the two directions may be from a right angle
MOST_SPREAD = 0.2  # the change of slope from one side of the picture to the other
MOST_BOW = 0.015  # as a share of the picture's width
MOST_TILT = 0.08  # how far in slope one line may be from its fan
MOST_CRESTS = 2500
STRIPS = 32  # a line is measured in about this many pieces
FAINTEST = 0.015  # of a line against paper, where black on white is 1
WIDEST = 0.12  # as a share of the picture's longer side
THIN = 0.025  # no pen in a tight crop is as thin, as a share of the picture's shorter side
ABSENT = 0.3  # the share of its strips in which a line may be missing
FLANK = 0.25  # the share of its darkness at which a line ends
ECHO = 0.08  # JPEG rings beside a mark with up to this share of its darkness
MARGIN = 2  # pixels on each flank of a line that are erased with it
FAMILY = 3  # so many like lines are print: no digit has as many from edge to edge
LIKENESS = 1.6  # the greatest ratio between the weights of like lines


class Line(NamedTuple):
    """One straight mark that crosses the paper."""

    upright: bool
    path: Array  # the row of its middle in each column; if upright, the column in each row
    width: float  # pixels, at half its darkness
    reach: int  # pixels, with its blurred flanks
    darkness: float
    long: bool  # it does more than cut a corner
    whole: bool  # it runs from edge to edge

    @property
    def weight(self) -> float:
        """How much ink it has for each pixel of its length."""
        return self.width * self.darkness

    @property
    def slope(self) -> float:
        """Rows gained for each column; if upright, columns for each row."""
        return float((self.path[-1] - self.path[0]) / len(self.path))

    def pixels(self, shape: tuple[int, ...], margin: float = 0) -> tuple[Array, Array]:
        """The rows and columns that it covers in a picture, with a margin on both flanks."""
        count = round(self.reach + 2 * margin)
        across = np.rint(self.path + _centred(count)[:, None]).astype(np.intp)
        along = np.broadcast_to(np.arange(len(self.path)), across.shape)
        inside = (across >= 0) & (across < shape[self.upright])
        if self.upright:
            return along[inside], across[inside]
        return across[inside], along[inside]


class _Fan(NamedTuple):
    slope: float  # at an offset of 0
    spread: float  # the change of slope with offset
    bow: float  # the curvature that a lens or a bent sheet gives

    def rows(self, offsets: Array, columns: Array) -> Array:
        """Where lines cross columns. Rows and columns count from the centre."""
        slopes = self.slope + self.spread * offsets
        return np.asarray(offsets + slopes * columns + self.bow * columns**2)

    def offsets(self, rows: Array, columns: Array) -> Array:
        """The inverse of `rows`."""
        rises = self.slope * columns + self.bow * columns**2
        return np.asarray((rows - rises) / (1 + self.spread * columns))


class _Crests(NamedTuple):
    """Points that are darker than those above and below them."""

    rows: Array
    columns: Array
    strengths: Array


def _centred(length: int) -> Array:
    return np.arange(length, dtype=np.float32) - (length - 1) / 2


def _pooled(values: Array, count: int) -> Array:
    """The means of each `count` columns."""
    starts = np.arange(0, values.shape[1], count)
    counts = np.diff(starts, append=values.shape[1]).astype(np.float32)
    return np.asarray(np.add.reduceat(values, starts, axis=1) / counts)


def _softened(values: Array) -> Array:
    """Blurred a little from row to row, which hides the steps of a tilted line."""
    padded = np.pad(values, [(1, 1), (0, 0)], mode="edge")
    return np.asarray((padded[:-2] + 2 * values + padded[2:]) / 4)


def _opened(values: Array, length: int) -> Array:
    """Keeps only the marks that are `length` rows tall or more."""
    padded = np.pad(values, [(length - 1, length - 1), (0, 0)], constant_values=values.min())
    return runs(runs(padded, length, np.minimum), length, np.maximum)


def _sign(grey: Array, radius: int) -> int:
    """1 for dark marks and −1 for light: marks are narrower than the gaps between them."""
    lean = 0.0
    for values in (grey[:, ::2], grey.T[:, ::2]):
        padded = np.pad(_softened(values), [(radius, radius), (0, 0)], mode="reflect")
        lightest = runs(padded, 2 * radius + 1, np.maximum)
        darkest = runs(padded, 2 * radius + 1, np.minimum)
        lean += np.mean(2 * values - lightest - darkest)
    return 1 if lean >= 0 else -1


def _crests(darkness: Array, grain: float) -> _Crests:
    height, width = darkness.shape
    count = max(2, width // 80)
    values = _softened(_pooled(darkness, count))
    values -= _opened(values, 3 + int(WIDEST * max(height, width)))
    least = max(FAINTEST, 2.2 * grain / np.sqrt(count), ECHO * values.max())
    # The middle of each dark run, since a thick line has a flat top.
    near = runs(np.pad(values, [(2, 2), (0, 0)]), 5, np.maximum)
    dark = (values > least) & (values > 0.75 * near)
    steps = np.diff(dark.T.astype(np.int8), prepend=0, append=0)
    strips, starts = np.nonzero(steps > 0)
    ends = np.nonzero(steps < 0)[1]
    middles = (starts + ends - 1) / 2
    # The cap lets a long faint line outvote a short dark stroke.
    strengths = np.minimum(values[middles.astype(int), strips] / least, 2)
    columns = _pooled(_centred(width)[None], count)[0, strips]
    some = np.random.default_rng(0).permutation(len(strips))[:MOST_CRESTS]
    return _Crests(middles[some] - (height - 1) / 2, columns[some], strengths[some])


def _best_of(fans: list[_Fan], crests: _Crests) -> tuple[_Fan, float]:
    """The fan that lines the crests up best, and the offset of its clearest line."""
    slopes, spreads, bows = np.array(fans, np.float32).T[:, :, None]
    rows = crests.rows.astype(np.float32)
    offsets = _Fan(slopes, spreads, bows).offsets(rows, crests.columns)
    lowest = np.floor(offsets.min()) - 2
    bins = (offsets - lowest + 0.5).astype(np.intp)
    count = bins.max() + 3
    bins += count * np.arange(len(fans))[:, None]
    votes = np.bincount(bins.ravel(), np.tile(crests.strengths, len(fans)), count * len(fans))
    votes = _softened(votes.reshape(len(fans), count).T)
    # Less its neighbours, or a fan would gain by merely crowding the crests together.
    peaks = np.maximum(votes[2:-2] - (votes[:-4] + votes[4:]) / 2, 0)
    scores = (peaks * peaks * peaks).sum(axis=0)
    scores[0] *= 1.1  # the first is the simplest, and a digit's crests sway the rest by chance
    best = scores.argmax()
    return fans[best], float(lowest + 2 + peaks[:, best].argmax())


def _fan(crests: _Crests, height: int, width: int) -> _Fan:
    """Searches each of the three terms in turn."""
    slopes = np.linspace(-STEEPEST, STEEPEST, width // 6 * 2 + 1)
    fan, pivot = _best_of([_Fan(slope, 0, 0) for slope in slopes], crests)
    spread_step = 4 / (height * width)  # moves the corners by a pixel
    spread_steps = MOST_SPREAD * min(width / 4, height)
    bow_steps = MOST_BOW * width
    for _ in range(2):
        # The clearest line stays where it is, while the others open or close around it.
        changes = spread_step * _outwards(spread_steps)
        fans = [_Fan(fan.slope - each * pivot, fan.spread + each, fan.bow) for each in changes]
        fan = _best_of(fans, crests)[0]
        fans = [fan._replace(bow=4 * each / width**2) for each in _outwards(bow_steps)]
        fan = _best_of(fans, crests)[0]
        fans = [fan._replace(slope=fan.slope + each / width / 2) for each in _outwards(6)]
        fan, pivot = _best_of(fans, crests)
        spread_steps = min(spread_steps, 6)
    return fan


def _outwards(limit: float) -> Array:
    """0, −1, 1, −2, 2 and so on, so that the smallest change wins a tie."""
    return np.array(sorted(range(-int(limit), int(limit) + 1), key=abs))


def _strip_width(width: int) -> int:
    return max(2, width // STRIPS)


def _straightened(darkness: Array, on_paper: Array, fan: _Fan) -> tuple[Array, Array]:
    """Offsets, and the mean darkness at each in each strip of columns: NaN off the paper."""
    height, width = darkness.shape
    columns = _centred(width)
    bounds = fan.offsets(_centred(height)[[0, -1], None], columns)
    offsets = np.arange(bounds[0].min() - 2, bounds[1].max() + 3, dtype=np.float32)
    rows = np.rint(fan.rows(offsets[:, None], columns) + (height + 1) / 2).astype(np.intp)
    places = np.clip(rows, 0, height + 1) * width + np.arange(width)
    count = _strip_width(width)
    sums = _pooled(np.pad(darkness * on_paper, [(1, 1), (0, 0)]).ravel()[places], count)
    shares = _pooled(np.pad(on_paper, [(1, 1), (0, 0)]).ravel()[places].astype(np.float32), count)
    return offsets, np.where(shares > 0.5, sums / np.maximum(shares, 0.5), np.nan)


def _along(strips: Array, share: float) -> Array:
    """A quantile over the last axis, without its NaNs."""
    counts = np.isfinite(strips).sum(axis=-1, keepdims=True)
    places = (share * np.maximum(counts - 1, 0) + 0.5).astype(int)
    return np.take_along_axis(np.sort(strips), places, axis=-1)[..., 0]


def _span(profile: Array, peak: int, share: float) -> slice:
    """The rows around a peak that exceed a share of it, short of any valley before another line."""
    least = share * profile[peak]

    def end(step: int) -> int:
        row = peak
        while 0 <= row + step < len(profile) and profile[row + step] > least:
            if profile[row] < 0.8 * profile[peak] and profile[row + step] > profile[row]:
                break
            row += step
        return row

    return slice(end(-1), end(1) + 1)


def _is_whole(sections: Array, grain: float) -> bool:
    """Whether a line holds up at both ends and all along, from its [row, strip] darkness."""
    sections = np.maximum(sections, 0)
    present = np.isfinite(sections[len(sections) // 2])
    complete = np.isfinite(sections).all(axis=0)
    # Where it slants off the paper, a part of its width is missing.
    if complete.sum() > present.sum() / 2:
        present = complete
    if not present.any():
        return False
    weights = np.nansum(sections, axis=0)[present]
    lightest = min(weights[0], weights[-1], np.quantile(weights, 0.1))
    usual = np.quantile(weights, 0.45)
    noise = 2 * grain * np.sqrt(len(sections))
    return bool(lightest > max(0.42 * usual - noise, 0.3 * usual))


def _widened(span: slice) -> slice:
    return slice(max(span.start - 1, 0), span.stop + 1)


def _lines(darkness: Array, on_paper: Array, fan: _Fan, upright: bool) -> list[Line]:
    """What is dark in most of the strips. Each line may tilt a little from the fan."""
    height, width = darkness.shape
    offsets, strips = _straightened(_softened(darkness), on_paper, fan)
    steps = np.diff(strips, axis=1)
    if not np.isfinite(steps).any():
        return []
    grain = deviation(steps[np.isfinite(steps)]) / np.sqrt(2)

    columns = _centred(width)
    tilts = _outwards(max(2, MOST_TILT * width / 2)) / width * 2
    places = np.arange(strips.shape[1])
    rises = np.rint(np.outer(tilts, _pooled(columns[None], _strip_width(width))))
    rows = np.arange(len(strips))[:, None, None] + rises.astype(np.intp)
    rows = np.clip(rows, 0, len(strips) - 1)  # [offset, tilt, strip]
    tilted = strips[rows, places]
    present = np.isfinite(tilted)
    counts = present.sum(axis=-1)  # [offset, tilt], as are profiles and scores
    profiles = np.where(counts > 1, _along(tilted, ABSENT), np.nanquantile(strips, 0.2))
    profiles -= _opened(profiles, 3 + int(WIDEST * max(height, width)))
    least = FAINTEST + 6 * grain / np.sqrt(np.maximum(counts, 1))
    scores = np.where(profiles > least, profiles * np.sqrt(counts), 0)
    best = scores.max(axis=1)
    is_peak = (best > 0) & (best >= runs(np.pad(best, 1), 3, np.maximum))
    taken = np.zeros(strips.shape, bool)

    def is_new(peak: int, tilt: int) -> bool:
        overlap = taken[rows[peak, tilt], places][present[peak, tilt]]
        return bool(scores[peak, tilt] > 0 and overlap.mean() <= 0.2)

    lines = []
    for candidate in sorted(np.flatnonzero(is_peak).tolist(), key=lambda row: -best[row]):
        tilt = int(scores[candidate].argmax())
        if not is_new(candidate, tilt):
            continue
        # A thick line has a flat top, so its tilt is the one that keeps its flanks as well.
        around = _widened(_span(profiles[:, tilt], candidate, FLANK))
        tilt = int((scores[around] ** 2).sum(axis=0).argmax())
        peak = around.start + int(profiles[around, tilt].argmax())
        if not is_new(peak, tilt):
            continue
        span = _span(profiles[:, tilt], peak, FLANK)
        taken[rows[span, tilt], places] = True
        shape = profiles[span, tilt]
        offset = np.average(offsets[span], weights=shape)
        line = Line(
            upright=upright,
            path=fan.rows(np.asarray(offset), columns) + tilts[tilt] * columns + (height - 1) / 2,
            width=float(shape.sum() / shape.max()),
            reach=len(shape),
            darkness=float(shape.max()),
            long=bool(counts[peak, tilt] > counts.max() / 2),
            whole=_is_whole(tilted[_widened(span), tilt], grain),
        )
        lines.append(line)
    return lines


def _measured(line: Line, darkness: Array, grain: float) -> Line:
    """Measured again in single columns, where the steps of a tilted line do not blur it."""
    count = line.reach + 4
    rows = np.rint(line.path + _centred(count)[:, None]).astype(np.intp)
    inside = (line.path > -0.5) & (line.path < len(darkness) - 0.5)
    if not inside.any():
        return line
    columns = np.flatnonzero(inside)
    rows = rows[:, inside]
    sections = darkness[np.clip(rows, 0, len(darkness) - 1), columns]
    sections = sections * ((rows >= 0) & (rows < len(darkness)))
    darkest = max(line.darkness, float(np.quantile(sections.max(axis=0), 0.4)))
    # Other lines and the writing cross it in the columns that hold the most.
    totals = sections.sum(axis=0)
    weight = float(np.quantile(totals, 0.3))
    sections = sections[:, totals <= max(np.median(totals), 1.5 * weight)]
    # The least length of an opening that leaves little of the line in most columns.
    reach = 1
    while reach < line.reach + 3:
        left = runs(sections, reach + 1, np.minimum).max(axis=0)
        if np.quantile(left, 0.85) < max(0.15 * darkest, FAINTEST, grain):
            break
        reach += 1
    width = max(line.weight, weight) / darkest
    return line._replace(width=width, reach=reach, darkness=darkest)


def has_family(line: Line, lines: list[Line]) -> bool:
    """Whether enough lines are like this one to show that it is printed."""
    like = [other for other in lines if 1 / LIKENESS < other.weight / line.weight < LIKENESS]
    long = [other for other in like if other.long]
    parallel = [other for other in long if other.upright == line.upright]
    return (
        sum(other.whole for other in parallel) >= FAMILY
        or (line.whole and sum(other.whole for other in long) >= FAMILY)
        or len(parallel) > FAMILY + 1
    )


def covered(lines: list[Line], shape: tuple[int, ...], margin: float = 0) -> Array:
    """Which pixels of a picture lie on the lines, or within a margin of them."""
    mask = np.zeros(shape, bool)
    for line in lines:
        mask[line.pixels(shape, margin)] = True
    return mask


def _may_be_printed(line: Line, lines: list[Line], shape: tuple[int, ...]) -> bool:
    """A line without a family must be even, straight and in keeping with any others."""
    if has_family(line, lines):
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
        is_thin = line.width < THIN * min(shape)
        return line.whole and is_thin and not line.upright
    # A lone upright that is askew to the level lines is a stroke, such as the stem of a 7.
    if line.upright and others and not any(other.upright for other in others):
        slope = np.median([other.slope for other in others])
        return line.whole and bool(abs(line.slope + slope) < MOST_SKEW)
    return line.whole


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
        self.lines = [line for line in found if _may_be_printed(line, found, grey.shape)]

    def _found(self, upright: bool) -> list[Line]:
        darkness = np.ascontiguousarray(self._darkness.T) if upright else self._darkness
        on_paper = self.page.on_paper.T if upright else self.page.on_paper
        crests = _crests(darkness * on_paper, self._grain)
        if not crests.rows.size:
            return []
        lines = _lines(darkness, on_paper, _fan(crests, *darkness.shape), upright)
        return [_measured(line, darkness, self._grain) for line in lines]

    def _without_thin_marks(self, darkness: Array, lines: list[Line], upright: bool) -> Array:
        """Along each line, only the marks that are thicker than it."""
        lengths = np.zeros(darkness.shape, np.uint8)
        for line in sorted(lines, key=lambda line: line.reach):
            if line.upright == upright:
                lengths[line.pixels(darkness.shape, MARGIN)] = line.reach + 1
        thick = darkness
        for length in {line.reach + 1 for line in lines if line.upright == upright}:
            opened = _opened(darkness.T, length).T if upright else _opened(darkness, length)
            thick = np.where(lengths == length, opened, thick)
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
