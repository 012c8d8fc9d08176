"""Time and peak memory at a usual size and at ten times it: python scale.py MNIST_FOLDER"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
random = np.random.default_rng(0)
table = pd.DataFrame(random.normal(size=({rows}, 10)).round(4)).add_prefix("x")
table["kind"] = random.choice(list("abcdef"), len(table))
table.assign(y=table.x0 * table.x1 + (table.kind == "a")).round(4).to_csv("t.csv", index=False)
"""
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
        for rows in (10_000, 100_000, 1_000_000):
            python(folder, "-c", TABLE.format(rows=rows))
            print(
                f"{rows:,} rows:",
                python(folder, "-m", "nunn", "train", "t.csv", "--target=y"),
                flush=True,
            )
        for width in (1000, 10_000):
            print(f"{1000 * width:,} weights:", python(folder, "-c", MODEL.format(width=width)))


if __name__ == "__main__":
    main(sys.argv[1])
