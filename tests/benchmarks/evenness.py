"""Looks for uneven speed: by activation, dtype, width, threads, age and number of rows."""

import multiprocessing
import statistics
import sys
import time

from training import WORKLOADS, examples, parse_work, with_nunn

MNIST = sys.argv[1] if len(sys.argv) > 1 else None


def ratios(*variants, seconds=1.0):
    """Each (work, options) against the first. They take turns, so that drift cancels."""
    epochs = [
        with_nunn(work, *examples(work, MNIST), False, **options) for work, options in variants
    ]
    times = [[] for _ in epochs]
    while len(times[0]) < 4 or sum(times[0]) < seconds:
        for epoch, record in zip(epochs, times, strict=True):
            started = time.perf_counter()
            epoch()
            record.append(time.perf_counter() - started)
    first, *others = (statistics.median(record[1:]) for record in times)
    return " ".join(f"{other / first:.2f}" for other in others)


def spin():
    while True:
        pass


def threads(label):
    for name in ["mnist", "online", "tabular", "wide", "37,91,5/64/adam", "64,200,200,1/16/sgd"]:
        work = parse_work(name)
        print(
            f"{name}, {label}: default / one thread",
            ratios((work, {"backend": "c:threads=1"}), (work, {})),
        )


def ageing(backend):
    work = WORKLOADS["mnist"]._replace(rows=6000, optimizer="adam", rate=0.003)
    x, y = examples(work, MNIST)
    epoch, times = with_nunn(work, x, y, False, backend=backend), []
    for number in range(40):
        x[:, :392] *= number < 3  # from here on, these inputs' moments only decay
        started = time.perf_counter()
        epoch()
        times.append(time.perf_counter() - started)
    early, late = statistics.median(times[3:9]), statistics.median(times[-6:])
    print(f"{backend}: late / early epochs {late / early:.2f}")


def main():
    for name, work in WORKLOADS.items():
        options = [
            {},
            {"hidden": "sigmoid"},
            {"hidden": "tanh"},
            {"hidden": "silu"},
            {"dtype": "float64"},
        ]
        print(
            f"{name}: sigmoid, tanh, silu and float64 / ReLU",
            ratios(*((work, each) for each in options)),
        )
    for width in (64, 96, 128, 256, 512):
        works = [parse_work(f"32,{size},{size},1/32/adam") for size in (width, width + 1)]
        print(f"width {width + 1} / {width}", ratios(*((work, {}) for work in works), seconds=0.5))
    for name in ("tabular", "tiny"):
        work = WORKLOADS[name]
        print(
            f"{name}: ten times the rows",
            ratios((work, {}), (work._replace(rows=10 * work.rows), {}), seconds=0.2),
        )
    ageing("c")
    ageing("numpy")
    threads("idle machine")
    busy = multiprocessing.get_context("spawn").Process(target=spin, daemon=True)
    busy.start()
    threads("one core busy")
    busy.terminate()


if __name__ == "__main__":
    main()
