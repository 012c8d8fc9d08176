"""Which networks a table gets, and how they are blended."""

import io
import json
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from support import PATHS, need_backend, table_of_shops, table_run

import nunn
from nunn.estimators import NunnRegressor
from nunn.formulas import trace
from nunn.formulas.losses import Mae, Mse
from nunn.runs.runner import worker_count
from nunn.runs.trainer import Monitoring
from nunn.tables.ensemble.greedy import greedy_weights
from nunn.tables.ensemble.held_out_loss import HeldOutLoss
from nunn.tables.ensemble.objective import selection_objective
from nunn.tables.ensemble.portfolio import CANDIDATES_PER_EFFORT, chosen_sequence
from nunn.tables.ensemble.selection import select_ensemble

SHOPS = pd.DataFrame(table_of_shops(300))
INPUTS = ["x", "z", "shop"]


def trained(data, targets, **settings):
    """The run, and the history of every network that it trained, by name."""
    run, histories = table_run(data, targets, **settings), {}
    run.train(Monitoring(on_finish=lambda job, own: histories.update({job.name: own})))
    return run, histories


def candidates(names):
    return {name.split("-")[1].split("+")[0] for name in names}


def saved(model):
    model.save(stream := io.StringIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({"loss": "mae"}, CANDIDATES_PER_EFFORT),
        ({"effort": 0}, 1),
        ({"effort": 2, "epochs": 2}, 2 * CANDIDATES_PER_EFFORT),
        ({"effort": 2, "epochs": 2, "candidates": ["quick", "sharp"]}, 4),
        ({"epochs": 2}, 1),
        ({"folds": 1}, 1),
        ({"optimizer": "sgd", "effort": 2}, 1),
        ({"layers": [{"activation": "linear"}]}, 1),
    ],
)
def test_how_many_candidates_are_tried(settings, count):
    _, histories = trained(SHOPS[[*INPUTS, "low"]][:60], ["low"], **{"folds": 2} | settings)
    assert len(candidates(histories)) == count


@pytest.mark.parametrize(
    ("noise", "settings", "is_tried"),
    [(0.1, {}, True), (3, {}, False), (3, {"candidates": ["quick", "long"]}, True)],
)
def test_the_default_trains_long_only_on_a_target_with_little_noise(noise, settings, is_tried):
    x, errors = np.random.default_rng(0).normal(size=(2, 200))
    table = {"x": x, "y": x + noise * errors}
    _, histories = trained(table, ["y"], folds=2, effort=1, epochs=20, **settings)
    assert ("long" in candidates(histories)) == is_tried


def test_more_effort_takes_a_longer_prefix_of_one_sequence():
    def tried(effort):
        [bags] = table_run(SHOPS[[*INPUTS, "low"]], ["low"], effort=effort).target_groups
        return [bag.candidate for bag in bags if bag.name != "long"]

    assert tried(3)[: len(tried(1))] == tried(1)
    assert tried(1) == chosen_sequence()[:CANDIDATES_PER_EFFORT]
    last, original = tried(3)[-1], chosen_sequence()[3 * CANDIDATES_PER_EFFORT - 1]
    assert last == original.changed(widenings=(3**0.5,), epoch_share=3 * original.epoch_share)
    assert len({each.model_dump_json() for each in chosen_sequence()}) == len(chosen_sequence())
    assert {each.generated_features for each in tried(1)} == {None, "arithmetic", "target_means"}


def test_an_early_checkpoint_is_kept_of_a_network_that_goes_on_to_overfit():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1300, 8))).add_prefix("x")
    table["y"] = table.x0 + random.normal(size=1300)
    settings = {"candidates": ["exact:weight_decay=0", "long"], "epochs": 60, "folds": 3}
    run, histories = trained(table[:300], ["y"], **settings)
    assert {len(history.loss) for history in histories.values()} == {60}
    assert run.jobs[0].kept_epoch < 30
    assert run.model.evaluate(table[300:])["y"]["rmse"] < 1.1  # the noise is 1


def test_no_member_joins_an_ensemble_that_has_its_budget_of_parameters(monkeypatch):
    settings = {"effort": 1, "epochs": 3, "folds": 2}

    def parameters():
        [networks] = nunn.fit_table(SHOPS[[*INPUTS, "low"]], "low", **settings).networks
        return [len(net.network().parameters) for net in networks]

    assert len(parameters()) > 2
    monkeypatch.setattr("nunn.tables.ensemble.selection.PARAMETERS_PER_EFFORT", 1)
    assert len(parameters()) == 2


