"""What `.ci/check-matrix` bundles with PyInstaller. It runs beside a saved `table.json`."""

import sys
from pathlib import Path

import nunn

assert sys.frozen
net = nunn.MlpMatrixNN([2, 4, 1], seed=0)
net.fit([[0, 1], [1, 0]], [0, 1], epochs=3)
assert net.path.startswith("native epoch"), net.passed_over
net.save("net.json")
assert nunn.load("net.json", "numpy").predict([0, 1]).shape == (1,)

table = nunn.load("table.json")
assert table.predict({"device": "D1", "weight": "70 kg"}) > 0
for name in ("table.h", "table.py"):  # which need the templates
    nunn.export(table, name)
    assert Path(name).stat().st_size
