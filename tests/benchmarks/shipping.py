"""Times exported C headers beside nunn, and scores small models beside full ones.

    python shipping.py
    python shipping.py diamonds.csv:price credit_data.csv:Status ...

Each table's first three quarters are learned and the rest is predicted, so shuffle its rows first.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from prediction import best_seconds, network

import nunn

BUDGETS = (6000, 1500)
TIMER = """
#include <stdio.h>
#include <time.h>
#include "m.h"
int main(void) {
    static float x[M_INPUTS], y[M_OUTPUTS];
    void (*volatile predict)(const float *, float *) = m_predict;
    for (int k = 0; k < M_INPUTS; k++) x[k] = (float)(k % 7) / 7 - 0.4f;
    long calls = 0;
    for (; clock() < CLOCKS_PER_SEC / 2; calls += 1000)
        for (int k = 0; k < 1000; k++) predict(x, y);
    printf("%g", (double)clock() / CLOCKS_PER_SEC / calls);
}
"""


def header_seconds(net, folder, compiler, precision=None):
    nunn.export(net, folder / "m.h", precision=precision)
    (folder / "main.c").write_text(TIMER)
    subprocess.run([*compiler.split(), "main.c", "-lm"], cwd=folder, check=True)
    return float(subprocess.check_output(folder / "a.out"))


def one_row(sizes, folder):
    net = network(sizes)
    row = np.float32(np.arange(sizes[0]) % 7 / 7 - 0.4)
    seconds = {"nunn": best_seconds(lambda: net.predict(row))}
    for compiler in ("gcc -O2", "gcc -O2 -march=native", "clang -O2"):
        seconds[compiler] = header_seconds(net, folder, compiler)
    seconds["int8"] = header_seconds(net, folder, "gcc -O2", "int8")
    print(sizes, ", ".join(f"{name}: {own * 1e6:.2f} µs" for name, own in seconds.items()))


def small_models(file, target, folder):
    """For each budget: the error over the full model's, with int8 too, and the seconds."""
    table = pd.read_csv(file)
    cut = len(table) * 3 // 4
    task = "regression" if table[target].dtype.kind == "f" else None
    full = nunn.fit_table(table[:cut], target, task=task).evaluate(table[cut:])[target]
    key = "rmse" if "rmse" in full else "log_loss"
    found = []
    for budget in BUDGETS:
        started = time.perf_counter()
        small = nunn.fit_table(table[:cut], target, task=task, max_parameters=budget)
        seconds = time.perf_counter() - started
        loss = nunn.export(small, folder / "m.h", precision="int8", data=table[cut:]).int8_loss
        scores = loss.before[target], loss.after[target]
        points = [100 * (full.get("accuracy", 0) - own.get("accuracy", 0)) for own in scores]
        found.append([*(own[key] / full[key] for own in scores), seconds])
        print(Path(file).name, budget, np.round(found[-1], 3), "points lost", np.round(points, 1))
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        if tables := [argument.rsplit(":", 1) for argument in sys.argv[1:]]:
            results = [small_models(file, target, Path(name)) for file, target in tables]
            print("Geometric means:", np.exp(np.log(results).mean(axis=0)).round(3))
        else:
            for sizes in ([8, 64, 64, 4], [70, 75, 37, 3], [784, 300, 10]):
                one_row(sizes, Path(name))