def test_a_users_own_settings_are_used_exactly():
    layers = [nunn.Layer(7, "tanh"), nunn.Layer(1, "linear")]
    settings = {"layers": layers, "optimizer": "sgd:learning_rate=0.1", "epochs": 30}
    run, histories = trained(SHOPS[[*INPUTS, "low"]], ["low"], **settings)
    [networks] = run.model.networks
    assert [(list(net.layers), net.learning_rate) for net in networks] == [(layers, 0.1)] * 5
    assert [len(history.loss) for history in histories.values()] == [30] * 5
    assert run.model.evaluate(SHOPS)["low"]["r2"] > 0.8


def test_an_estimator_tries_the_portfolio_unless_it_is_told_a_network():
    x, y = SHOPS[INPUTS][:60], SHOPS.low[:60]
    assert len(NunnRegressor(folds=2).fit(x, y).histories_) > 2
    for own in [{"hidden_layer_sizes": (5,)}, {"activation": "relu"}, {"weight_decay": 0}]:
        assert len(NunnRegressor(folds=2, **own).fit(x, y).histories_) == 2


def test_a_candidate_that_adds_nothing_is_dropped_after_a_fold_and_not_saved():
    x = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    table = {"a": x[:, 0], "b": x[:, 1], "y": x[:, 0] * x[:, 1]}
    run, histories = trained(table, ["y"], candidates=["quick", "additive"], epochs=10, folds=3)
    assert [name for name in histories if "additive" in name] == ["1-additive-1"]
    [networks] = nunn.load(io.StringIO(saved(run.model))).networks
    assert len(networks) == len(run.jobs) and len(networks) % 3 == 0
    assert all(len(net.layers) > 1 for net in networks)


def test_the_score_of_noise_is_not_flattered_by_the_weights(monkeypatch):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(200, 6))).add_prefix("x")
    voters = []

    def recorded(bag, rows):
        voters.append(rows)
        return selection_objective(bag, rows)

    monkeypatch.setattr("nunn.tables.ensemble.selection.selection_objective", recorded)
    run, _ = trained(table, ["x0"], candidates=["quick", "sharp", "smooth", "additive"])
    assert run.model.scores["x0"]["r2"] < 0.05
    # Each row has a say in pruning, in the model's weights, and in those of every other fold.
    _, counts = np.unique(np.concatenate(voters), return_counts=True)
    assert (len(voters), counts.tolist()) == (7, [6] * 200)


def test_one_candidate_stops_early_on_noise():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 6))).add_prefix("x")
    _, histories = trained(table, ["x0"], effort=0)
    # On noise the best epoch is a matter of luck, so one network may have a late one.
    assert sum(history.stopped_by != "patience" for history in histories.values()) <= 1


def test_the_best_epoch_finds_no_pattern_in_a_few_rows_of_noise():
    scores = []
    for seed in range(6):
        table = pd.DataFrame(np.random.default_rng(seed).normal(size=(50, 10))).add_prefix("x")
        run, _ = trained(table, ["x0"], effort=0)
        scores.append(run.model.scores["x0"]["r2"])
    assert np.mean(scores) < 0.02


def test_a_last_layer_that_could_not_go_below_the_mean_is_refused():
    with pytest.raises(nunn.ConfigError, match="end with a linear layer"):
        nunn.fit_table(SHOPS, "low", layers=[{"activation": "relu"}])


def test_a_resumed_run_on_a_small_table_prints_the_same_score(cli, monkeypatch):
    SHOPS.to_csv("t.csv", index=False)
    train = ["train", "t.csv", "--target", "grade", "--epochs", 9, "--checkpoint-seconds", 0]
    whole = cli(*train, "--out", "whole.json").out

    def interrupt(job, history):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("nunn.cli.train._note_network", interrupt)
        cli(*train, status=130)
    assert cli(*train, "--resume").out.splitlines()[1] == whole.splitlines()[1]


def test_votes_follow_the_loss_and_the_rows_weights():
    y = np.array([[0.0], [0.0], [0.0], [4.0]])
    terms = np.array([np.full((4, 1), answer) for answer in (0.0, 4.0, -50.0)])

    def votes(loss, weights):
        held_out = HeldOutLoss(trace(loss.value, 2), y, np.array(weights), has_classes=False)
        return greedy_weights(terms, held_out.total, 16, costs=np.zeros(3)).tolist()

    assert votes(Mse(), [1, 1, 1, 1]) == [12, 4, 0]
    assert votes(Mae(), [1, 1, 1, 1]) == [16, 0, 0]
    assert votes(Mse(), [1, 1, 1, 3]) == [8, 8, 0]


