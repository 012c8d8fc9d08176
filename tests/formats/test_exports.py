import subprocess
from pathlib import Path
from typing import ClassVar

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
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
from nunn.tables.schema import SchemaReader
from nunn.tables.sources.objects import as_table

WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wconversion",
    "-Wshadow",
    "-Wdouble-promotion",
    "-Werror",
]


class Everything(nunn.Activation):
    name = "everything"

    def forward(self, z):
        bent = f.where(z <= -1, f.expm1(z), f.where(z == 0, 0, f.tanh(z))) - f.minimum(z, 0.3)
        return bent + f.softplus(z) + f.log(1 + f.sqrt(abs(z)))


def in_c(model, rows, real, statements=""):
    nunn.export(model, "9 my-model.h")
    nunn.export(network(), "second.h")
    values = ",".join(
        "{" + ",".join("NAN" if v != v else f"({real}){v!r}" for v in row) + "}"
        for row in rows.tolist()
    )
    Path("main.c").write_text(
        f"""
        #include <stdio.h>
        #include "9 my-model.h"
        #include "9 my-model.h"
        #include "second.h"
        int main(void) {{
            {real} x[][MODEL_9_MY_MODEL_INPUTS] = {{{values}}}, y[MODEL_9_MY_MODEL_OUTPUTS];
            {statements}
            for (int i = 0; i < {len(rows)}; i++, puts("")) {{
                model_9_my_model_predict(x[i], y);
                for (int j = 0; j < MODEL_9_MY_MODEL_OUTPUTS; j++) printf("%.17g ", (double)y[j]);
            }}
        }}
    """.replace("NAN", "(double)NAN")
    )
    assert "alloc" not in Path("9 my-model.h").read_text()
    subprocess.run([need_program("cc"), "-std=c99", *WARNINGS, "main.c", "-lm"], check=True)
    return np.loadtxt(
        subprocess.run(["./a.out"], capture_output=True, text=True, check=True).stdout.splitlines()
    )


def in_onnx(model, feeds):
    nunn.export(model, "m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    return onnxruntime.InferenceSession("m.onnx").run(None, feeds)[0]


def exported_inputs(model, table):
    features, _ = SchemaReader(model.schema, labelled=False).read(table)
    return dict(
        zip([column.name for column in model.columns], features.values.T.copy(), strict=True)
    )


def assert_close(found, expected):
    assert (np.abs(found - expected) <= 1e-5 * np.ptp(expected, axis=0)).all()


@pytest.mark.parametrize(
    ("hidden", "output", "dtype"),
    [
        ("relu", "softmax", "float32"),
        ("silu", "sigmoid", "float64"),
        ("leaky_relu", "linear", "float32"),
        (Everything(), "tanh", "float32"),
    ],
)
def test_networks(hidden, output, dtype):
    (x, y), net = examples(), network([5, 20, 9, 3], hidden, output, dtype=dtype, classes=[0, 1, 2])
    net.fit(x, y, epochs=100)  # untrained, an output may barely move, and have no range to speak of
    assert_close(in_onnx(net, {"input": x}), net.predict(x))
    assert_close(in_c(net, x, "float" if dtype == "float32" else "double"), net.predict(x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_scalings_are_exported_and_dropout_is_not(dtype):
    unit, _ = examples()
    x = unit * np.float32([1e-3, 1, 10, 1e4, 50]) + np.float32([0, 5, 0, 1e5, 1e6])
    topology = [5, nunn.Layer(3, "relu", dropout=0.2), nunn.Layer(2, "linear")]
    net = nunn.MlpMatrixNN(topology, standardize=True, clip_norm=1, dtype=dtype, seed=0)
    net.fit(x, unit[:, :2] * [1e-3, 1e4] + [0, 3e4], epochs=5)
    assert_close(in_onnx(net, {"input": x}), net.predict(x))
    assert_close(in_c(net, x, "float" if dtype == "float32" else "double"), net.predict(x))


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
    assert_close(in_onnx(net, {"input": x}), net.predict(x))
    assert_close(in_c(net, x, "float"), net.predict(x))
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
    values = exported_inputs(model, as_table(rows))
    feeds = values | {"colour": rows.colour.fillna("").to_numpy(object)}
    assert_close(in_onnx(model, feeds), model.predict(rows))

    values["colour"][:3] = 99
    lookups = [r'"unseen"', f'"{rows.colour[1]}"'.replace('b"l\\', r"b\"l\\"), r'"b\"l\\ue*/"']
    statements = "".join(
        f"x[{k}][1] = model_9_my_model_level(1, {text});" for k, text in enumerate(lookups)
    )
    assert_close(
        in_c(model, np.column_stack(list(values.values())), "double", statements),
        model.predict(rows),
    )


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
    values = exported_inputs(model, table)
    assert_close(in_onnx(model, values | {"district": np.array(districts, object)}), expected)
    values["district"][:2] = 99
    lookups = "".join(f'x[{k}][0] = model_9_my_model_level(0, "{districts[k]}");' for k in (0, 1))
    assert_close(in_c(model, np.column_stack(list(values.values())), "double", lookups), expected)


@pytest.mark.usefixtures("always_share")
def test_a_blend_with_large_categories_and_shared_networks():
    table = table_of_shops(200)
    model = nunn.fit_table(table, ["low", "grade", "high"], effort=1, epochs=6, folds=2)
    assert [blend.targets for blend in model.blends] == [[0, 2], [1]]
    assert all(len(set(blend.weights)) > 1 for blend in model.blends)
    rows = pd.DataFrame(table).head(40)
    rows.loc[0, "shop"], rows.loc[1, "shop"] = "unseen", None
    rows.loc[2, "x"], rows.loc[3, "x"], rows.loc[4, "x"] = np.nan, -4, 4
    values = exported_inputs(model, as_table(rows))
    feeds = values | {"shop": rows.shop.fillna("").to_numpy(object)}
    assert_close(in_onnx(model, feeds), model.predict(rows))
    assert_close(in_c(model, np.column_stack(list(values.values())), "double"), model.predict(rows))


@pytest.mark.parametrize("kinds", [{"ramps": [3, 5]}, {"levels": [3, 5]}, {}])
def test_an_embedding_with_one_kind_of_input(kinds):
    x = np.random.default_rng(0).uniform(-2, 7, (60, 2)).astype("f")
    net = nunn.MlpMatrixNN([2, Embedding(columns=[0, 1], **kinds), nunn.Layer(2, "linear")], seed=0)
    assert_close(in_onnx(net, {"input": x}), net.predict(x))
    assert_close(in_c(net, x, "float"), net.predict(x))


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
