"""Finds the direction in which the printed lines run.

The lines of one direction form a fan, which is parallel unless there is perspective. An offset
names a place in the fan: the row at which a line crosses the middle of the picture, counted from
the centre.
"""

from typing import NamedTuple

import numpy as np

from nunn.backend import Array
from nunn.images.handwriting.filters import centred, opened, pooled, runs, softened

STEEPEST = 0.5  # a slope of 27 degrees
MAX_SPREAD = 0.2  # the change of slope from one side of the picture to the other
MAX_BOW = 0.015  # as a share of the picture's width
MAX_CRESTS = 2500
FAINTEST = 0.015  # of a line against paper, where black on white is 1
WIDEST = 0.12  # as a share of the picture's longer side
ECHO = 0.08  # JPEG rings beside a mark with up to this share of its darkness


class Fan(NamedTuple):
    """The course of all the lines of one direction."""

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


def _crests(darkness: Array, grain: float) -> _Crests:
    height, width = darkness.shape
    count = max(2, width // 80)
    values = softened(pooled(darkness, count))
    values -= opened(values, 3 + int(WIDEST * max(height, width)))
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
    columns = pooled(centred(width)[None], count)[0, strips]
    some = np.random.default_rng(0).permutation(len(strips))[:MAX_CRESTS]
    return _Crests(middles[some] - (height - 1) / 2, columns[some], strengths[some])


def outwards(limit: float) -> Array:
    """0, −1, 1, −2, 2 and so on, so that the smallest change wins a tie."""
    return np.array(sorted(range(-int(limit), int(limit) + 1), key=abs))


def _best_of(fans: list[Fan], crests: _Crests) -> tuple[Fan, float]:
    """The fan that lines the crests up best, and the offset of its clearest line."""
    slopes, spreads, bows = np.array(fans, np.float32).T[:, :, None]
    rows = crests.rows.astype(np.float32)
    offsets = Fan(slopes, spreads, bows).offsets(rows, crests.columns)
    lowest = np.floor(offsets.min()) - 2
    bins = (offsets - lowest + 0.5).astype(np.intp)
    count = bins.max() + 3
    bins += count * np.arange(len(fans))[:, None]
    votes = np.bincount(bins.ravel(), np.tile(crests.strengths, len(fans)), count * len(fans))
    votes = softened(votes.reshape(len(fans), count).T)
    # Less its neighbours, or a fan would gain by merely crowding the crests together.
    peaks = np.maximum(votes[2:-2] - (votes[:-4] + votes[4:]) / 2, 0)
    scores = (peaks * peaks * peaks).sum(axis=0)
    scores[0] *= 1.1  # the first is the simplest, and a digit's crests sway the rest by chance
    best = scores.argmax()
    return fans[best], float(lowest + 2 + peaks[:, best].argmax())


def find_fan(darkness: Array, grain: float) -> Fan | None:
    """Searches each of the three terms in turn. None if there are no marks."""
    crests = _crests(darkness, grain)
    if not crests.rows.size:
        return None
    height, width = darkness.shape
    slopes = np.linspace(-STEEPEST, STEEPEST, width // 6 * 2 + 1)
    fan, pivot = _best_of([Fan(slope, 0, 0) for slope in slopes], crests)
    spread_step = 4 / (height * width)  # moves the corners by a pixel
    spread_steps = MAX_SPREAD * min(width / 4, height)
    bow_steps = MAX_BOW * width
    for _ in range(2):
        # The clearest line stays where it is, while the others open or close around it.
        changes = spread_step * outwards(spread_steps)
        fans = [Fan(fan.slope - each * pivot, fan.spread + each, fan.bow) for each in changes]
        fan = _best_of(fans, crests)[0]
        fans = [fan._replace(bow=4 * each / width**2) for each in outwards(bow_steps)]
        fan = _best_of(fans, crests)[0]
        fans = [fan._replace(slope=fan.slope + each / width / 2) for each in outwards(6)]
        fan, pivot = _best_of(fans, crests)
        spread_steps = min(spread_steps, 6)
    return fan