def test_a_thousand_levels_are_one_input_and_are_learned():
    need_backend("c")
    table = pd.DataFrame(table_of_shops(12_000, shops=1000))[[*INPUTS, "low"]]
    model = nunn.fit_table(table[:10_000], "low", epochs=8, folds=2, backend="c")
    [[net, _]] = model.networks
    assert (net.inputs, PATHS["c"] in net.path) == (5, True)
    assert model.evaluate(table[10_000:])["low"]["rmse"] < 0.45  # 0.77 without the shops


@pytest.mark.usefixtures("always_share")
def test_the_jacobian_of_blends_matches_differences():
    settings = {"effort": 1, "epochs": 4, "folds": 2, "dtype": "float64"}
    model = nunn.fit_table(SHOPS, ["low", "grade", "high"], **settings)
    assert [ensemble.geometric for ensemble in model.ensembles] == [False, True]
    rows = pd.DataFrame(table_of_shops(30, seed=1))
    for number, name in enumerate(["x", "z"]):
        above, below = (model.predict(rows.assign(**{name: rows[name] + d})) for d in (1e-4, -1e-4))
        found = model.jacobian(rows)[:, :, number]
        assert (
            np.quantile(np.abs(found - (above - below) / 2e-4), 0.95) < 1e-3 < np.abs(found).mean()
        )


def test_at_a_knot_the_slope_is_that_above_it():
    x = np.arange(300) % 7
    model = nunn.fit_table({"x": x, "y": np.sin(x)}, "y", task="regression", effort=0)
    knots = np.arange(6.0)
    rise = model.predict({"x": knots + 1e-2}) - model.predict({"x": knots})
    np.testing.assert_allclose(model.jacobian({"x": knots})[:, 0], rise / 1e-2, atol=0.03)


def test_related_targets_share_their_networks_and_one_that_would_lose_does_not():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (500, 3))
    table = pd.DataFrame(x).add_prefix("x")
    for k in range(6):
        table[f"y{k}"] = np.sin(2 * x[:, 0] + k / 4) * x[:, 1] + random.normal(0, 0.3, 500)
    table["exact"] = np.sin(3 * x[:, 2])
    table["gappy"] = table.y0.where(table.index % 5 > 0)
    model = nunn.fit_table(table, list(table.columns[3:]), effort=0, folds=2)
    assert [ensemble.targets for ensemble in model.ensembles] == [[0, 1, 2, 3, 4, 5], [6], [7]]
    scores = nunn.load(io.StringIO(saved(model))).evaluate(table)
    assert max(scores[f"y{k}"]["rmse"] for k in range(6)) < 0.33
    assert scores["exact"]["rmse"] < 0.01


def test_many_targets_with_networks_of_their_own_get_the_quick_ones():
    table = pd.DataFrame(np.random.default_rng(0).random((24, 10)) < 0.5).add_prefix("y")
    _, histories = trained(table, list(table.columns[1:]), folds=2)
    assert candidates(histories) == {"quick"}


@pytest.mark.slow
def test_workers_and_a_cluster_of_processes_give_the_same_file():
    from distributed import Client

    def fit(**settings):
        table = table_of_shops(1100)
        targets = ["low", "grade", "high"]
        return saved(nunn.fit_table(table, targets, effort=1, epochs=2, folds=2, **settings))

    alone = fit(n_jobs=1)
    assert fit(n_jobs=3) == alone
    cluster = {"n_workers": 2, "threads_per_worker": 1, "processes": True}
    with Client(**cluster, host="127.0.0.1", dashboard_address=None) as client:
        with joblib.parallel_config("dask"):
            assert fit(progress=True) == alone
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.usefixtures("always_share")
@pytest.mark.parametrize("count", [1, 6, 15, 30])  # in each of the four rounds
def test_an_interrupted_portfolio_is_usable_and_resumes_to_the_same_bits(count, cli, monkeypatch):
    pd.DataFrame(table_of_shops(1100)).to_csv("t.csv", index=False)
    Path("run.toml").write_text(
        'data = "t.csv"\ntarget = ["low", "grade", "high"]\nfolds = 2\nepochs = 3\nn_jobs = 1'
    )
    train = ["train", "run.toml", "--effort", 1]
    assert "Ensemble weights for grade: " in cli(*train, "--out", "whole.json").out

    names = []

    def interrupt(job, history):
        names.append(job.name)
        if len(names) == count:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("nunn.cli.train._note_network", interrupt)
        cli(*train, status=130)
    with pytest.warns(UserWarning, match="interrupted"):
        assert np.isfinite(nunn.load("model.json").predict(SHOPS)).all()
    assert f"network {names[-1]} " not in cli(*train, "--resume").err
    assert Path("model.json").read_text() == Path("whole.json").read_text()


