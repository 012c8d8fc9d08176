"""Learns XOR, neuron by neuron. Add --watch to see it in a browser."""

import sys

import nunn

x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
net = nunn.MlpNN([2, 2, 1], learning_rate=0.4, momentum=0.9, seed=1)

if "--watch" in sys.argv:
    with nunn.LiveView(x, pause=0.05) as view:
        print("Watch at", view.url)
        net.fit(x, y, epochs=5000, target_loss=0.001, callbacks=[view])
else:
    net.fit(x, y, epochs=5000, target_loss=0.001)

print(net.predict(x).round(2).ravel())
assert net.classify(x).tolist() == y
