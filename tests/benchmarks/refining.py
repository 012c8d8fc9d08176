"""How close 100 epochs and then `refine` come to smooth functions, beside scikit-learn's L-BFGS.

python tests/benchmarks/refining.py
"""

import time
import warnings

import numpy as np
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nunn

ROWS = 2000


def branin(x, y):
    valley = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def ishigami(x, y, z):
    return np.sin(x) * (1 + z**4 / 10) + 7 * np.sin(y) ** 2


def friedman(a, b, c, d, e):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def piston(mass, area, volume, spring, pressure, outside, inside):
    gas = pressure * volume * outside / inside
    force = pressure * area + 19.62 * mass - spring * volume / area
    filled = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * gas / filled**2))


def borehole(radius, reach, upper, upper_head, lower, lower_head, length, conductivity):
    ratio = np.log(reach / radius)
    resistance = 1 + 2 * length * upper / (ratio * radius**2 * conductivity) + upper / lower
    return 2 * np.pi * upper * (upper_head - lower_head) / (ratio * resistance)


def damped_wave(x):
    return np.sin(12 * x) * np.exp(-x)


RANGES = {
    damped_wave: ([0], [1]),
    branin: ([-5, 0], [10, 15]),
    ishigami: ([-np.pi] * 3, [np.pi] * 3),
    friedman: ([0] * 5, [1] * 5),
    piston: ([30, 0.005, 0.002, 1000, 9e4, 290, 340], [60, 0.02, 0.01, 5000, 11e4, 296, 360]),
    borehole: (
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50000, 115600, 1110, 116, 820, 1680, 12045],
    ),
}


def with_nunn(width, method):
    def fit(x, y):
        hidden = nunn.Layer(width, "tanh")
        layers = [x.shape[1], hidden, hidden, nunn.Layer(1, "linear")]
        net = nunn.MlpMatrixNN(layers, dtype="float64", standardize=True, seed=0)
        net.fit(x, y, epochs=100, progress=False)
        if method:
            net.refine(x, y, method=method, iterations=300, progress=False)
        return net

    return fit


def with_scikit_learn(x, y):
    settings = {"activation": "tanh", "solver": "lbfgs", "alpha": 0, "tol": 0, "max_iter": 3000}
    mlp = MLPRegressor(hidden_layer_sizes=(20, 20), random_state=0, **settings)
    return make_pipeline(StandardScaler(), mlp).fit(x, y)


CONTESTANTS = {
    "Epochs alone": with_nunn(20, None),
    "`lm`": with_nunn(20, "lm"),
    "`lm`, layers of 12": with_nunn(12, "lm"),
    "`lbfgs`": with_nunn(20, "lbfgs"),
    "scikit-learn": with_scikit_learn,
}


def main():
    warnings.simplefilter("ignore")
    print("| Function | Inputs |", " | ".join(CONTESTANTS), "|")
    print("| --- " * (2 + len(CONTESTANTS)) + "|")
    for function, (low, high) in RANGES.items():
        x = np.random.default_rng(0).uniform(low, high, (2 * ROWS, len(low)))
        y = function(*x.T)
        y = (y - y.mean()) / y.std()
        cells = []
        for fit in CONTESTANTS.values():
            started = time.perf_counter()
            model = fit(x[:ROWS], y[:ROWS])
            seconds = time.perf_counter() - started
            error = np.sqrt(np.mean((model.predict(x[ROWS:]).ravel() - y[ROWS:]) ** 2))
            cells.append(f"{error:.1e} in {seconds:.1f} s".replace("e-0", "e-"))
        print(f"| {function.__name__} | {len(low)} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
