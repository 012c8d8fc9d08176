"""A network with no column names, on a table."""

import json

import numpy as np
import pandas as pd
import pytest

import nunn
from nunn.data.images import SAMPLE, read_images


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


@pytest.mark.parametrize("header", [True, False])
def test_a_last_column_that_looks_like_an_input_is_refused(header, digit_model, digits, cli):
    pixels, labels = digits
    pd.concat([labels.rename("Ziffer"), pixels], axis=1).to_csv("t.csv", index=False, header=header)
    flags = [] if header else ["--no-header"]
    for command in ("evaluate", "predict"):
        assert "put the target last" in cli(command, digit_model, "t.csv", *flags, status=1).err
