"""What a plugin's loss, schedule or initializer may ask for, and the built-in ones that do."""

import io
import json
import math
import time

import numpy as np
import pytest
from scipy import sparse
from support import bits, examples, flat, network, to_edit, write_table

import nunn
from nunn import formulas as f
from nunn.backend.default_program import DefaultProgram
from nunn.estimators import NunnRegressor
from nunn.formulas.loss_needs import target_units
from nunn.formulas.losses import Huber, Poisson, Quantile
from nunn_backends.numpy.backend import NumpyBackend

QUICK = {"effort": 0, "folds": 2}


def loss_of(value, **more):
    return type(
        "Own", (nunn.Loss,), {"name": "own", "value": lambda _, y, t: value(y, t), **more}
    )()


def counts(rows, seed=0, size=4):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, rows)
    rate = size * np.exp(1.5 * x)
    return {"x": x, "y": random.poisson(rate)}, rate


def test_the_new_formulas_have_their_definitions(backend):
    z, t = np.array([-2.5, -0.3, 0.0, 1.7]), np.array([0.0, 1, 0, 3])

    def passing(activation, loss):
        net = nunn.MlpMatrixNN([4, nunn.Layer(4, activation)], loss=loss, backend=backend)
        net.set_weights([(np.eye(4), np.zeros(4))])
        return net

    gelu = [each * (1 + math.erf(each / 2**0.5)) / 2 for each in z]
    assert passing("gelu", "mse").predict(z) == pytest.approx(gelu, abs=1e-6)
    deviance = np.exp(z) - t + t * (np.log(np.maximum(t, 1)) - z)
    assert passing("exp", "poisson").cost([z], [t]) == pytest.approx(deviance.sum())
    pinball = np.maximum(0.9 * (t - z), 0.1 * (z - t))
    assert passing("linear", "quantile:quantile=0.9").cost([z], [t]) == pytest.approx(pinball.sum())
    for output, smoothed in [
        ("softmax", [0.05, 0.85, 0.05, 0.05]),
        ("sigmoid", [0.1, 0.9, 0.1, 0.1]),
    ]:
        own = passing(output, "cross_entropy:label_smoothing=0.2").cost([z], [1])
        assert own == pytest.approx(passing(output, "cross_entropy").cost([z], [smoothed]))


def test_a_loss_names_the_outputs_and_the_targets_that_it_suits():
    with pytest.raises(nunn.ConfigError, match=r"poisson needs .* exp output, not linear"):
        network(output="linear", loss="poisson")
    with pytest.raises(nunn.DataError, match="none below 0"):
        network([1, 1], output="exp", loss="poisson").fit([1, 2], [3, -1])
    with pytest.raises(nunn.DataError, match=r"row 1.*poisson is not defined"):
        nunn.fit_table({"x": [1, 2, 4], "y": [3, -1, 5]}, "y", loss="poisson")
    with pytest.raises(nunn.FormulaError, match="must name the `outputs`"):
        network(output="exp", loss=loss_of(lambda y, t: y, of_logit=lambda _, z, t: z))


@pytest.mark.parametrize(
    ("loss", "units"),
    [
        (Huber(), "standardized"),
        (Quantile(), "standardized"),
        (Poisson(), "scaled"),
        (loss_of(lambda y, t: abs(y - t) / t), "scaled"),
        (loss_of(lambda y, t: (f.log1p(y) - f.log1p(t)) ** 2), "raw"),
        (loss_of(lambda y, t: abs(y - t) / (abs(t) + 1e-3)), "raw"),
        (loss_of(lambda y, t: f.where(t > 5000, 10, 1) * (y - t) ** 2), "raw"),
        (loss_of(lambda y, t: (y - t) ** 2, targets="raw"), "raw"),
    ],
)
def test_the_units_that_a_loss_allows(loss, units):
    assert target_units(loss) == units


@pytest.mark.parametrize("size", [0.1, 4000])
@pytest.mark.parametrize("loss", ["poisson", loss_of(lambda y, t: y - t * f.log(y))])
def test_a_poisson_loss_finds_the_rate_on_a_table(loss, size):
    (table, _), (new, rate) = counts(6000, size=size), counts(500, 1, size)
    model = nunn.fit_table(table, "y", loss=loss, task="regression", epochs=10, **QUICK)
    assert np.abs(model.predict(new)[:, 0] / rate - 1).mean() < (0.2 if size < 1 else 0.01)


