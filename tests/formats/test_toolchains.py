"""Exports under other compilers' options, on an 8-bit processor, and with cells in another case."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exported import assert_close, assert_table_agrees, c_rows, in_onnx, inputs_of, output_of
from support import examples, messy_table, need_program, network, quick_model

import nunn
from nunn.formulas import expm1, log1p, minimum

FRAME = pd.DataFrame(messy_table()).drop(columns="grade")
FRAME["shop"] = [f"Shop {k % 12}" for k in FRAME.id]
FRAME["owner"] = [f"{'ab'[k % 2]}@example.com" for k in FRAME.id]
AVR = ["-mmcu=atmega328p", "-Os", "-Wall", "-Wextra", "-Werror", "-I."]


@pytest.fixture(scope="module")
def model():
    settings = {"max_parameters": 3000, "effort": 0, "epochs": 4, "folds": 2, "gaps": [-200]}
    return nunn.fit_table(FRAME, "price", **settings)


def refusal(compiler, *flags):
    Path("main.c").write_text('#include "m.h"\n')
    command = [need_program(compiler), "-fsyntax-only", *flags, "main.c"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode
    return done.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_is_refused_for_a_table(compiler, flag, model):
    nunn.export(model, "m.h")
    assert "compile this file with -fno-fast-math" in refusal(compiler, flag)


def test_doubles_of_32_bits_are_refused(model):
    for each in (model, network(dtype="float64")):
        nunn.export(each, "m.h")
        assert "export it with --precision float32" in refusal("avr-gcc", *AVR)


def on_an_atmega(inputs, compiler):
    Path("rows.h").write_text(c_rows(inputs, "float").replace("model_9_my_model", "tiny"))
    output_of(need_program(compiler), *AVR, Path(__file__).with_name("atmega328p.c"), "-lm")
    flash, *ram = map(int, output_of("avr-size", "a.out").splitlines()[1].split()[:3])
    assert flash > 3000 and sum(ram) < 400
    command = [need_program("simavr"), "-m", "atmega328p", "-f", "16000000", "a.out"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    words = [int(word, 16) for word in re.findall("([0-9a-f]{8})[.\n]", done.stderr + done.stdout)]
    return np.uint32(words).view("f").reshape(len(inputs), -1)


@pytest.mark.filterwarnings("ignore:float32 moves")
@pytest.mark.parametrize(
    ("precision", "compiler", "tolerance"),
    [("int8", "avr-g++", 0.03), ("int8", "avr-gcc", 0.03), ("float32", "avr-gcc", 1e-3)],
)
def test_a_tables_weights_stay_in_an_atmegas_flash(precision, compiler, tolerance, model):
    export = nunn.export(model, "tiny.h", precision=precision, data=FRAME)
    assert export.weight_bytes > 2048  # its RAM
    rows = FRAME.assign(shop=FRAME.shop.str.upper()).head(6).to_dict("records")
    inputs = list(zip(*inputs_of(model, rows).values(), strict=True))
    assert_close(on_an_atmega(inputs, compiler), model.predict(rows), tolerance)


class Mixture(nunn.Activation):
    name = "mixture"

    def forward(self, z):
        return log1p(abs(z)) + expm1(minimum(z, 0))


@pytest.mark.parametrize("hidden", ["gelu", Mixture])
def test_functions_that_an_atmega_lacks(hidden):
    net, x = network([5, 40, 20, 3], hidden), examples(6)[0]
    nunn.export(net, "tiny.h")
    assert "TINY_MATH(" in Path("tiny.h").read_text().partition("#endif\n\nstatic const")[2]
    assert_close(on_an_atmega(x.tolist(), "avr-gcc"), net.predict(x), 1e-4)


def test_a_plain_network_in_int8_and_one_that_is_too_large():
    net, x = network([5, 40, 20, 1], output="linear"), examples(6)[0]
    nunn.export(net, "tiny.h", precision="int8", data=(x, net.predict(x)))
    assert_close(on_an_atmega(x.tolist(), "avr-gcc"), net.predict(x), 0.03)
    nunn.export(network([70, 100, 80, 20]), "m.h")
    assert "first 64 KB only" in refusal("avr-gcc", "-mmcu=atmega2560")


def test_no_constant_is_initialised_with_nan(model):
    nunn.export(model, "m.h")
    # As in Windows SDK 26100, where NAN is a call.
    Path("main.c").write_text("""
        #include <math.h>
        #undef NAN
        float not_a_number(void);
        #define NAN not_a_number()
        #include "m.h"
    """)
    output_of(need_program("cc"), "-fsyntax-only", "main.c")


@pytest.mark.filterwarnings("ignore:float32 moves")
@pytest.mark.parametrize("name", ["m.h", "m.mjs", "m.py", "m.onnx"])
def test_numpys_print_options_change_no_export(name, model):
    for each in (model, network()):
        nunn.export(each, name)
        usual = Path(name).read_bytes()
        with np.printoptions(legacy="1.13", precision=2, threshold=3):
            nunn.export(each, name)
        assert Path(name).read_bytes() == usual


@pytest.mark.filterwarnings("ignore::nunn.NunnWarning")
def test_every_format_matches_levels_in_any_case():
    places = ["hills", "Österreich", "AA", "aa", "São Paulo", "Inc.", None]
    table = {"place": places * 18, "owner": ["Al@b.org", "cy@d.org"] * 63}
    table["y"] = np.tile(np.arange(7.0), 18) + np.sin(np.arange(126))
    model = quick_model(table)
    cells = ["Hills", "HILLS", " Hills", "österreich", "SÃO PAULO", "aA", "aa", "Null", "other"]
    cells += ["hills.", "inc", "INC.", " HILLS ", "."]
    rows = [{"place": cell, "owner": owner} for cell in cells for owner in ("AL@B.ORG", "Cy@d.org")]
    assert_table_agrees(model, rows)
    assert in_onnx(model, {name: np.array([], object) for name in rows[0]}).shape == (0, 1)
