import subprocess
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from exported import (
    assert_close,
    assert_table_agrees,
    in_c,
    in_javascript,
    in_onnx,
    in_python,
    rows_of,
)
from support import (
    examples,
    lacking,
    messy_table,
    need_program,
    network,
    run_python,
    table_of_shops,
    write_table,
)

import nunn
from nunn import formulas as f
from nunn.network.embedding import Embedding
from nunn.network.exported import Elementwise
from nunn.network.stage import Parameter, Stage


class Everything(nunn.Activation):
    name = "everything"

    def forward(self, z):
        bent = f.where(z <= -1, f.expm1(z), f.where(z == 0, 0, f.tanh(z))) - f.minimum(z, 0.3)
        return (
            bent
            + f.sin(z) * f.cos(3 * z)
            + f.erf(2 * z)
            + f.softplus(z)
            + f.log(1 + f.sqrt(abs(z)))
        )


def assert_all_agree(net, x):
    expected = net.predict(x)
    assert_close(in_onnx(net, {"input": x.astype(net.dtype)}), expected)
    assert_close(in_c(net, x), expected)
    assert_close(in_javascript(net, x.tolist()), expected)
    assert_close(in_python(net, x.tolist()), expected)


@pytest.mark.parametrize(
    ("hidden", "output", "dtype"),
    [
        ("relu", "softmax", "float32"),
        ("silu", "sigmoid", "float64"),
        ("leaky_relu", "linear", "float32"),
        (Everything(), "tanh", "float32"),
        (Everything(), "gelu", "float64"),
    ],
)
def test_networks(hidden, output, dtype):
    (x, y), net = examples(), network([5, 20, 9, 3], hidden, output, dtype=dtype, classes=[0, 1, 2])
    net.fit(x, y, epochs=100)  # untrained, an output may barely move, and have no range to speak of
    assert_all_agree(net, x)


@pytest.mark.filterwarnings("ignore:float32 moves")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_scalings_are_exported_and_dropout_is_not(dtype):
    unit, _ = examples()
    x = unit * np.float32([1e-3, 1, 10, 1e4, 50]) + np.float32([0, 5, 0, 1e5, 1e6])
    topology = [5, nunn.Layer(3, "relu", dropout=0.2), nunn.Layer(2, "linear")]
    net = nunn.MlpMatrixNN(topology, standardize=True, clip_norm=1, dtype=dtype, seed=0)
    net.fit(x, unit[:, :2] * [1e-3, 1e4] + [0, 3e4], epochs=5)
    assert_all_agree(net, x)


def test_a_float64_network_keeps_its_digits_on_large_inputs():
    unit, _ = examples()
    x = 1e6 + np.random.default_rng(0).normal(size=unit.shape)
    net = network([5, 8, 2], output="linear", dtype="float64", standardize=True)
    net.fit(x, unit[:, :2], epochs=5)
    assert_all_agree(net, x)
    raw = network([5, 8, 2], output="linear", dtype="float64")
    (first, bias), last = raw.get_weights()
    raw.set_weights([(first, bias - 1e6 * first.sum(axis=1)), last])
    assert_all_agree(raw, x)


@pytest.mark.parametrize("sizes", [[1, 1], [33, 75, 32, 7], [3, 4, 37]])
def test_layers_of_ragged_sizes(sizes):
    assert_all_agree(network(sizes, output="linear"), examples(inputs=sizes[0])[0])


def test_images_as_bytes_or_as_shares():
    model = nunn.ImageModel([6, 4, nunn.Layer(3, "linear")], image_shape=(2, 3), seed=0)
    pixels = np.random.default_rng(0).integers(0, 256, (9, 6))
    for run in (in_javascript, in_python):
        for rows in (pixels, pixels / 255):
            assert_close(run(model, rows.tolist()), model.predict(pixels))


@pytest.mark.parametrize("row", [[1, 2], [1, 2, 3, 4, None], {"a": 1}])
def test_a_script_refuses_a_wrong_row(row):
    for run in (in_javascript, in_python):
        [error] = run(network(), [row], errors=True)
        assert "5 finite numbers" in error


def test_headers_of_any_names_share_a_program_or_fail_to_compile():
    nets = [network(seed=seed) for seed in range(4)]
    stems = ["модель", "模型", "a-b", "a_b"]
    names = [nunn.export(net, f"{stem}.h").function for net, stem in zip(nets, stems, strict=True)]
    assert len(set(names)) == 3

    def compiles(*numbers):
        includes = "".join(f'#include "{stems[k]}.h"\n' for k in numbers)
        calls = "".join(f"{names[k]}(x, y);" for k in numbers)
        code = f"{includes}int main(void) {{ float x[5] = {{0}}, y[3]; {calls} }}"
        Path("main.c").write_text(code, encoding="utf-8")
        command = [need_program("cc"), "-fsyntax-only", "-Werror", "main.c"]
        return subprocess.run(command, capture_output=True).returncode == 0

    assert compiles(0, 1, 2, 0)
    assert not compiles(2, 3)


