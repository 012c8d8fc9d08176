"""How much of the kernels' speed the whole of a default `fit_table` keeps.

    python fitting.py diamonds.csv:price credit_data.csv:Status ...

The work is the matrix products of every training step. The kernels alone do the same steps on one
core, in a plain network of the same widths and batches, with ReLU and no embedding.
"""

import sys
import time
import warnings
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean

import pandas as pd
from training import Work, examples, with_nunn

import nunn
from nunn.cores import usable_cores
from nunn_backends.c.program import NativeProgram

TRAIN = NativeProgram.train


@cache
def kernels_alone(sizes, batch):
    """In FLOP/s."""
    work = Work(sizes, batch, 200 * batch, "adam", 0.001)
    epoch = with_nunn(work, *examples(work, None), False, "c:threads=1")
    seconds = []
    for _ in range(4):
        started = time.perf_counter()
        epoch()
        seconds.append(time.perf_counter() - started)
    return work.flops() / min(seconds)


def timed_fit(frame, target, cores):
    """Its seconds, and its FLOP by the widths and the batch size."""
    calls = []

    def train(program, data, order, batch, steps):
        sizes = program.plan.layer_sizes
        weights = sum(a * b for a, b in pairwise(sizes))
        calls.append(((sizes, batch), 6 * weights * len(order)))  # the embedding needs a delta too
        return TRAIN(program, data, order, batch, steps)

    time.sleep(0.3)  # until the threads of NumPy's last product have stopped spinning
    NativeProgram.train = train
    started = time.perf_counter()
    nunn.fit_table(frame, target, seed=0, n_jobs=1 if cores == 1 else -1)
    seconds = time.perf_counter() - started
    NativeProgram.train = TRAIN
    flops = Counter()
    for shape, count in calls:
        flops[shape] += count
    return seconds, flops


def report(file, target):
    frame = pd.read_csv(file)
    frame = frame[: 3 * len(frame) // 4]
    nunn.fit_table(frame[:200], target, effort=0, epochs=1)  # imports what it needs
    line, figures = f"{Path(file).name.partition('.')[0]}, {len(frame):,} rows", []
    for cores in (1, usable_cores()):
        seconds, flops = timed_fit(frame, target, cores)
        alone = sum(count / kernels_alone(*shape) for shape, count in flops.items())
        share, speed = alone / cores / seconds, flops.total() / cores / seconds / 1e9
        line += f"; on {cores}: {seconds:.2f} s, {speed:.0f} GFLOP/s a core, {share:.0%}"
        figures += [speed, share]
    print(line, flush=True)
    return figures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    figures = [report(*table.rsplit(":", 1)) for table in sys.argv[1:]]
    print("geometric means:", *(f"{geometric_mean(own):.2f}" for own in zip(*figures, strict=True)))
