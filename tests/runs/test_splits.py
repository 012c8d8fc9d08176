"""Splits keep groups whole and time in order, on any layout of rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nunn.runs.splits import RowStructure, label_encode


@st.composite
def layouts(draw):
    """Groups of uneven sizes, times with ties, and classes of which some are rare."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    rows = draw(st.integers(6, 300))
    groups = label_encode(np.floor(draw(st.integers(2, 600)) * random.random(rows) ** 2))
    times = random.integers(draw(st.integers(3, 50)), size=rows) + draw(st.booleans()) * groups
    return groups, times.astype(float), label_encode(random.geometric(0.6, rows))


def assert_apart(masks, groups):
    assert not set(groups[masks.train]) & set(groups[masks.test])


@given(layouts(), st.integers(2, 6), st.booleans())
def test_folds_hold_out_every_row_and_split_no_group(layout, count, by_time):
    groups, times, classes = layout
    splits = RowStructure(groups, times if by_time else None).folds(count, classes, seed=0)
    if splits is None:
        assert groups.max() + 1 < count
        return
    assert len(splits) == count
    assert np.any([masks.test for masks in splits], axis=0).all()
    for masks in splits:
        assert masks.test.any() and masks.train.any()
        assert_apart(masks, groups)


@given(layouts(), st.floats(0.01, 0.9))
def test_held_out_rows_leave_each_class_a_row_to_learn_from(layout, share):
    groups, _, classes = layout
    assert_apart(RowStructure(groups).hold_out(share, classes, seed=0), groups)
    masks = RowStructure(np.arange(len(classes))).hold_out(share, classes, seed=0)
    assert set(classes[masks.train]) == set(classes)
    spare = len(classes) - len(set(classes))
    assert masks.test.sum() == min(max(1, round(share * len(classes))), spare)


@given(layouts(), st.floats(0.05, 0.5))
def test_the_latest_rows_are_later_and_of_other_groups(layout, share):
    groups, times, _ = layout
    masks = RowStructure(groups, times).latest(share)
    assert_apart(masks, groups)
    assert times[masks.train].max(initial=-1) < times[masks.test].min(initial=np.inf)


def test_folds_in_time_are_stretches_that_end_between_days():
    days = np.random.default_rng(0).permutation(np.arange(200) // 4).astype(float)
    splits = RowStructure(np.arange(200), days).folds(5, None, seed=0)
    assert [sorted(set(days[masks.test])) for masks in splits] == [
        list(range(start, start + 10)) for start in (40, 30, 20, 10, 0)
    ]


@pytest.mark.parametrize(("is_panel", "learned", "held"), [(True, 480, 60), (False, 720, 180)])
def test_groups_cost_rows_only_where_they_run_through_time(is_panel, learned, held):
    groups = np.arange(900) // 10
    times = np.arange(900.0) % 10 if is_panel else np.arange(900.0)
    masks = RowStructure(groups, times).latest(0.2)
    assert (masks.train.sum(), masks.test.sum()) == (learned, held)


def test_a_pair_of_copies_splits_no_day():
    days = np.arange(700.0) // 100
    for masks in RowStructure(label_encode(np.maximum(np.arange(700), 1)), days).folds(
        5, None, seed=0
    ):
        assert not set(days[masks.train]) & set(days[masks.test])


def test_a_share_is_of_the_rows_however_uneven_the_groups():
    groups = np.maximum(np.arange(1000) // 10 - 49, 0)
    assert RowStructure(groups).hold_out(0.2, None, seed=0).test.sum() == 200


def test_a_rare_class_is_spread_over_the_folds_of_groups():
    groups = np.arange(500) // 5
    classes = np.isin(np.arange(500), [3, 52, 104, 258, 491]).astype(int)
    splits = RowStructure(groups).folds(5, classes, seed=0)
    assert [classes[masks.test].sum() for masks in splits] == [1] * 5
