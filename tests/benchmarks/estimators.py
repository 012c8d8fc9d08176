"""`NunnClassifier` beside scikit-learn's MLP, both with their defaults.

    python tests/benchmarks/estimators.py FILE.joblib ...

Each file holds (X, y), shuffled. Its first three quarters are learned, and the rest is scored.
With no file, it times five epochs on 20,000 × 50,000 sparse rows instead.
"""

import resource
import sys
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score, log_loss
from sklearn.neural_network import MLPClassifier

from nunn.estimators import NunnClassifier


def seconds_to_fit(model, x, y):
    started = time.perf_counter()
    model.fit(x, y)
    return time.perf_counter() - started


def race_on_sparse_rows():
    random = np.random.default_rng(0)
    columns = random.integers(50_000, size=400_000)
    x = sparse.csr_matrix((random.random(400_000), columns, np.arange(0, 400_001, 20)))
    y = x @ random.normal(size=x.shape[1]) > 0
    for model in (
        NunnClassifier((64,), epochs=5, batch_size=32, backend="c"),
        NunnClassifier((64,), epochs=5, batch_size=200, backend="c"),
        MLPClassifier((64,), max_iter=5, batch_size=200),
    ):
        seconds = seconds_to_fit(model, x, y)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{model}: {seconds:.2f} s, accuracy {model.score(x, y):.3f}, peak {peak:.0f} MB")


def compare(file):
    x, y = joblib.load(file)
    cut = 3 * len(y) // 4
    cells = []
    for model in (NunnClassifier(), MLPClassifier(random_state=0)):
        seconds = seconds_to_fit(model, x[:cut], y[:cut])
        accuracy = accuracy_score(y[cut:], model.predict(x[cut:]))
        loss = log_loss(y[cut:], model.predict_proba(x[cut:]))
        cells.append(f"{accuracy:.1%}, {loss:.3f} in {seconds:.1f} s")
    print(
        f"| {Path(file).stem} | {len(y):,} × {x.shape[1]:,} |", " | ".join(cells), "|", flush=True
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for file in sys.argv[1:]:
        compare(file)
    if not sys.argv[1:]:
        race_on_sparse_rows()
