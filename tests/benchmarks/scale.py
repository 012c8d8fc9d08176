"""Time and peak memory at usual sizes and at larger ones: python scale.py MNIST_FOLDER"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nunn

IMAGES = """
import numpy as np, pathlib, sys
from nunn.images.folders import read_images
for name, array in zip(["images", "labels"], read_images(pathlib.Path(sys.argv[1]), "train")):
    array = np.concatenate([array.astype("u1")] * {times})
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    pathlib.Path("train-" + name).write_bytes(header + array.tobytes())
"""
TABLE = """
import numpy as np, pandas as pd
def block(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 9)).round(4)
    kind, shop = random.integers(6, size=rows), random.integers(200, size=rows)
    y = x[:, 0] * x[:, 1] + (kind == 0) + np.sin(3 * x[:, 2]) * x[:, 3]
    y += np.random.default_rng(99).normal(size=200)[shop] * np.tanh(x[:, 4])
    y += (x[:, 5] > x[:, 6]) * np.cos(2 * x[:, 7] + x[:, 8]) + 0.3 * random.normal(size=rows)
    names = dict(kind=np.array(list("abcdef"))[kind], shop=np.char.add("s", shop.astype(str)))
    return pd.DataFrame(x).add_prefix("x").assign(**names, y=y.round(4))
block(100_000, 1000).to_csv("new.csv", index=False)
with open("t.csv", "w") as file:
    for seed in range(max(1, {rows} // 10**6)):
        block(10**6, seed)[:{rows}].to_csv(file, index=False, header=not seed)
"""
FIT = "import nunn; nunn.fit_table('t.csv', 'y').save('m.json')"
MODEL = (
    "import nunn; nunn.MlpMatrixNN([1000, {width}, 1], backend='c').save('m'); nunn.load('m', 'c')"
)


def python(folder, *arguments):
    """Seconds and peak megabytes."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def main(mnist):
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            python(folder, "-c", IMAGES.format(times=times), Path(mnist).resolve())
            print(
                f"{60_000 * times:,} images:",
                python(folder, "-m", "nunn", "train", "."),
                flush=True,
            )
        for rows in (10_000, 100_000, 1_000_000, 2_000_000, 20_000_000):
            python(folder, "-c", TABLE.format(rows=rows))
            cost = python(folder, "-c", FIT)
            new_rows = nunn.read_table(Path(folder, "new.csv"))
            rmse = nunn.load(Path(folder, "m.json")).evaluate(new_rows)["y"]["rmse"]
            print(f"{rows:,} rows: {cost}, RMSE {rmse:.3f}", flush=True)
        for width in (1000, 10_000):
            print(f"{1000 * width:,} weights:", python(folder, "-c", MODEL.format(width=width)))


if __name__ == "__main__":
    main(sys.argv[1])
