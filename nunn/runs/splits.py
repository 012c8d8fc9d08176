"""Splits rows so that those that are held out are as new as a user's next rows will be."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nunn.backend import Array

# Where the same groups run through all the times, this share of the earlier rows is given up, so
# that the later rows of their groups are new.
MAX_GIVEN_UP = 1 / 3
LATEST_SHARE = 0.2  # of the rows, that a backtest is scored on


class SplitMasks(NamedTuple):
    """A split, as masks of the training rows and of the held-out rows. A row may be in neither."""

    train: Array
    test: Array

    @classmethod
    def holding(cls, held: Array) -> "SplitMasks":
        """The split that holds out these rows, and trains on all the others."""
        return cls(~held, held)


def label_encode(keys: Array) -> Array:
    """A number for each row, from 0 and in the keys' order. Equal keys get the same."""
    return np.unique(keys, return_inverse=True)[1]


def connected_groups(*partitions: Array) -> Array:
    """A group number for each row, [rows], that keeps the groups of every partition whole."""
    roots = np.arange(len(partitions[0]))  # for each row, the first one known to be in its group
    partners = [np.unique(each, return_index=True)[1][each] for each in partitions]
    while any((roots != roots[each]).any() for each in partners):
        for each in partners:
            own, other = roots.copy(), roots[each]
            np.minimum.at(roots, np.maximum(own, other), np.minimum(own, other))
            while (roots != roots[roots]).any():
                roots = roots[roots]
    return label_encode(roots)


@dataclass(frozen=True, eq=False)
class RowStructure:
    """The rows' groups and times, which every split respects. `classes` stratifies a split."""

    groups: Array  # as `label_encode` gives them. No split has a group on both sides.
    times: Array | None = None
    has_given_groups: bool = False  # whether the user named them

    @property
    def group_count(self) -> int:
        return int(self.groups.max(initial=-1)) + 1

    def take(self, rows: Array) -> "RowStructure":
        """The structure of some of the rows."""
        times = None if self.times is None else self.times[rows]
        return replace(self, groups=label_encode(self.groups[rows]), times=times)

    def folds(self, count: int, classes: Array | None, seed: int) -> list[SplitMasks] | None:
        """Blocks of time, the latest first, or else random folds. None for too few groups."""
        if self.times is not None:
            return self._time_blocks(self.times, count)
        if self.group_count < count:
            return None
        fold_of = self.assign_folds(count, classes, seed)
        return [SplitMasks.holding(fold_of == fold) for fold in range(count)]

    def assign_folds(self, count: int, classes: Array | None, seed: int) -> Array:
        """A random part number for each row, [rows]. The parts are alike in size and in classes."""
        order, _ = self._stratified_order(classes, seed)
        part_of = np.empty(self.group_count, int)
        part_of[order] = np.arange(self.group_count) % count
        return part_of[self.groups]

    def parts(self, count: int) -> Array:
        """A part number for each row, [rows], that no target has a say in. Times give blocks."""
        if self.times is not None and (blocks := self._time_blocks(self.times, count)):
            return np.asarray(np.argmax([masks.test for masks in blocks], axis=0))
        return self.assign_folds(count, None, seed=0)

    def hold_out(self, share: float, classes: Array | None, seed: int) -> SplitMasks:
        """A split that holds out the latest rows, or random ones while each class keeps some."""
        if self.times is not None:
            return self.latest(share)
        order, class_of = self._stratified_order(classes, seed)
        spare = order[1:][np.diff(class_of[order]) == 0]
        spare_rows = np.bincount(self.groups)[spare].sum()
        count = round(share * len(self.groups) * len(spare) / max(1, spare_rows))
        return SplitMasks.holding(np.isin(self.groups, _evenly_spaced(spare, max(1, count))))

    def latest(self, share: float) -> SplitMasks:
        """A split that holds out about that share of the rows, all later than the training rows.

        The training rows keep two times at least. A row whose time is NaN is in neither part.
        """
        assert self.times is not None
        moments, counts = np.unique(self.times[~np.isnan(self.times)], return_counts=True)
        if len(moments) < 3:
            return SplitMasks.holding(np.zeros(len(self.times), bool))
        share_from = counts[::-1].cumsum()[::-1] / counts.sum()
        start = moments[2:][np.abs(share_from[2:] - share).argmin()]
        return self._without_shared_groups(SplitMasks(self.times < start, self.times >= start))

    def _stratified_order(self, classes: Array | None, seed: int) -> tuple[Array, Array]:
        """The groups by class and then by size, and else at random; and each group's class, which
        is its rarest. Dealing in that order spreads both evenly."""
        class_of = np.zeros(self.group_count, int)
        if classes is not None:
            rarest_last = np.argsort(-np.bincount(classes)[classes], kind="stable")
            class_of[self.groups[rarest_last]] = classes[rarest_last]
        sizes = np.bincount(self.groups)
        order = np.random.default_rng(seed).permutation(self.group_count)
        return order[np.lexsort([-sizes[order], class_of[order]])], class_of

    def _time_blocks(self, times: Array, count: int) -> list[SplitMasks] | None:
        """Folds that are blocks of time, or None if there are too few times.

        No block ends within a group. Nor does one end among equal times, unless the groups tie too
        many of those together. With few times, some folds hold out the same block.
        """
        moments = label_encode(times)
        units = connected_groups(self.groups, moments)
        largest = min(len(times) - 1, 2 * max(len(times) / count, np.bincount(moments).max()))
        if np.bincount(units).max() > largest:
            units = self.groups
        sizes = np.bincount(units)
        if len(sizes) < 2:
            return None
        order = np.argsort(-np.bincount(units, times) / sizes, kind="stable")
        middles = sizes[order].cumsum() - sizes[order] / 2
        stretch_of = np.empty(len(sizes), int)
        stretch_of[order] = label_encode(middles * count // len(times))
        stretches = stretch_of.max() + 1
        return [SplitMasks.holding(stretch_of[units] == fold % stretches) for fold in range(count)]

    def _without_shared_groups(self, masks: SplitMasks) -> SplitMasks:
        """The split, changed so that no group is on both sides.

        The groups that cost the fewest training rows are held out, and the held-out rows of the
        other groups are dropped.
        """
        costs, gains = (np.bincount(self.groups, side, self.group_count) for side in masks)
        candidates = np.flatnonzero(gains)
        order = candidates[np.argsort(costs[candidates] / gains[candidates], kind="stable")]
        affordable = np.count_nonzero(costs[order].cumsum() <= MAX_GIVEN_UP * costs.sum())
        is_held = np.isin(self.groups, order[: max(1, affordable)])
        return SplitMasks(masks.train & ~is_held, masks.test & is_held)


def _evenly_spaced(items: Array, count: int) -> Array:
    """The middle one of each of so many equal parts, or all if there are no more."""
    count = min(count, len(items))
    middles = (np.arange(count) + 0.5) * len(items) / max(1, count)
    return np.asarray(items[middles.astype(int)])
