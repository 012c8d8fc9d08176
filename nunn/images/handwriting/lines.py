"""Finds and measures the straight marks that run along a fan."""

from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.images.handwriting.fan import FAINTEST, WIDEST, Fan, outwards
from nunn.images.handwriting.filters import (
    centred,
    deviation,
    opened,
    pooled,
    runs,
    softened,
)

MAX_TILT = 0.08  # how far in slope one line may be from its fan
STRIPS = 32  # a line is measured in about this many pieces
ABSENT = 0.3  # the share of its strips in which a line may be missing
FLANK = 0.25  # the share of its darkness at which a line ends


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
        across = np.rint(self.path + centred(count)[:, None]).astype(np.intp)
        along = np.broadcast_to(np.arange(len(self.path)), across.shape)
        inside = (across >= 0) & (across < shape[self.upright])
        if self.upright:
            return along[inside], across[inside]
        return across[inside], along[inside]


def covered(lines: list[Line], shape: tuple[int, ...], margin: float = 0) -> Array:
    """Which pixels of a picture lie on the lines, or within a margin of them."""
    mask = np.zeros(shape, bool)
    for line in lines:
        mask[line.pixels(shape, margin)] = True
    return mask


def _strip_width(width: int) -> int:
    return max(2, width // STRIPS)


def _straightened(darkness: Array, on_paper: Array, fan: Fan) -> tuple[Array, Array]:
    """Offsets, and the mean darkness at each in each strip of columns: NaN off the paper."""
    height, width = darkness.shape
    columns = centred(width)
    ends = fan.offsets(centred(height)[[0, -1], None], columns)
    offsets = np.arange(ends[0].min() - 2, ends[1].max() + 3, dtype=np.float32)
    rows = np.rint(fan.rows(offsets[:, None], columns) + (height + 1) / 2).astype(np.intp)
    places = np.clip(rows, 0, height + 1) * width + np.arange(width)
    count = _strip_width(width)
    sums = pooled(np.pad(darkness * on_paper, [(1, 1), (0, 0)]).ravel()[places], count)
    shares = pooled(np.pad(on_paper, [(1, 1), (0, 0)]).ravel()[places].astype(np.float32), count)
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


def _widened(span: slice) -> slice:
    return slice(max(span.start - 1, 0), span.stop + 1)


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
    usual = np.quantile(weights, 0.25)  # writing may lie along most of it
    noise = 2 * grain * np.sqrt(len(sections))
    return bool(lightest > max(0.42 * usual - noise, 0.3 * usual))


def lines_along(darkness: Array, on_paper: Array, fan: Fan, upright: bool) -> list[Line]:
    """What is dark in most of the strips. Each line may tilt a little from the fan."""
    height, width = darkness.shape
    offsets, strips = _straightened(softened(darkness), on_paper, fan)
    steps = np.diff(strips, axis=1)
    if not np.isfinite(steps).any():
        return []
    grain = deviation(steps[np.isfinite(steps)]) / np.sqrt(2)

    columns = centred(width)
    tilts = outwards(max(2, MAX_TILT * width / 2)) / width * 2
    places = np.arange(strips.shape[1])
    rises = np.rint(np.outer(tilts, pooled(columns[None], _strip_width(width))))
    rows = np.arange(len(strips))[:, None, None] + rises.astype(np.intp)
    rows = np.clip(rows, 0, len(strips) - 1)  # [offset, tilt, strip]
    tilted = strips[rows, places]
    present = np.isfinite(tilted)
    counts = present.sum(axis=-1)  # [offset, tilt], as are profiles and scores
    profiles = np.where(counts > 1, _along(tilted, ABSENT), np.nanquantile(strips, 0.2))
    profiles -= opened(profiles, 3 + int(WIDEST * max(height, width)))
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


def measured(line: Line, darkness: Array, grain: float) -> Line:
    """Measured again in single columns, where the steps of a tilted line do not blur it."""
    count = line.reach + 4
    rows = np.rint(line.path + centred(count)[:, None]).astype(np.intp)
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
