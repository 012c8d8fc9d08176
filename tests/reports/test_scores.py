import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import write_images

from nunn.drawing.numbers import in_digits, linear_axis, logarithmic_axis
from nunn.models.outcome import Outcome
from nunn.reports.findings import NO_BETTER
from nunn.reports.score_findings import against_the_baseline
from nunn.reports.score_text import score_lines


def outcome(labels, shares, rows=500):
    """With ties among its probabilities."""
    random = np.random.default_rng(0)
    actual = random.choice(len(labels), rows, p=shares)
    outputs = 1 + random.integers(6, size=(rows, len(labels))) + 2 * np.eye(len(labels))[actual]
    return Outcome.of_classifier(labels, outputs, actual)


@pytest.mark.parametrize(
    ("labels", "shares", "positive"),
    [(["bad", "good"], [0.1, 0.9], 0), (["no", "yes"], [0.1, 0.9], 1), ([0, 1], [0.3, 0.7], 1)],
)
def test_two_classes_rank_as_in_scikit_learn(labels, shares, positive):
    found = outcome(labels, shares)
    pair = found.actual == positive, found.probabilities[:, positive]
    assert found.scores["auc"] == pytest.approx(metrics.roc_auc_score(*pair))
    assert found.scores["average_precision"] == pytest.approx(
        metrics.average_precision_score(*pair)
    )
    baseline = found.scores["baseline"]
    assert (baseline["auc"], baseline["average_precision"]) == pytest.approx((0.5, pair[0].mean()))


def test_several_classes_rank_as_in_scikit_learn():
    found = outcome(list("abcd"), [0.1, 0.5, 0.15, 0.25])
    pair, scores = (np.eye(4)[found.actual], found.probabilities), found.scores
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(*pair))
    assert scores["average_precision"] == pytest.approx(metrics.average_precision_score(*pair))
    recalls = metrics.recall_score(found.actual, found.predicted, average=None)
    assert [each["recall"] for each in scores["classes"]] == pytest.approx(recalls)
    shares = pair[0].mean(axis=0)
    assert scores["baseline"]["accuracy"] == shares[1]
    assert scores["baseline"]["log_loss"] == pytest.approx(-shares @ np.log(shares))


@pytest.mark.parametrize("actual", [[0, 0, 0], [-1, -1, -1]])
def test_rows_of_one_class_have_no_ranking(actual):
    scores = Outcome.of_classifier("ab", np.array([[0.7, 0.3]] * 3), np.array(actual)).scores
    assert scores["auc"] is scores["average_precision"] is None
    json.dumps(scores, allow_nan=False)


def test_the_baseline_of_a_value_is_its_mean():
    scores = Outcome("y", np.zeros(4), np.array([1.0, 1, 1, 5])).scores
    assert scores["baseline"] == pytest.approx({"rows": 4, "rmse": 3**0.5, "mae": 1.5, "r2": 0})


def train(cli, *flags, **columns):
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    return cli("train", "t.csv", "--target", "y", "--effort", 0, *flags).out


@pytest.mark.parametrize("seed", range(2))
def test_shuffled_targets_are_no_better_than_a_constant(seed, cli):
    random = np.random.default_rng(seed)
    x, z, values = random.normal(size=(3, 500))
    out = train(cli, x=x, z=z, y=random.permutation(["good"] * 360 + ["bad"] * 140))
    assert "Baseline, always predicting 'good': accuracy 72.00%" in out
    assert re.search(r"finds \d+\.\d% of the \d+ rows of class 'bad', ", out)
    assert "No better than a constant" in out and "Converged" not in out
    assert "No better than a constant" in train(cli, x=x, z=z, y=values)


def test_a_trend_does_not_decide_the_verdict(cli):
    x, z, errors = np.random.default_rng(0).normal(size=(3, 500))
    out = train(cli, "--epochs", 2, x=x, z=z, y=100 * x + errors)
    assert "Too short to judge" in out and "Nearly a straight line" in out
    assert "than a constant" not in train(cli, x=x, z=z, y=100 * x + errors)
    assert "Still improving" in train(cli, "--epochs", 3, x=x, z=z, y=100 * x + 3 * np.sin(x * z))


def test_a_table_that_diverges_is_not_told_to_scale_its_data(cli):
    pd.DataFrame({"x": np.sin(range(99)), "y": np.cos(range(99))}).to_csv("t.csv", index=False)
    error = cli("train", "t.csv", "--target", "y", "--optimizer", "sgd:learning_rate=99", status=1)
    assert "diverged" in error.err and "scale" not in error.err


def test_images_always_end_with_a_held_out_accuracy(images, cli):
    assert "on the test images: accuracy 100.00%" in cli("train", images, "--epochs", 5).out
    other = write_images(images.with_name("other"), count=30)
    out = cli("train", images, "--epochs", 1, "--validation", other, "--class-weight", "3=5").out
    assert "on the validation images: accuracy" in out and "on the test images" in out
    for file in images.iterdir():
        file.unlink() if "t10k" in file.name else file.rename(str(file).replace("train-", ""))
    assert "on the validation images: accuracy" in cli("train", images, "--epochs", 1).out
    assert "on the training images" in cli("train", images, "--epochs", 1, "--validation", 0).out


@pytest.mark.parametrize(
    ("low", "high"),
    [(47.58, 47.63), (1.2e6, 1.24e6), (-3, 8e5), (0, 0), (5, 5), (1e-9, 3e-9), (1e20, 1.001e20)],
)
def test_ticks_differ_and_read_plainly(low, high):
    axis = linear_axis(low, high)
    assert axis.ticks[0] <= low and high <= axis.ticks[-1]
    assert 2 <= len(set(axis.labels)) == len(axis.labels) <= 7
    assert not any("e" in label for label in axis.labels)
    written = np.array([float(label.replace(",", "")) for label in axis.labels])
    np.testing.assert_allclose(written / written[-1], np.divide(axis.ticks, axis.ticks[-1]))


def test_numbers_for_a_reader():
    assert logarithmic_axis(2e-6, 0.3).labels == ["10⁻⁶", "10⁻⁴", "0.01", "1"]
    assert [in_digits(value) for value in (1234567.8, 0.012345)] == ["1234568", "0.01235"]


@pytest.mark.parametrize(
    ("boldness", "is_weighted", "kind"),
    [(1, False, "no more accurate than a constant"), (8, False, NO_BETTER), (8, True, None)],
)
def test_probabilities_are_recommended_only_if_they_beat_a_constants(boldness, is_weighted, kind):
    random = np.random.default_rng(0)
    hint = random.normal(0, 0.4, 5000)
    actual = (random.random(5000) < 1 / (1 + np.exp(2 - hint))).astype(int)
    rare = 1 / (1 + np.exp(2 - boldness * hint))
    scored = Outcome.of_classifier(["ok", "rare"], np.column_stack([1 - rare, rare]), actual)
    finding = against_the_baseline(scored, is_weighted=is_weighted)
    assert scored.scores["auc"] > 0.58 and (finding and finding.kind) == kind


def test_a_rare_class_that_is_mostly_missed_gets_advice():
    def lines(found):
        truth = np.arange(100) < 10
        predicted = np.arange(100) < found
        outputs = np.column_stack([~predicted, predicted]) + 0.1
        return score_lines(Outcome.of_classifier([0, 1], outputs, truth.astype(int)))[2:]

    recall, advice = lines(found=2)
    assert recall.endswith("100.0% of the 90 rows of class 0, 20.0% of the 10 rows of class 1")
    assert advice.startswith("To find more of class 1") and "class_weight='balanced'" in advice
    assert len(lines(found=8)) == 1
