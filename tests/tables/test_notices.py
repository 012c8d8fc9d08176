"""What nunn drops, converts or finds suspect reaches every interface, and little else does."""

import html
import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import quick_model, table_of_shops

import nunn
from nunn.estimators import NunnRegressor
from nunn.runs.job import FitJob

SHOPS = pd.DataFrame(table_of_shops(600))[["x", "z", "shop", "low"]]


def warned(call, *arguments, **keywords):
    """Its result, and the texts of its warnings, which must point at this file."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = call(*arguments, **keywords)
    assert {(each.category, each.filename) for each in caught} <= {(nunn.NunnWarning, __file__)}
    return result, [str(each.message) for each in caught]


def test_a_clean_table_has_none(cli):
    model, texts = warned(nunn.fit_table, SHOPS[:400], "low", effort=0)
    assert model.notices == texts == warned(model.predict, SHOPS[400:])[1] == []
    SHOPS.to_csv("t.csv", index=False)
    result = cli("train", "t.csv", "--target", "low", "--effort", 0, "--report", "r.html")
    assert "Warning" not in result.out + result.err
    assert "Notices" not in Path("r.html").read_text()


def test_python_the_command_the_report_and_the_file_have_the_same(cli):
    table = SHOPS.assign(
        planet="Earth",
        remark=[f"R{k % 590}" for k in range(600)],
        invoice=1.2 * SHOPS.low,
        low=SHOPS.low.mask(SHOPS.index < 9),
    )
    model, texts = warned(nunn.fit_table, table, "low", epochs=2)
    starts = [
        "Left out 'remark'",
        "Left out 'planet'",
        "Dropped 9 of 600",
        "Possible target leakage",
    ]
    assert all(map(str.startswith, model.notices, starts)) and len(model.notices) == 4
    assert texts == [text for text in model.notices if "planet" not in text]
    estimator, texts = warned(
        NunnRegressor(epochs=2).fit, table[9:].drop(columns="low"), table.low[9:]
    )
    assert len(texts) == 2 and set(texts) < set(estimator.model_.notices)

    table.to_csv("t.csv", index=False)
    result = cli("train", "t.csv", "--target", "low", "--epochs", 2, "--report", "r.html")
    notices = nunn.load("model.json").notices
    assert notices[:3] == model.notices[:3] and "--column invoice=ignore" in notices[3]
    report = html.unescape(Path("r.html").read_text())
    for shown in (result.out + result.err, report, cli("inspect", "model.json").out):
        assert [shown.count(text) for text in notices] == [1] * 4


@pytest.fixture(scope="module")
def model():
    table = SHOPS.assign(z=SHOPS.z.mask(SHOPS.index % 50 == 0))
    return quick_model(table, "low")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.nan}, "'x' is missing in 600 of 600 rows"),
        ({"z": np.nan}, "'z' is missing in 600 of 600 rows, against 2% in training"),
        ({"shop": None}, "'shop' is missing"),
        ({"shop": "new"}, "'shop' has a category not seen in training in 600 of 600 rows"),
    ],
)
def test_an_input_that_goes_empty_or_new_is_named(change, message, model, cli):
    rows = SHOPS.assign(**change)
    for call in (model.predict, model.evaluate):
        [text] = warned(call, rows)[1]
        assert message in text
    model.save("m.json")
    rows.to_csv("t.csv", index=False)
    assert f"Warning: column {message}" in cli("predict", "m.json", "t.csv").err


def test_a_stream_of_single_rows_warns_once(model):
    with warnings.catch_warnings(record=True, action="default") as caught:
        for row in SHOPS[:50].to_dict("records"):
            model.predict(row | {"x": None, "shop": f"new {row['z']}"})
    assert [str(each.message).split()[1] for each in caught] == ["'x'", "'shop'"]


def test_an_odd_row_among_many_or_one_like_trainings_is_not_worth_a_warning(model):
    rows = pd.concat([SHOPS] * 34, ignore_index=True)
    rows.loc[5, ["x", "shop"]], rows.loc[6, "x"] = (np.nan, "new"), 1e6
    assert warned(model.predict, rows)[1] == []
    assert warned(model.predict, {"x": 0, "z": None, "shop": "shop 1"})[1] == []
    long_tailed = pd.DataFrame(table_of_shops(1500, shops=500))[["x", "shop", "low"]]
    assert warned(quick_model(long_tailed[:1000], "low").predict, long_tailed[1000:])[1] == []


def test_a_leak_that_is_not_always_filled_is_found():
    leak = (1.2 * SHOPS.low).mask(SHOPS.index % 10 == 0)
    with pytest.warns(nunn.NunnWarning, match="invoice alone explains"):
        quick_model(SHOPS.assign(invoice=leak), "low")


@pytest.mark.parametrize("keys", [["series"], ["store", "item"], []])
def test_honest_lags_in_a_panel_are_no_leak_but_the_same_months_value_is(keys):
    random = np.random.default_rng(0)
    series, month = np.divmod(np.arange(1440), 24)
    y = random.normal(1000, 300, 60)[series] + random.normal(0, 5, (60, 24)).cumsum(axis=1).ravel()
    table = pd.DataFrame({"series": series, "store": series // 6, "item": series % 6, "y": y})
    lag = table.groupby("series").y.shift()
    table = table[[*keys, "y"]].assign(month=month, lag=lag, mean=(lag + lag.shift()) / 2)[
        month > 1
    ]
    model = quick_model(table, time="month")
    assert model.notices == warned(model.importances, table)[1] == []
    [notice] = quick_model(table.assign(tax=table.y / 5), time="month").notices
    assert "tax alone explains" in notice


@pytest.fixture
def diverge(monkeypatch):
    """Makes some networks overflow, by raising their rate after some epochs."""

    def in_networks(names, epochs):
        fit = FitJob.fit

        def spoilt_fit(job, callbacks, *arguments):
            def spoil(net, history=None):
                if job.name in names and net.epochs_trained == epochs:
                    net.learning_rate = 1e30

            spoil(job.net)
            return fit(job, [*callbacks, spoil], *arguments)

        monkeypatch.setattr(FitJob, "fit", spoilt_fit)

    return in_networks


@pytest.mark.parametrize(("epochs", "kept"), [(0, 4), (6, 5)])
def test_a_network_that_diverges_keeps_its_best_epoch_or_is_dropped(epochs, kept, diverge, cli):
    diverge(["1-quick-1"], epochs)
    SHOPS.to_csv("t.csv", index=False)
    out = cli("train", "t.csv", "--target", "low", "--epochs", 12, "--report", "r.html").out
    assert "1 of 5 networks diverged (1-quick-1)" in out
    model = nunn.load("model.json")
    assert (len(model.networks[0]), model.scores["low"]["rows"]) == (kept, 120 * kept)
    assert min(model.scores["low"]["r2"], model.evaluate(SHOPS)["low"]["r2"]) > 0.8


def test_counts_with_a_small_mean_always_give_a_model(diverge):
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    table = {"x": x, "y": random.poisson(0.1 * np.exp(x / 2))}
    diverge([f"1-mlp1-{fold}" for fold in range(1, 6)], 1)
    model = nunn.fit_table(table, "y", loss="poisson", effort=1, epochs=6)
    model.save(io.StringIO())
    assert "diverged (1-mlp1-1" in model.notices[0]
    assert model.predict(table).mean() == pytest.approx(table["y"].mean(), rel=0.1)


def test_a_fold_whose_selected_network_diverged_is_scored_by_its_others(diverge):
    diverge([f"1-quick-{fold}" for fold in (1, 2, 3)], 0)
    table = SHOPS[["x", "z", "low"]]
    useless = {"name": "additive", "learning_rate": 1e-6}
    with pytest.warns(nunn.NunnWarning, match="networks diverged"):
        model = nunn.fit_table(table, "low", candidates=["quick", useless], epochs=12)
    assert model.scores["low"]["rows"] == len(table)


def test_it_is_an_error_only_if_no_network_learns_anything():
    with pytest.raises(nunn.DivergenceError, match="every network for low diverged"):
        nunn.fit_table(SHOPS, "low", optimizer="sgd:learning_rate=1e6")