def test_a_poisson_loss_in_every_recipe():
    (table, _), (new, rate) = counts(2000), counts(500, 1)
    x = table["x"][:, None]
    small = nunn.fit_table(table, "y", loss="poisson", max_parameters=200, epochs=5, **QUICK)
    found = [small.predict(new)[:, 0]]
    for rows in (x, sparse.csr_array(x)):
        estimator = NunnRegressor((16,), loss="poisson", epochs=30, folds=1)
        found.append(estimator.fit(rows, table["y"]).predict(new["x"][:, None]))
    assert all(np.abs(each / rate - 1).mean() < 0.1 for each in found)
    assert small.predict_interval(new, 0.95)[0].min() == 0
    few, _ = counts(200, size=0.05)
    assert not nunn.fit_table(few, "y", loss="poisson", epochs=1).targets[0].classes


def test_a_relative_error_is_least_where_it_should_be():
    """Of 100, 200 and 800, that is at 100. Centred targets would give another answer."""
    y = np.tile([100.0, 200, 800], 100)
    x = np.random.default_rng(0).normal(size=300)
    loss = loss_of(lambda y, t: abs(y - t) / t)
    net = network(
        [1, 1], output="linear", loss=loss, standardize=True, optimizer="adam:learning_rate=0.05"
    )
    net.fit(x, y, epochs=60, schedule="cosine")
    model = nunn.fit_table({"x": x, "y": y}, "y", loss=loss, task="regression", **QUICK)
    assert np.median(net.predict(x)) == pytest.approx(100, rel=0.05)
    assert np.median(model.predict({"x": x})) == pytest.approx(100, rel=0.05)


@pytest.mark.parametrize("size", [1e-5, 1e6])
@pytest.mark.parametrize(
    "value",
    [
        lambda y, t: abs(y - t) / (abs(t) + 1e-3),
        lambda y, t: (f.log1p(f.maximum(y, 0)) - f.log1p(t)) ** 2,
        lambda y, t: f.where(t > 50, 10, 1) * (y - t) ** 2,
    ],
)
def test_a_loss_that_needs_raw_targets_learns_them_at_any_size(value, size):
    x = np.random.default_rng(0).uniform(-1, 1, 600)
    table = {"x": x, "y": size * (3 + x + x**2), "z": 7 * (2 - x)}
    nunn.fit_table(table, ["y", "z"], loss=loss_of(value), epochs=30, **QUICK).save("m.json")
    assert all(each["r2"] > 0.98 for each in nunn.load("m.json").evaluate(table).values())
    rows = sparse.csr_array(x[:, None])
    assert (
        NunnRegressor(loss=loss_of(value), epochs=60).fit(rows, table["y"]).score(rows, table["y"])
        > 0.9
    )


def test_targets_that_a_loss_does_not_suit_are_named():
    table = {"x": np.arange(40.0) % 7, "y": np.arange(40.0), "kind": ["a", "b"] * 20}
    with pytest.raises(nunn.DataError, match=r"row 0.*not defined"):
        nunn.fit_table(table, "y", loss=loss_of(lambda y, t: abs(y - t) / t))
    with pytest.raises(nunn.ConfigError, match="poisson does not suit 'kind'"):
        nunn.fit_table(table, ["y", "kind"], loss="poisson")
    with pytest.raises(nunn.DataError, match="none below 0"):
        network([1, 1], output="exp", loss="poisson").fit([1, 2], sparse.csr_array([[0], [-1]]))


def test_a_quantile_is_scored_as_one(cli):
    random = np.random.default_rng(0)
    x, z = random.uniform(0, 1, (2, 2000))
    write_table("t.csv", {"x": x, "z": z, "y": random.normal(0, 0.1 + x)})
    said = cli("train", "t.csv", "--target=y", "--loss=quantile:quantile=0.9", "--effort=0").out
    assert "pinball loss" in said and "0.9 quantile" in said and "No better" not in said
    assert cli("explain", "model.json", "t.csv").out.split()[1:7] == [
        "pinball",
        "loss",
        "added",
        "when",
        "shuffled",
        "x",
    ]


def test_a_table_refuses_a_loss_whose_output_is_no_prediction():
    with pytest.raises(nunn.ConfigError, match="no prediction"):
        nunn.fit_table(counts(99)[0], "y", loss=loss_of(lambda y, t: f.exp(y) - t * y))


