"""Times an epoch of nunn and of its peers, in float32, on a CPU or a GPU.

    python training.py                          the five workloads on the CPU
    python training.py --gpu                    the same on a CUDA GPU
    python training.py 100,77,3/48/adam         any shape, as sizes/batch/optimizer
    python training.py --chart speed.png

Each contestant has a process to itself. It runs one untimed epoch, then timed ones that include
shuffling, and the median counts. The peers need: pip install torch jax optax scikit-learn
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import time
import warnings
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

MOMENTUM = 0.5


class Work(NamedTuple):
    """ReLU hidden layers. One output is a regression, and more are a softmax."""

    sizes: tuple
    batch: int
    rows: int
    optimizer: str
    rate: float

    def flops(self):
        first, *later = (a * b for a, b in pairwise(self.sizes))
        return self.rows * (4 * first + 6 * sum(later))


WORKLOADS = {
    "mnist": Work((784, 300, 10), 100, 60_000, "sgd", 0.025),
    "online": Work((784, 300, 10), 1, 3_000, "sgd", 0.002),
    "tabular": Work((32, 64, 64, 1), 32, 64_000, "adam", 0.001),
    "tiny": Work((4, 8, 3), 16, 64_000, "sgd", 0.025),
    "wide": Work((512, 1024, 1024, 10), 256, 10_240, "adam", 0.001),
}


def parse_work(text):
    if text in WORKLOADS:
        return WORKLOADS[text]
    sizes, batch, optimizer = text.split("/")
    rows = 8192 // int(batch) * int(batch)
    return Work(tuple(map(int, sizes.split(","))), int(batch), rows, optimizer, 0.002)


def examples(work, mnist):
    """Digits for a 784-input network. Others learn to imitate a small random network."""
    inputs, outputs = work.sizes[0], work.sizes[-1]
    if (inputs, outputs) == (784, 10):
        from nunn.images.folders import read_images
        from nunn.images.mnist import fetch_mnist
        from nunn.images.pixels import Pixels

        pixels, labels = read_images(Path(mnist) if mnist else fetch_mnist(print), "train")
        rows = np.arange(work.rows) % len(labels)  # a small folder is repeated
        x, scores = Pixels(pixels, "float32")[rows], np.eye(10)[labels[rows]]
    else:
        normal = np.random.default_rng(1).standard_normal
        x = normal((work.rows, inputs), dtype=np.float32)
        scores = np.tanh(x @ normal((inputs, 16)) * inputs**-0.5) @ normal((16, outputs)) / 2
    y = scores if outputs == 1 else scores == scores.max(axis=1, keepdims=True)
    return x, y.astype(np.float32)


def with_nunn(work, x, y, gpu, backend=None, hidden="relu", dtype="float32"):
    import nunn

    *middle, outputs = work.sizes[1:]
    layers = [nunn.Layer(size, hidden) for size in middle]
    layers.append(nunn.Layer(outputs, "linear" if outputs == 1 else "softmax"))
    optimizer = nunn.Adam(learning_rate=work.rate)
    if work.optimizer == "sgd":
        optimizer = nunn.Sgd(learning_rate=work.rate, momentum=MOMENTUM)
    backend = backend or ("cupy" if gpu else "c")
    net = nunn.MlpMatrixNN(
        [x.shape[1], *layers], optimizer=optimizer, backend=backend, dtype=dtype, seed=0
    )
    x, y = x.astype(dtype, copy=False), y.astype(dtype, copy=False)
    if gpu and net.backend.name == "cupy":
        import cupy

        x, y = cupy.asarray(x), cupy.asarray(y)
    return lambda: net.fit(x, y, batch_size=work.batch, progress=False).loss[0]


def with_torch(work, x, y, gpu, graph=False):
    import torch
    from torch.nn import functional

    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("highest")
    device, regression = "cuda" if gpu else "cpu", work.sizes[-1] == 1
    layers = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in pairwise(work.sizes)).to(device)
    if work.optimizer == "sgd":
        optimizer = torch.optim.SGD(layers.parameters(), work.rate, MOMENTUM, fused=True)
    else:
        optimizer = torch.optim.Adam(layers.parameters(), work.rate, fused=True, capturable=graph)
    x, y = (torch.as_tensor(a, device=device) for a in (x, y if regression else y.argmax(axis=1)))
    order = torch.arange(work.rows, device=device)

    def run(rows):
        losses = []
        for a, target in zip(x[rows].split(work.batch), y[rows].split(work.batch), strict=True):
            for layer in layers[:-1]:
                a = layer(a).relu_()
            loss = (functional.mse_loss if regression else functional.cross_entropy)(
                layers[-1](a), target
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    if not graph:
        return lambda: run(torch.randperm(work.rows, device=device)).item()
    with torch.cuda.stream(torch.cuda.Stream()):  # capture needs a warm-up on a side stream
        torch.cuda.synchronize()
        run(order[: 3 * work.batch])
    torch.cuda.synchronize()
    with torch.cuda.graph(whole_epoch := torch.cuda.CUDAGraph()):
        mean = run(order)

    def replay(kept=run):  # the graph holds no references to the tensors that it uses
        torch.randperm(work.rows, out=order)
        whole_epoch.replay()
        return mean.item()

    return replay


def with_jax(work, x, y, gpu, unroll=1):
    os.environ["JAX_PLATFORMS"] = "cuda" if gpu else "cpu"
    import jax
    import optax

    jax.config.update("jax_default_matmul_precision", "highest")
    draw, key = jax.nn.initializers.lecun_normal(), jax.random.key(0)
    layers = [(draw(key, pair), jax.numpy.zeros(pair[1])) for pair in pairwise(work.sizes)]
    rule = optax.sgd(work.rate, MOMENTUM) if work.optimizer == "sgd" else optax.adam(work.rate)
    criterion = optax.l2_loss if work.sizes[-1] == 1 else optax.softmax_cross_entropy

    @jax.value_and_grad
    def cost(layers, a, target):
        for number, (weights, bias) in enumerate(layers):
            a = (jax.nn.relu(a) if number else a) @ weights + bias
        return criterion(a, target).mean()

    @partial(jax.jit, donate_argnums=0)
    def scan(carried, x, y, batches):
        def update(carried, rows):
            layers, moments = carried
            loss, gradient = cost(layers, x[rows], y[rows])
            change, moments = rule.update(gradient, moments)
            return (optax.apply_updates(layers, change), moments), loss

        carried, losses = jax.lax.scan(update, carried, batches, unroll=unroll)
        return carried, losses.mean()

    carried, data, random = (
        [(layers, rule.init(layers))],
        jax.device_put((x, y)),
        np.random.default_rng(0),
    )

    def epoch():
        batches = random.permutation(work.rows).astype(np.int32).reshape(-1, work.batch)
        carried[0], loss = scan(carried[0], *data, batches)
        return float(loss)

    return epoch


def with_sklearn(work, x, y, gpu):
    from sklearn import neural_network

    warnings.simplefilter("ignore")
    settings = {"solver": work.optimizer, "batch_size": work.batch, "learning_rate_init": work.rate}
    settings |= {"alpha": 0, "momentum": MOMENTUM, "nesterovs_momentum": False}
    if work.sizes[-1] == 1:
        model = neural_network.MLPRegressor(hidden_layer_sizes=work.sizes[1:-1], **settings)
        return lambda: model.partial_fit(x, y.ravel()).loss_
    model = neural_network.MLPClassifier(work.sizes[1:-1], **settings)
    fit = partial(model.partial_fit, x, y.argmax(axis=1), classes=range(work.sizes[-1]))
    return lambda: fit().loss_


CONTESTANTS = {
    "nunn": with_nunn,
    "nunn-numpy": partial(with_nunn, backend="numpy"),
    "nunn-opencl": partial(with_nunn, backend="opencl"),
    "jax": with_jax,
    "jax-unrolled": partial(with_jax, unroll=8),
    "torch": with_torch,
    "torch-graph": partial(with_torch, graph=True),
    "sklearn": with_sklearn,
}
ON_CPU = ["nunn", "jax", "jax-unrolled", "torch", "sklearn", "nunn-numpy"]
ON_GPU = ["nunn", "jax", "jax-unrolled", "torch", "torch-graph"]


def median_seconds(epoch, at_least=1.0):
    first, seconds = epoch(), []
    while len(seconds) < 3 or sum(seconds) < at_least:
        started = time.perf_counter()
        last = epoch()
        seconds.append(time.perf_counter() - started)
    if not last < first:
        raise RuntimeError(f"the loss went from {first} to {last}")
    return statistics.median(seconds)


def _time_contestant(sender, name, work, mnist, gpu):
    try:
        sender.send(median_seconds(CONTESTANTS[name](work, *examples(work, mnist), gpu)))
    except Exception as error:
        print(f"{name} failed: {error!r:.300}", file=sys.stderr)


def time_alone(name, work, options):
    """In a process of its own. None if it fails, crashes or is too slow, which stops no other."""
    context = multiprocessing.get_context("spawn")
    results, sender = context.Pipe(duplex=False)
    arguments = sender, name, work, options.mnist, options.gpu
    process = context.Process(target=_time_contestant, args=arguments)
    process.start()
    process.join(options.limit)
    process.kill()
    return results.recv() if results.poll() else None


def speed_up(times):
    peers = [seconds for name, seconds in times.items() if not name.startswith("nunn")]
    return min(peers) / times["nunn"] if peers and "nunn" in times else float("nan")


def draw_chart(results, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 2.8), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for panel, (workload, times) in zip(panels, results.items(), strict=True):
        colours = ["#0b7f62" if name.startswith("nunn") else "#b4b9c2" for name in times]
        milliseconds = [seconds * 1e3 for seconds in times.values()]
        panel.bar_label(
            panel.barh(list(times), milliseconds, color=colours),
            fmt=lambda ms: f"{ms:,.{int(ms < 10)}f}",
            padding=3,
        )
        panel.set(
            title=f"{workload}: {speed_up(times):.1f}×",
            xticks=[],
            xlim=(0, max(milliseconds) * 1.3),
        )
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("milliseconds an epoch, and nunn's speed-up over the fastest peer", size=10)
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, help="these contestants")
    parser.add_argument("--limit", type=float, help="the most seconds for each measurement")
    parser.add_argument("--mnist", help="a folder of IDX files, in place of a download")
    parser.add_argument("--chart", help="a picture to write")
    options = parser.parse_args()
    names, results = options.only or (ON_GPU if options.gpu else ON_CPU), {}
    print("| ms an epoch |", " | ".join(names), "| speed-up | GFLOP/s |")
    print("| --- " * (len(names) + 3) + "|")
    for workload in options.workloads:
        work, times = parse_work(workload), results.setdefault(workload, {})
        for name in names:
            if seconds := time_alone(name, work, options):
                times[name] = seconds
        cells = " | ".join(
            f"{times[name] * 1e3:,.1f}" if name in times else "failed" for name in names
        )
        rate = work.flops() / times.get(names[0], np.nan) / 1e9
        print(f"| {workload} | {cells} | {speed_up(times):.2f}× | {rate:,.0f} |", flush=True)
    if options.chart:
        draw_chart(results, options.chart)
    return any(len(times) < len(names) for times in results.values())


if __name__ == "__main__":
    sys.exit(main())
