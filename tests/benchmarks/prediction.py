"""Times prediction and one-row updates, beside hand-written NumPy and ONNX Runtime."""

import tempfile
import timeit
from pathlib import Path

import numpy as np

import nunn


def best_seconds(call):
    number, _ = timeit.Timer(call).autorange()
    return min(timeit.repeat(call, number=number, repeat=5)) / number


def network(sizes):
    hidden = [nunn.Layer(size, "relu") for size in sizes[1:-1]]
    return nunn.MlpMatrixNN(
        [sizes[0], *hidden, nunn.Layer(sizes[-1], "linear")], backend="c", seed=0
    )


def one_row():
    net = network([8, 64, 64, 4])
    (w1, b1), (w2, b2), (w3, b3) = net.get_weights()
    row, target = np.linspace(-1, 1, 8, dtype=np.float32), np.ones(4, np.float32)
    calls = {
        "hand-written NumPy": lambda: (
            w3 @ np.maximum(w2 @ np.maximum(w1 @ row + b1, 0) + b2, 0) + b3
        ),
        "net.predict(row)": lambda: net.predict(row),
        "net.train_batch(row, target)": lambda: net.train_batch(row, target),
    }
    for name, call in calls.items():
        print(f"8-64-64-4, one row: {name} {best_seconds(call) * 1e6:.2f} µs")


def batch(sizes, rows):
    import onnxruntime

    net = network(sizes)
    x = np.random.default_rng(0).standard_normal((rows, sizes[0]), dtype=np.float32)
    ours = best_seconds(lambda: net.predict(x))
    with tempfile.TemporaryDirectory() as folder:
        nunn.export(net, Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"))
    theirs = best_seconds(lambda: session.run(None, {"input": x}))
    shape = "-".join(map(str, sizes))
    print(f"{shape}, {rows:,} rows: nunn {ours * 1e3:.2f} ms, ONNX Runtime {theirs * 1e3:.2f} ms")


if __name__ == "__main__":
    one_row()
    batch([8, 64, 64, 4], 10_000)
    batch([784, 300, 10], 10_000)
    batch([512, 1024, 1024, 10], 4_096)