def test_ctrl_c_keeps_a_finished_network_rather_than_one_that_has_just_started():
    x = np.random.default_rng(0).uniform(-1, 1, (1100, 2))
    table = {"a": x[:, 0], "b": x[:, 1], "y": np.sin(3 * x[:, 0]) * x[:, 1]}
    run = table_run(table, ["y"], candidates=["quick", "long"], epochs=20, folds=2, n_jobs=1)
    [quick] = run.jobs
    quick.arguments = quick.arguments._replace(epochs=1)

    def interrupt(job, history):
        if job is quick:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(Monitoring(on_finish=interrupt))
    with pytest.warns(UserWarning, match="partly trained"):
        assert run.model.evaluate(table)["y"]["r2"] > 0.95


def test_ctrl_c_while_the_weights_are_chosen_leaves_a_whole_model(monkeypatch):
    table = SHOPS.assign(low=np.exp(2 * SHOPS.low))[[*INPUTS, "low", "grade"]]
    settings = {"effort": 1, "epochs": 2, "folds": 2}
    whole, _ = trained(table, ["low", "grade"], **settings)
    assert whole.model.targets[0].log
    calls = []

    def interrupt_the_second(bags):
        calls.append(bags)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return select_ensemble(bags)

    monkeypatch.setattr("nunn.tables.fit.select_ensemble", interrupt_the_second)
    run = table_run(table, ["low", "grade"], **settings)
    with pytest.raises(KeyboardInterrupt):
        run.train()
    reloaded = nunn.load(io.StringIO(saved(run.model)))
    assert (reloaded.predict(table) == whole.model.predict(table)).all()


def test_a_partial_fit_after_a_fit_does_no_harm():
    x, y = SHOPS[INPUTS], SHOPS.low
    estimator = NunnRegressor(effort=0, folds=2).fit(x, y)
    before = estimator.score(x, y)
    assert estimator.partial_fit(x[:32], y[:32]).score(x, y) > before - 0.01 > 0.85


def test_many_large_categories_take_little_memory_for_a_jacobian():
    levels = np.random.default_rng(0).integers(500, size=(3000, 30)).astype(str)
    table = pd.DataFrame(np.char.add("level ", levels)).add_prefix("c")
    table["x"] = table["y"] = np.arange(3000) % 50 / 7
    model = nunn.fit_table(table, "y", epochs=1, folds=1)
    tracemalloc.start()
    model.jacobian(table[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # 29 MB, for one matrix of all the levels by all their values


@pytest.mark.parametrize(
    ("key", "value"), [("ramps", [1, 13]), ("ramps", [10**400, 7]), ("gate_gain", 1e39)]
)
def test_a_damaged_embedding_is_refused(key, value):
    document = json.loads((Path(__file__).parents[1] / "models/saved/v2-blends.json").read_text())
    document["networks"][0][0]["layers"][0]["stage"][key] = value
    with pytest.raises(nunn.ModelFileError):
        nunn.load(io.StringIO(json.dumps(document)))


def test_one_bar_rises_through_the_whole_fit(monkeypatch, capsys):
    from tqdm import tqdm

    shown = []
    monkeypatch.setattr(tqdm, "update", lambda bar, n: shown.append((id(bar), bar.n + n)))
    nunn.fit_table(table_of_shops(1100), ["low", "high"], effort=1, epochs=2, folds=2)
    assert not shown  # this is no terminal
    nunn.fit_table(
        table_of_shops(1100), ["low", "high"], effort=1, epochs=2, folds=2, progress=True
    )
    bars, places = zip(*shown, strict=True)
    assert len(set(bars)) == 1 and len(set(places)) > CANDIDATES_PER_EFFORT
    assert list(places) == sorted(places) and places[-1] == 1000


@pytest.mark.parametrize(
    ("jobs", "cores", "workers"), [(5, 2, 3), (4, 2, 2), (5, 1, 1), (5, 16, 16)]
)
def test_an_odd_network_out_gets_a_worker_of_its_own(jobs, cores, workers):
    assert worker_count(jobs, cores) == workers
