"""What many tests share."""

import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import nunn
from nunn.tables.columns.detection import decide_input
from nunn.tables.columns.reader import CellReader
from nunn.tables.config import TableConfig
from nunn.tables.fit import TableRun
from nunn.tables.io.objects import as_table
from nunn.tables.preparation.prepare import prepare

ROOT = Path(__file__).parent.parent
HOSTILE = "<img src=x onerror=a>"
PATHS = {
    "numpy": "default program",
    "c": "native epoch",
    "opencl": "OpenCL epoch",
    "cupy": "CUDA epoch",
}
RECORDED_PATHS = {
    "numpy": "default program",
    "c": "recorded step (",
    "opencl": "recorded step (OpenCL queue)",
    "cupy": "recorded step (CUDA graph)",
}


def lacking(what):
    """CI installs everything but a GPU, so there a missing piece is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="it needs Linux's processes or files"
)


def need_program(name):
    return shutil.which(name) or lacking(f"{name} is not installed")


@cache
def why_unavailable(backend):
    try:
        nunn.get_backend(backend)
    except nunn.BackendError as error:
        return str(error)
    return None


def need_backend(name):
    if reason := why_unavailable(name):
        (pytest.skip if name == "cupy" else lacking)(reason)
    return name


def available_backends():
    return [name for name in PATHS if not why_unavailable(name)]


def network(sizes=(5, 8, 3), hidden="tanh", output="softmax", **settings):
    """A seeded network, checked to be on its backend's own path."""
    layers = [*(nunn.Layer(size, hidden) for size in sizes[1:-1]), nunn.Layer(sizes[-1], output)]
    net = nunn.MlpMatrixNN([sizes[0], *layers], **{"seed": 0, **settings})
    if "gradient" not in settings:
        assert net.path.startswith(PATHS[net.backend.name])
    return net


def examples(rows=60, inputs=5, classes=3, seed=0):
    """Inputs, and labels that a network can learn."""
    x = np.random.default_rng(seed).standard_normal((rows, inputs)).astype(np.float32)
    return x, (x @ np.random.default_rng(9).standard_normal((inputs, classes))).argmax(axis=1)


def to_edit(text):
    """A model file's document, without the checksum that would refuse every change."""
    document = json.loads(text)
    document.pop("checksum", None)
    return document


def flat(weights):
    return np.concatenate([np.ravel(array) for pair in weights for array in pair])


def bits(net):
    return flat(net.get_weights()).tobytes()


def idx_bytes(array):
    code = {"uint8": 0x08, "int32": 0x0C, "float32": 0x0D}[array.dtype.name]
    header = bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_images(folder, labels=(3, 7, 200), shape=(6, 9), count=120):
    """A folder in which each label lights up one row of pixels."""
    folder.mkdir(exist_ok=True)
    for seed, split in enumerate(["train", "t10k"]):
        random = np.random.default_rng(seed)
        numbers = np.arange(count) % len(labels)
        pixels = random.integers(0, 80, (count, *shape), dtype=np.uint8)
        pixels[np.arange(count), numbers] = 255
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(pixels)))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(idx_bytes(np.uint8(labels)[numbers]))
    return folder


def run_python(code, *, prefix=(), cwd=None, timeout=300, **environment):
    """The output of a script in a fresh process."""
    done = subprocess.run(
        [*prefix, sys.executable, "-c", textwrap.dedent(code)],
        env={**os.environ, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


PEAK_MEMORY = "int(next(x for x in open('/proc/self/status') if 'VmHWM' in x).split()[1])"
"""In a script, its own peak. `ru_maxrss` would start from that of the process that ran it."""


def read_cells(table, name, kind=None):
    """A column's values, as training would read them."""
    own = decide_input(table, name, kind)
    others = [decide_input(table, each, None) for each in table.columns if each != name]
    numbers = [each for each in others if getattr(each, "kind", None) == "number"]
    return CellReader([own, *numbers]).read(table)[:, 0].tolist()


def write_table(name, columns, separator=","):
    """Writes cells exactly as they are given, and reads the file."""
    rows = [columns, *zip(*columns.values(), strict=True)]
    with Path(name).open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows(rows)
    return nunn.read_table(name)


def quick_model(data, target="y", **settings):
    """For a test of what is read, not of what is learned."""
    return nunn.fit_table(data, target, **{"epochs": 2, "folds": 1, "n_jobs": 1, **settings})


def table_run(data, targets, validation=None, **settings):
    """Untrained, for a test that looks at its networks or its splits."""
    return TableRun(
        prepare(as_table(data), targets, TableConfig(**settings), validation=validation)
    )


def messy_table(rows=240, seed=0):
    """Every kind of column, with two targets that depend on them."""
    random = np.random.default_rng(seed)
    size, colour = (
        random.normal(1e5, 300, rows).round(2),
        random.choice(["red", "green", 'b"l\\ue*/'], rows),
    )
    days, member = random.integers(0, 900, rows), random.random(rows) < 0.5
    score = np.abs(size - 1e5) / 300 + (colour == "red") + member + np.sin(days / 58.13)
    return {
        "id": list(range(rows)),
        "size": [None if k % 17 == 3 else value for k, value in enumerate(size.tolist())],
        "colour": [None if k % 19 == 5 else value for k, value in enumerate(colour.tolist())],
        "member": member.tolist(),
        "day": (np.datetime64("2021-01-01") + days).astype(str).tolist(),
        "planet": ["Earth"] * rows,
        "remark": [f"a remark of some length, number {k}" for k in range(rows)],
        "price": (score * 1e-3).round(7).tolist(),
        "grade": np.where(score > 2.2, "=HIGH()", np.where(score > 1.2, "mid", "low")).tolist(),
    }


def table_of_shops(rows, shops=20, seed=0):
    """A large category, a threshold, and three targets of which two are much alike."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows))
    shop = random.integers(shops, size=rows)
    signal = np.sin(7.0 * shop) + (x > 0.3) + z / 2
    low, high, hidden = signal + random.normal(0, 0.3, (3, rows))
    return {
        "x": x,
        "z": z,
        "shop": [f"shop {number}" for number in shop],
        "low": low,
        "high": 10 + 2 * high,
        "grade": np.array(["poor", "fair", "good"])[np.digitize(hidden, [0, 1])],
    }
