"""The installed plugin, named in a config file as a user would."""

import csv
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

import nunn

CONFIG = """
data = "places.csv"
target = "price"
columns = { place = "location" }
candidates = ["quick", { name = "funnel", depth = 2 }]
"""


def test_a_config_file_names_both_and_the_model_exports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    latitude, longitude = np.random.default_rng(0).uniform([-60, -180], [60, 180], (600, 2)).T
    prices = np.cos(np.radians(longitude)) + latitude / 60
    places = [f"{north:.4f}, {east:.4f}" for north, east in zip(latitude, longitude, strict=True)]
    with Path("places.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("place", "price"), *zip(places, prices, strict=True)])
    Path("run.toml").write_text(CONFIG)

    command = [sys.executable, "-m", "nunn", "train", "run.toml"]
    assert (
        "network 1-funnel-1"
        in subprocess.run(command, check=True, capture_output=True, text=True).stderr
    )
    model = nunn.load("model.json")
    assert model.scores["price"]["r2"] > 0.99
    nunn.export(model, "exported.py")
    row = {"place": "48.8566, 2.3522"}
    np.testing.assert_allclose(
        runpy.run_path("exported.py")["predict"](row), model.predict(row), rtol=1e-5
    )
