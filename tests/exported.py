"""Runs exported models where their users would: in C, Node, a bare Python and ONNX Runtime."""

import csv
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from support import need_program

import nunn
from nunn.tables.columns.column import split_by_column
from nunn.tables.columns.schema import SchemaReader
from nunn.tables.io.objects import as_table

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Wdouble-promotion"]
WARNINGS += ["-Wfloat-equal", "-Werror"]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def c_string(text):
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'


def c_rows(rows, real):
    """Statements that fill `x`. A text goes through `level`."""

    def cell(column, value):
        if isinstance(value, str):
            return f"model_9_my_model_level({column}, {c_string(value)})"
        return f"({real}){'NAN' if value != value else float(value)}"

    return ",".join("{" + ",".join(map(cell, range(len(row)), row)) + "}" for row in rows)


def in_c(model, rows, flags=(), **options):
    nunn.export(model, "9 my-model.h", **options)
    is_double = not options and getattr(model, "dtype", "float64") == "float64"
    real = "double" if is_double else "float"
    Path("main.c").write_text(f"""
        #include <stdio.h>
        #include "9 my-model.h"
        #include "9 my-model.h"
        int main(void) {{
            {real} x[][MODEL_9_MY_MODEL_INPUTS] = {{{c_rows(rows, real)}}};
            {real} y[MODEL_9_MY_MODEL_OUTPUTS];
            for (int i = 0; i < {len(rows)}; i++, puts("")) {{
                model_9_my_model_predict(x[i], y);
                for (int j = 0; j < MODEL_9_MY_MODEL_OUTPUTS; j++) printf("%.17g ", (double)y[j]);
            }}
        }}
    """)
    output_of(need_program("cc"), "-std=c99", *WARNINGS, *flags, "main.c", "-lm")
    return np.loadtxt(output_of("./a.out").splitlines(), ndmin=2)


def in_onnx(model, feeds):
    nunn.export(model, "m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    return onnxruntime.InferenceSession("m.onnx").run(None, feeds)[0]


def _results(text, errors):
    """With `errors`, a row that is refused gives its message."""
    results = json.loads(text)
    assert errors or not any(isinstance(each, str) for each in results), results
    return results if errors else np.array(results, float)


def in_javascript(model, rows, errors=False):
    nunn.export(model, "m.mjs")
    Path("rows.json").write_text(json.dumps(json.loads(json.dumps(rows), parse_constant=_null)))
    Path("main.mjs").write_text("""
        import { readFileSync } from "node:fs";
        import { predict } from "./m.mjs";
        const attempt = (row) => { try { return predict(row) } catch (e) { return e.message } };
        console.log(JSON.stringify(JSON.parse(readFileSync("rows.json")).map(attempt)));
    """)
    return _results(output_of(need_program("node"), "main.mjs"), errors)


def _null(_):
    return None


def in_python(model, rows, errors=False):
    nunn.export(model, "m.py")
    Path("rows.pickle").write_bytes(pickle.dumps(rows))
    script = """if True:
        import json, pickle, sys
        sys.modules.update(nunn=None, nunn_backends=None)
        from m import predict
        def attempt(row):
            try:
                return predict(row).tolist()
            except (KeyError, ValueError) as error:
                return str(error)
        print(json.dumps(list(map(attempt, pickle.loads(open("rows.pickle", "rb").read())))))
    """
    return _results(output_of(sys.executable, "-B", "-c", script), errors)


def rows_of(file, separator=","):
    """Its cells, as text."""
    with Path(file).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter=separator))


def inputs_of(model, rows):
    """As C and ONNX take them: a category's text, and any other cell as a number."""
    features, _ = SchemaReader(model.schema, labelled=False).read(as_table(rows))
    by_column = {}
    by_parts = split_by_column(features.values, model.columns)
    for column, values in zip(model.columns, by_parts, strict=True):
        by_column[column.name] = (values if values.shape[1] > 1 else values[:, 0]).copy()
        if column.kind == "category":
            cells = (row[column.name] for row in rows)
            texts = ["" if cell is None or cell != cell else str(cell) for cell in cells]
            by_column[column.name] = np.array(texts, object)
    return by_column


def assert_close(found, expected, tolerance=1e-5):
    assert found.shape == expected.shape
    assert (np.abs(found - expected) <= tolerance * np.ptp(expected, axis=0)).all()


def assert_table_agrees(model, rows, expected=None):
    """Every format gives nunn's outputs for some mappings of cells."""
    expected = model.predict(rows) if expected is None else expected
    assert_close(in_javascript(model, rows), expected)
    assert_close(in_python(model, rows), expected)
    inputs = inputs_of(model, rows)
    assert_close(in_onnx(model, inputs), expected)
    by_input = [part for values in inputs.values() for part in np.atleast_2d(values.T)]
    assert_close(in_c(model, list(zip(*by_input, strict=True))), expected)