def test_a_saved_model_can_leave_out_its_optimizers_state():
    net, (x, y) = network([5, 300, 3]), examples()
    net.fit(x, y)
    net.save("whole.json")
    net.save("light.json", optimizer_state=False)
    light = nunn.load("light.json")
    assert Path("light.json").stat().st_size < 0.4 * Path("whole.json").stat().st_size
    assert (light.predict(x) == net.predict(x)).all()
    assert (light.steps_trained, light.epochs_trained) == (0, 1) and net.steps_trained


class Shift(Stage):
    """A stage of which the exporters know only its rule."""

    name = "shift"
    formula: ClassVar = f.trace(lambda x, by: x + by * by, 2)

    def parameters(self, inputs):
        return [Parameter("by", (inputs,), is_weight=False)]

    def initialize(self, parameters, random):
        parameters[0][...] = random.normal(size=parameters[0].shape)

    def forward(self, algebra, x, parameters):
        return algebra.map(self.formula, x, *parameters)[0]

    def backward(self, algebra, delta, x, parameters):
        return delta

    def export(self, parameters):
        return [Elementwise(self.formula, tuple(parameters))]


def test_a_new_stage_is_exported_by_its_rule():
    (x, _), net = examples(), nunn.MlpMatrixNN([5, Shift(), 4, Shift(), 2], optimizer="sgd", seed=0)
    assert_all_agree(net, x)
    with pytest.raises(nunn.ConfigError, match="cannot hold shift"):
        nunn.export(net, "m.json")


def test_a_table_with_hostile_names_and_awkward_scales():
    name = '*/ "??/\n#error é %s'
    frame = pd.DataFrame(messy_table()).rename(columns={"size": name, "member": "output"})
    frame["line"] = frame[name].fillna(1e5) * 2 + np.sin(frame.id)
    model = nunn.fit_table(frame, ["price", "grade", "line"], epochs=10, folds=2)
    assert model.targets[2].trend
    rows = frame.head(25).copy()
    rows.loc[0, "colour"], rows.loc[1, "day"], rows.loc[2, "colour"] = "unseen", None, 'b"l\\ue*/'
    assert_table_agrees(model, rows.to_dict("records"))


def test_logarithms_floors_times_trends_over_dates_and_spellings():
    random = np.random.default_rng(0)
    size, days = random.normal(size=300), np.arange(300)
    districts = ["Hills", "NA", *random.choice(["hills", "town"], 298)]
    columns = {
        "district": districts,
        "size": size,
        "day": np.datetime64("2020-01-01") + days,
        "clock": [f"{k % 24}:{k % 60:02}" for k in days],
        "skewed": np.exp(1.5 * size),
        "floored": np.maximum(size, 0),
        "rising": 3 * days,
    }
    table = write_table("t.csv", columns)
    model = nunn.fit_table(table, ["skewed", "floored", "rising"], epochs=10, folds=2)
    skewed, floored, rising = model.targets
    expected = model.predict(table)
    assert skewed.log and rising.trend[2] and (expected[:, 1] == floored.floor).any()
    assert_table_agrees(model, rows_of("t.csv"))


@pytest.mark.usefixtures("always_share")
def test_a_blend_with_large_categories_and_shared_networks():
    table = table_of_shops(200)
    model = nunn.fit_table(table, ["low", "grade", "high"], effort=1, epochs=6, folds=2)
    assert [ensemble.targets for ensemble in model.ensembles] == [[0, 2], [1]]
    assert all(len(set(ensemble.weights)) > 1 for ensemble in model.ensembles)
    rows = pd.DataFrame(table).head(40)
    rows.loc[0, "shop"], rows.loc[1, "shop"] = "unseen", None
    rows.loc[2, "x"], rows.loc[3, "x"], rows.loc[4, "x"] = np.nan, -4, 4
    assert_table_agrees(model, rows.to_dict("records"))


@pytest.mark.parametrize("kinds", [{"ramps": [3, 5]}, {"levels": [3, 5]}, {}])
def test_an_embedding_with_one_kind_of_input(kinds):
    x = np.random.default_rng(0).uniform(-2, 7, (60, 2)).astype("f")
    net = nunn.MlpMatrixNN([2, Embedding(columns=[0, 1], **kinds), nunn.Layer(2, "linear")], seed=0)
    assert_all_agree(net, x)


def test_the_locale_changes_no_byte(tmp_path, cli):
    if subprocess.run(
        [need_program("localedef"), "-i", "de_DE", "-f", "UTF-8", tmp_path / "de"]
    ).returncode:
        lacking("the sources of the German locale are not installed")
    nunn.fit_table(messy_table(), "price", epochs=1, folds=1).save("plain.json")
    for suffix in ("h", "onnx"):
        cli("export", "plain.json", f"m.{suffix}")
    expected = [Path(name).read_bytes() for name in ("plain.json", "m.h", "m.onnx")]
    script = """
        import locale, nunn
        locale.setlocale(locale.LC_ALL, "de")
        model = nunn.load("plain.json")
        model.save("m.json"), nunn.export(model, "m.h"), nunn.export(model, "m.onnx")
        print(locale.str(1.5))
    """
    assert run_python(script, LOCPATH=str(tmp_path)).startswith("1,5")
    assert [Path(name).read_bytes() for name in ("m.json", "m.h", "m.onnx")] == expected
