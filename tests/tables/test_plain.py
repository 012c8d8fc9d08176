"""A network with no column names, on a table."""

import json

import numpy as np
import pandas as pd
import pytest
from support import network, write_table

import nunn
from nunn.images.folders import SAMPLE, read_images


@pytest.fixture
def digits():
    pixels, labels = (each[:200] for each in read_images(SAMPLE, "test"))
    frame = pd.DataFrame(pixels.reshape(200, -1)).add_prefix("pixel")
    return frame, pd.Series(labels, name="label")


def test_a_named_label_may_come_first_and_pixels_may_be_bytes(digit_model, digits, cli):
    pixels, labels = digits
    expected = np.mean(nunn.load(digit_model).classify(pixels.to_numpy() / 255) == labels)
    for parts, index in [([labels, pixels], False), ([pixels / 255, labels], True)]:
        pd.concat(parts, axis=1).to_csv("t.csv.gz", index=index)
        scores = json.loads(cli("evaluate", digit_model, "t.csv.gz", "--json").out)
        assert scores["accuracy"] == expected > 0.9


def test_a_last_column_that_holds_no_labels_is_refused(cli):
    network([2, 3]).save("m.json")
    write_table("t.csv", {"species": [0, 1, 2], "length": [1.5, 2, 4], "width": [0.2, 1, 1.8]})
    assert "none of the model's classes" in cli("evaluate", "m.json", "t.csv", status=1).err


@pytest.mark.parametrize("header", [True, False])
def test_a_last_column_that_looks_like_an_input_is_refused(header, digit_model, digits, cli):
    pixels, labels = digits
    pd.concat([labels.rename("Ziffer"), pixels], axis=1).to_csv("t.csv", index=False, header=header)
    flags = [] if header else ["--no-header"]
    for command in ("evaluate", "predict"):
        assert "put the target last" in cli(command, digit_model, "t.csv", *flags, status=1).err
