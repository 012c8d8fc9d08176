"""What dropout, clipping and standardizing add to an epoch of the `tabular` workload."""

import argparse
import time

import numpy as np

import nunn

SIZES, BATCH_SIZE = (32, 64, 64, 1), 32
SETTINGS = {
    "plain": {},
    "dropout 0.1": {"dropout": 0.1},
    "clipping, never reached": {"clip_norm": 1e6},
    "clipping, in every step": {"clip_norm": 1e-3},
    "standardize": {"standardize": True},
}


def network(backend, dropout=0, **settings):
    hidden = [nunn.Layer(size, "relu", dropout=dropout) for size in SIZES[1:-1]]
    topology = [SIZES[0], *hidden, nunn.Layer(SIZES[-1], "linear")]
    return nunn.MlpMatrixNN(topology, backend=backend, seed=0, **settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="c")
    parser.add_argument("--rows", type=int, default=64_000)
    parser.add_argument("--epochs", type=int, default=40)
    arguments = parser.parse_args()
    x = np.random.default_rng(0).standard_normal((arguments.rows, SIZES[0]), dtype=np.float32)
    y = np.tanh(x[:, :4]).sum(axis=1)
    nets = {name: network(arguments.backend, **settings) for name, settings in SETTINGS.items()}
    seconds = {name: [] for name in nets}
    for _ in range(arguments.epochs):  # in turns, so that the machine's drift hits all alike
        for name, net in nets.items():
            started = time.perf_counter()
            net.fit(x, y, batch_size=BATCH_SIZE, progress=False)
            seconds[name].append(time.perf_counter() - started)
    plain = np.median(seconds["plain"])
    for name, net in nets.items():
        median = np.median(seconds[name])
        print(f"{name:24} {1e3 * median:7.2f} ms  {median / plain - 1:+4.0%}  {net.path}")


if __name__ == "__main__":
    main()
