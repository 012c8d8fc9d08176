from pathlib import Path

import numpy as np
import pytest
from support import table_run, write_table

import nunn

SMALL = [nunn.Layer(10, "tanh"), nunn.Layer(10, "tanh"), {"activation": "linear"}]


def runs(rows=500, seed=0):
    pressure, heat = np.random.default_rng(seed).uniform([9e4, 250], [11e4, 400], (rows, 2)).T
    density = pressure / (287 * heat)
    return {"pressure": pressure, "heat": heat, "density": density, "sound": 20 * np.sqrt(heat)}


def test_one_smooth_network_gives_every_target_and_its_slopes():
    model = nunn.fit_table(runs(), ["density", "sound"], refine=100, layers=SMALL, epochs=40)
    model.save("m.json")
    model, new = nunn.load("m.json"), runs(seed=1)
    [[net]] = model.networks
    assert net.sizes == (2, 10, 10, 2) and net.dtype == "float64"
    for name, scores in model.evaluate(new).items():
        assert scores["rmse"] < 1e-4 * new[name].std() and model.scores[name]["rows"] == 100
    row = {"pressure": 1e5, "heat": 300}
    slopes = model.jacobian(row)
    np.testing.assert_allclose(slopes[0], [1 / (287 * 300), -1e5 / (287 * 300**2)], rtol=1e-3)
    nudged = model.predict(row | {"heat": 300 + 1e-6}) - model.predict(row)
    np.testing.assert_allclose(nudged / 1e-6, slopes[:, 1], rtol=1e-4)


@pytest.mark.parametrize(
    ("given", "method", "iterations"),
    [
        (True, "auto", 300),
        (40, "auto", 40),
        ("40", "auto", 40),
        ("lbfgs", "lbfgs", 300),
        ("lm:iterations=5", "lm", 5),
        ({"method": "lm", "iterations": 5}, "lm", 5),
    ],
)
def test_ways_to_ask(given, method, iterations):
    [member] = table_run(runs(), ["density"], refine=given).jobs
    assert (member.refinement.method, member.refinement.iterations) == (method, iterations)


def test_lm_is_refused_before_the_epochs():
    with pytest.raises(nunn.ConfigError, match="use 'lbfgs'"):
        table_run(runs(), ["density"], refine="lm", loss="mae")
    with pytest.raises(nunn.ConfigError, match="needs a validation set"):
        table_run(runs(), ["density"], refine={"patience": 5}, folds=1)


def test_it_crosses_zero_and_going_on_keeps_it_close():
    x = np.linspace(0.001, 1, 300)
    table = {"x": x, "y": np.sin(3 * x)}
    model = nunn.fit_table(table, "y", refine=60, layers=SMALL)
    assert model.predict({"x": 1.06})[0] == pytest.approx(np.sin(3.18), abs=0.002)
    more = {"x": x[::3] + 0.001, "y": np.sin(3 * x[::3] + 0.003)}
    refined, unrefined = (
        nunn.fit_table(more, from_model=model, **told).evaluate(table)["y"]["rmse"]
        for told in ({}, {"refine": False})
    )
    assert refined < 2 * model.evaluate(table)["y"]["rmse"] < unrefined


def test_held_out_rows_keep_it_from_fitting_noise():
    table = runs(200) | {"kind": list("abcdefghij") * 20}
    table["density"] = np.random.default_rng(0).normal(size=200)
    model = nunn.fit_table(table, "density", refine=30, layers=SMALL, epochs=10)
    assert model.evaluate(table)["density"]["r2"] < 0.3
    unguarded = nunn.fit_table(table, "density", refine=30, layers=SMALL, epochs=10, folds=1)
    assert unguarded.evaluate(table)["density"]["r2"] > 0.5 and not unguarded.scores


def test_the_cli_resumes_reports_and_goes_on(cli, monkeypatch):
    write_table("runs.csv", runs(200))
    write_table("more.csv", runs(200, seed=1))
    train = ["train", "runs.csv", "--target=density", "--epochs=9", "--checkpoint-seconds=0"]
    said = cli(*train, "--refine=8", "--out=whole.json", "--report=r.html").out
    assert "on the held-out rows" in said and "17 epochs" in Path("r.html").read_text()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("nunn.runs.job._after_iteration", interrupt)
        cli(*train, "--refine=8", status=130)
    cli(*train, "--refine=8", "--resume")
    assert Path("model.json").read_text() == Path("whole.json").read_text()

    cli("train", "more.csv", "--from=whole.json", "--refine=30", "--out=more.json")
    before, after = (nunn.load(name).evaluate(runs(seed=2)) for name in ("whole.json", "more.json"))
    assert after["density"]["rmse"] < before["density"]["rmse"] / 2


def test_a_wide_table_has_no_ranks_and_its_own_candidates():
    x = np.random.default_rng(0).normal(size=(800, 120))
    table = {f"e{k}": column for k, column in enumerate(x.T)} | {"y": x[:, 0] * x[:, 1] > 0}
    run = table_run({name: cells[:600] for name, cells in table.items()}, ["y"])
    [bags] = run.target_groups
    assert [bag.name for bag in bags[:3]] == ["quick", "smooth", "additive"]
    assert not any(bag.candidate.generated_features for bag in bags)
    run.train()
    assert run.model.networks[0][0].inputs == 120
    assert (run.model.classify(x[600:]) == table["y"][600:]).mean() > 0.85