def test_a_quantile_on_a_table():
    (table, _), (new, _) = counts(3000, size=99), counts(3000, 1, size=99)
    model = nunn.fit_table(table, "y", loss="quantile:quantile=0.9")
    assert (new["y"] < model.predict(new)[:, 0]).mean() == pytest.approx(0.9, abs=0.03)


def test_a_schedule_of_ones_own():
    @nunn.register
    class Halved(nunn.Schedule):
        name = "halved"

        factor: float = 0.5

        def factors(self, position, step, run):
            return np.full_like(position, self.factor)

    scheduled, slower = (
        network(optimizer="sgd:learning_rate=0.5"),
        network(optimizer="sgd:learning_rate=0.25"),
    )
    scheduled.fit(*examples(), schedule="halved")
    slower.fit(*examples())
    assert bits(scheduled) == bits(slower)
    with pytest.raises(nunn.ConfigError, match="finite factor of 0 or more"):
        scheduled.fit(*examples(), schedule="halved:factor=-1")
    scheduled.fit(*examples(), schedule="halved:factor=-1e-16")
    assert bits(scheduled) == bits(slower)


def test_an_initializer_of_ones_own_and_an_unknown_one(cli):
    class Odd(nunn.Activation):
        name, initialization = "odd", "ones"

        def forward(self, z):
            return z

    with pytest.raises(nunn.ConfigError, match="unknown initializer 'ones'"):
        network(hidden=Odd())

    @nunn.register
    class Ones(nunn.Initializer):
        name = "ones"

        def weights(self, inputs, outputs, random):
            return np.ones((outputs, inputs))

    net = nunn.MlpMatrixNN([2, nunn.Layer(3, Odd()), nunn.Layer(1, "linear", initializer="ones")])
    assert net.predict([1, 2]) == 9
    assert "initializer  ones" in cli("plugins").out


def test_a_file_gets_the_formula_that_it_was_saved_with():
    def saved(net):
        net.save(stream := io.StringIO())
        return stream.getvalue()

    built_in, (x, _) = network(hidden="gelu", output="linear", loss="quantile"), examples()

    class Gelu(nunn.Activation):
        name = "gelu"

        def forward(self, z):
            return z * f.sigmoid(1.702 * z)

    of_plugin = to_edit(saved(built_in)) | {"plugins": {"activation": {"gelu": "script"}}}
    of_plugin["version"] = 1
    of_plugin["plugins"]["loss"] = {"quantile": "nunn-formulas"}
    with pytest.raises(nunn.ModelFileError, match="needs the activation 'gelu'"):
        nunn.load(io.StringIO(json.dumps(of_plugin)))
    nunn.register(Gelu)
    own = nunn.load(io.StringIO(json.dumps(of_plugin)))
    assert type(own.layers[0].activation) is type(nunn.Layer(1, "gelu").activation) is Gelu
    for net in (own, built_in):
        assert (nunn.load(io.StringIO(saved(net))).predict(x) == net.predict(x)).all()
    assert (own.predict(x) != built_in.predict(x)).any() and own.loss == Quantile()


@pytest.mark.parametrize("step_seconds", [1e-6, 1e-4, 0.02])
def test_an_epoch_is_split_into_few_and_stable_lengths(step_seconds, monkeypatch):
    """On a made-up clock, for a program that takes two seconds to compile for each length."""
    lengths, clock = [], [0.0]
    jitter = np.random.default_rng(0)

    class Compiling(DefaultProgram):
        def train(self, data, order, batch_size, steps):
            clock[0] += 2 * (len(order) not in lengths) + len(
                order
            ) * step_seconds * jitter.uniform(0.7, 1.4)
            lengths.append(len(order))
            return np.ones(len(order))

    class Backend(NumpyBackend):
        def compile(self, plan):
            return Compiling(self, plan, "a made-up clock")

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    net = nunn.MlpMatrixNN([5, 20_000, 3], backend=Backend())
    net.fit(*examples(7001), batch_size=1, epochs=8)
    assert len(set(lengths)) <= 5 and set(lengths[len(lengths) // 2 :]) <= set(
        lengths[: len(lengths) // 2]
    )
    assert max(lengths[-3:]) * step_seconds < 0.45 and np.isfinite(flat(net.get_weights())).all()
