"""C headers in float32 and int8, and the small models that they are for."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exported import WARNINGS, assert_close, c_rows, in_c, inputs_of, output_of
from support import examples, messy_table, need_program, network, quick_model, write_table

import nunn
from nunn.formats.exported_model import exported_model
from nunn.formats.quantizing import quantized

CORTEX_M4F = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"]


def sensors(rows, seed):
    random = np.random.default_rng(seed)
    z = random.normal(size=(rows, 12))
    scores = np.tanh(z @ np.random.default_rng(7).normal(size=(12, 9)) / 2)
    scores = scores @ np.random.default_rng(8).normal(size=(9, 4)) + z[:, :4] * z[:, 4:8] / 2
    frame = pd.DataFrame(((z + 3) * np.logspace(-2, 3, 12)).astype("f")).add_prefix("sensor")
    return frame.assign(state=np.array(["idle", "walk", "run", "fall"])[scores.argmax(axis=1)])


@pytest.fixture(scope="module")
def small():
    return nunn.fit_table(sensors(2000, 0), "state", max_parameters=6000, effort=0, epochs=12)


@pytest.mark.parametrize(("precision", "most_bytes"), [("float32", 32_000), ("int8", 14_000)])
def test_on_a_cortex_m4f(small, precision, most_bytes):
    rows = sensors(500, 1)
    export = nunn.export(small, "sensors.h", precision=precision, data=rows)
    assert "double" not in Path("sensors.h").read_text()
    values = rows.drop(columns="state").to_numpy()

    def build(count):
        listed = c_rows(values[:count].tolist(), "float")
        Path("rows.h").write_text(f"static const float rows[][12] = {{{listed}}};")
        placing = "-Wl,--section-start=.vectors=0,--defsym=_stack_top=0x20010000"
        source = Path(__file__).with_name("cortex_m4f.c")
        options = [*CORTEX_M4F, *WARNINGS, "-I.", "-nostartfiles", "--specs=nano.specs", placing]
        output_of(need_program("arm-none-eabi-gcc"), *options, source, "-lm")

    build(1)
    text, data = output_of("arm-none-eabi-size", "a.out").splitlines()[1].split()[:2]
    assert export.weight_bytes < int(text) + int(data) < most_bytes
    assert not re.search(r"__aeabi_(d|\w+2d)", output_of("arm-none-eabi-nm", "a.out"))

    build(len(rows))
    board = ["-M", "mps2-an386", "-nic", "none", "-nographic", "-semihosting", "-kernel", "a.out"]
    command = [need_program("qemu-system-arm"), *board]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
    )
    *words, stack = (int(word, 16) for word in re.findall("^[0-9a-f]{8}$", done.stderr, re.M))
    found = np.uint32(words).view("f").reshape(len(rows), 4)
    assert export.stack_bytes / 2 < stack <= export.stack_bytes
    assert_close(found, small.predict(rows), 1e-5 if precision == "float32" else 0.05)
    if precision == "int8":
        accuracy = (np.array(small.targets[0].classes)[found.argmax(axis=1)] == rows.state).mean()
        before, after, _ = export.int8_loss
        assert before["state"]["accuracy"] == small.evaluate(rows)["state"]["accuracy"]
        assert after["state"]["accuracy"] == accuracy > before["state"]["accuracy"] - 0.01


@pytest.mark.filterwarnings("ignore:float32 moves")
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("int8", 0.02)])
def test_every_kind_of_column_without_a_double(precision, tolerance):
    frame = pd.DataFrame(messy_table())
    frame["shop"] = [f"shop {k % 20}" for k in frame.id]
    frame["line"] = frame["size"].fillna(1e5) * 2 - 2e5 + np.sin(frame.id)
    model = nunn.fit_table(frame, ["price", "grade", "line"], epochs=10, folds=2)
    rows = frame.head(60).to_dict("records")
    inputs = list(zip(*inputs_of(model, rows).values(), strict=True))
    assert_close(in_c(model, inputs, precision=precision), model.predict(rows), tolerance)
    assert "double" not in Path("9 my-model.h").read_text()


def test_int8_is_what_it_reports_and_calibration_helps():
    random = np.random.default_rng(0)
    x = (random.normal(size=(400, 4)) @ random.normal(size=(4, 40)) + 1).astype("f")
    net = network([40, 50, 3], hidden="relu", output="linear")
    y = net.predict(x)
    flags = ["-O2", "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    found = in_c(net, x, flags, precision="int8", data=(x, y))
    assert_close(found, quantized(exported_model(net), x.astype(float)).graph.run(x), 1e-4)
    loss = nunn.export(net, "m.h", precision="int8", data=(x, y)).int8_loss
    errors = np.sqrt(np.mean((found - y) ** 2, axis=0))
    assert [own["rmse"] for own in loss.after.values()] == pytest.approx(errors, rel=0.02)
    assert np.isnan(in_c(net, [[np.nan] * 40], flags, precision="int8", data=(x, y))).all()
    with pytest.warns(UserWarning, match="neither calibrated nor scored"):
        assert errors.mean() < np.std(in_c(net, x, precision="int8") - y) / 2


@pytest.mark.filterwarnings("ignore:int8 is neither")
def test_int8_keeps_inputs_of_any_units_and_never_overflows():
    units = np.logspace(-4, 4, 2000)
    net = network([2000, 2], output="linear")
    net.set_weights([([1 / units, -1 / units], [0, 0])])
    x = np.linspace(0.5, 1, 4)[:, None] * units
    assert_close(in_c(net, x, precision="int8"), net.predict(x), 1e-3)


def test_float32_is_refused_or_doubted_where_it_loses_digits():
    seconds = np.arange(200) * 37 % 200
    y = np.sin(seconds / 30)
    model = quick_model({"moment": 1.7e9 + seconds, "other": y**2, "y": y}, epochs=20)
    for precision in ("float32", "int8"):
        with pytest.raises(nunn.ConfigError, match="close values of 'moment'"):
            nunn.export(model, "m.h", precision=precision)
    assert not Path("m.h").exists()
    model = quick_model({"east": 122.1 + seconds / 3e3, "y": y}, epochs=20)
    with pytest.warns(UserWarning, match="close values of 'east'"):
        nunn.export(model, "m.h", precision="float32")
    with pytest.raises(nunn.ConfigError, match="a target is large"):
        nunn.export(quick_model({"x": y, "y": 1.7e9 + 9 * y}), "m.h", precision="float32")

    net = network([1, 4, 1], output="linear", standardize=True)
    net.fit(1.7e9 + seconds[:, None], y)
    for name in ("m.h", "m.onnx"):
        with pytest.raises(nunn.ConfigError, match="dtype='float64'"):
            nunn.export(net, name)


@pytest.mark.filterwarnings("error")
def test_a_large_constant_column_loses_nothing():
    x, _ = examples()
    x[:, 0] = 5e6
    net = network([5, 8, 1], output="linear", standardize=True)
    net.fit(x, x[:, 1], epochs=20)
    assert_close(in_c(net, x), net.predict(x))


@pytest.mark.filterwarnings("error")
def test_values_that_only_rounding_tells_apart_share_a_knot():
    x = np.tile([0.1, 0.3, 0.1 + 0.2, 0.7], 100)
    model = quick_model({"x": x, "y": np.sin(9 * x)}, task="regression", epochs=20)
    assert len(model.columns[0].type.scalings[0].knots) == 3
    assert_close(in_c(model, x[:4, None], precision="float32"), model.predict(x[:4, None]))


@pytest.mark.parametrize("precision", [None, "int8"])
@pytest.mark.filterwarnings("ignore:int8 is neither")
def test_the_layers_vectorise_at_o2(precision):
    nunn.export(network([70, 75, 37, 3], hidden="relu"), "m.h", precision=precision)
    Path("m.c").write_text('#include "m.h"\nvoid f(const float *x, float *y) { m_predict(x, y); }')
    output_of(need_program("gcc"), "-O2", "-c", "-fopt-info-vec=notes.txt", "m.c")
    lines = Path("m.h").read_text().splitlines()
    numbers = re.findall(r"m\.h:(\d+).*loop vectorized", Path("notes.txt").read_text())
    assert any(re.search(r"\+= .*w\[[ik]\]", lines[int(number) - 1]) for number in numbers)


def test_the_command_prints_sizes_and_the_score_that_is_lost(cli, small, digit_model):
    small.save("small.json")
    sensors(300, 1).to_csv("rows.csv", index=False)
    out = cli("export", "small.json", "m.h", "--precision=int8", "--data=rows.csv").out
    assert re.search(r"take [\d,]+ bytes. m_predict needs about [\d,]+ bytes of stack", out)
    assert re.search(r"On 300 rows.* accuracy from \d\d\.\d\d% to.*'state'", out)
    done = cli("export", "small.json", "m.h", "--precision=int8")
    assert "synthetic rows" in done.out and "--data" in done.err
    assert "bytes" in cli("export", "small.json", "m.mjs").out

    digits = nunn.images.folders.SAMPLE
    out = cli("export", digit_model, "d.h", "--precision=int8", f"--data={digits}").out
    before, after = map(float, re.search(r"from (\S+)% to (\S+)%", out).groups())
    assert before > 90 and after == pytest.approx(before, abs=0.3)

    x, y = examples()
    network().save("plain.json")
    write_table("plain.csv", {**dict(zip("abcde", x.T, strict=True)), "label": y})
    assert (
        "On 60 rows"
        in cli("export", "plain.json", "m.h", "--precision=int8", "--data=plain.csv").out
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m.js", {}, r"\.mjs"),
        ("m.h", {"precision": "int4"}, "'float32' or 'int8'"),
        ("m.onnx", {"precision": "int8"}, "only a C header"),
        ("m.h", {"data": examples()}, "choose one"),
        ("m.h", {"precision": "int8", "data": examples()[0]}, r"pair \(x, y\)"),
    ],
)
def test_wrong_choices(name, options, message):
    with pytest.raises(nunn.ConfigError, match=message):
        nunn.export(network(), name, **options)
