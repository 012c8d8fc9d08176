"""Learns a 2-bit adder by backpropagation and by differences. Add --watch to see it."""

import sys
from contextlib import ExitStack

import numpy as np

import nunn

# Each row is the two bits of a, the two of b, and the three of a + b.
table = np.array([list(map(int, f"{a:02b}{b:02b}{a + b:03b}")) for a in range(4) for b in range(4)])
x, y = table[:, :4], table[:, 4:]  # strided views of one array

for gradient in ("backprop", "forward"):
    net = nunn.MlpMatrixNN(
        [4, nunn.Layer(4, "tanh"), 3],
        loss="cross_entropy",
        optimizer=nunn.Adam(learning_rate=0.1),
        gradient=gradient,
        dtype="float64",
        seed=1,  # four hidden neurons are barely enough, and some seeds get stuck
    )
    with ExitStack() as stack:
        views = [stack.enter_context(nunn.LiveView(x, pause=0.03))] if "--watch" in sys.argv else []
        history = net.fit(x, y, epochs=3000, target_loss=0.05, callbacks=views)
    right = (net.predict(x).round() == y).all(axis=1).sum()
    print(f"{gradient}: {right} of 16 sums right after {len(history.loss)} epochs")
    assert right == 16
