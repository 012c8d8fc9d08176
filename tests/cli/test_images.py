import csv
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, bits, linux_only, need_backend, write_images

import nunn
from nunn.images.folders import SAMPLE, read_images


def test_the_demo_learns_digits_on_c(cli):
    need_backend("c")
    report = cli("demo").out
    assert "backend   c (" in report
    assert float(re.search(r"accuracy  ([\d.]+)%", report)[1]) > 92


def test_any_image_size_and_any_labels(images, cli):
    cli("train", images, "--out", "m.json")
    scores = json.loads(cli("evaluate", "m.json", images, "--json").out)
    assert scores["accuracy"] == 1
    assert scores["log_loss"] < 0.01
    assert re.search(r"200 +40 +100.00% +100.00%", cli("evaluate", "m.json", images).out)
    rows = list(csv.DictReader(cli("predict", "m.json", images).out.splitlines()))
    assert [row["prediction"] for row in rows] == ["3", "7", "200"] * 40
    assert (
        "shape [9, 6]"
        in cli("evaluate", "m.json", write_images(Path("other"), shape=(9, 6)), status=1).err
    )
    assert (
        "label 4"
        in cli("evaluate", "m.json", write_images(Path("other"), labels=(3, 4)), status=1).err
    )


def test_an_image_model_takes_bytes_and_pixels_as_images_or_rows(images, cli):
    cli("train", images, "--epochs", 2)
    model = nunn.load("model.json")
    pixels, _ = read_images(images, "test")
    rows = pixels.reshape(len(pixels), -1)
    expected = model.predict(rows / np.float32(255))
    assert model.image_shape == (6, 9)
    for given in (pixels, rows, pixels / 255, pixels.astype(int), pixels.tolist()):
        np.testing.assert_allclose(model.predict(given), expected, atol=1e-6)
        np.testing.assert_allclose(model.predict(given[0]), expected[0], atol=1e-6)
    mixed = np.stack([rows[0] > 100, rows[1]]).astype(np.uint8)
    np.testing.assert_allclose(model.predict(mixed)[0], model.predict(1.0 * mixed[0]), atol=1e-6)
    with pytest.raises(nunn.DataError, match="shape"):
        model.predict(pixels.transpose(0, 2, 1))


def test_training_never_reads_the_test_pair(images, cli):
    for file in images.glob("t10k*"):
        file.write_text("unreadable")
    assert "Saved" in cli("train", images, "--epochs", 1, "--patience", 1).out


def test_the_classic_recipe(cli):
    shutil.copy(ROOT / "docs/examples/classic.toml", ".")
    cli("train", "classic.toml", "--data", SAMPLE, "--epochs", 8)
    net = nunn.load("classic.json")
    assert (net.sizes, net.optimizer) == (
        (784, 300, 10),
        nunn.Sgd(learning_rate=0.025, momentum=0.5),
    )
    assert json.loads(cli("evaluate", "classic.json", SAMPLE, "--json").out)["accuracy"] > 0.85


BASE = {
    "data": '"images"',
    "epochs": 4,
    "batch_size": 16,
    "validation": 0.2,
    "layers": '[{size=4, activation="tanh"}, {activation="softmax"}]',
}


def train_with(cli, **changes):
    Path("c.toml").write_text(
        "\n".join(f"{key} = {value}" for key, value in (BASE | changes).items())
    )
    cli("train", "c.toml")
    return bits(nunn.load("model.json"))


@pytest.mark.parametrize(
    "change",
    [
        {"epochs": 3},
        {"batch_size": 7},
        {"seed": 1},
        {"shuffle": "false"},
        {"dtype": '"float64"'},
        {"loss": '"mse"'},
        {"optimizer": '{name="sgd", momentum=0.5}'},
        {"gradient": '"forward"'},
        {"schedule": '"decay"'},
        {"validation": 0.5},
        {"target_loss": 9},
        {"weight_range": "[-1, 1]"},
        {"layers": '[{activation="softmax"}]'},
        {"layers": '[{size=4, activation="tanh", dropout=0.2}, {activation="softmax"}]'},
        {"standardize": "true"},
        {"clip_norm": 0.01},
    ],
    ids=lambda change: next(iter(change)),
)
def test_each_key_changes_the_run(change, images, cli):
    assert train_with(cli) == train_with(cli) != train_with(cli, **change)


def test_paths_are_relative_to_the_config_and_flags_win(images, cli):
    Path("sub").mkdir()
    Path("sub/c.toml").write_text(
        'data = "../images"\r\nout = "m.json"\r\nepochs = 5', encoding="utf-8-sig"
    )
    cli("train", "sub/c.toml", "--epochs", 2)
    assert nunn.load("sub/m.json").epochs_trained == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("epoch = 3", "unknown key 'epoch'. Did you mean 'epochs'"),
        ('layers = [{size = 3, activaton = "relu"}]', "Did you mean 'activation'"),
        ('optimizer = {name = "adam", rate = 1}', "unknown key 'rate'"),
        ('layers = [{size = 9, activation = "relu"}]', "needs 3 outputs"),
        ("epochs = ", "not valid TOML"),
        ('out = "absent/m.json"', "cannot write"),
        ('out = "images"', "is a folder"),
        ('out = "images/train-labels-idx1-ubyte"', "is an input"),
        ('out = "c.toml"', "is an input"),
    ],
)
def test_mistakes_are_found_before_training(line, message, images, cli):
    Path("c.toml").write_text(f'data = "images"\n{line}')
    report = cli("train", "c.toml", status=1).err
    assert message in report
    assert "Training" not in report


def test_usage_errors_and_missing_data(cli):
    assert "No such option" in cli("train", "x", "--epoch", 1, status=2).err
    assert "does not exist" in cli("train", "absent", status=1).err


def test_a_failed_run_does_not_replace_a_model(images, cli):
    Path("model.json").write_text("precious")
    assert "diverged" in cli("train", images, "--optimizer", "sgd:learning_rate=1e6", status=1).err
    assert Path("model.json").read_text() == "precious"


def test_the_optimizers_state_can_be_left_out(images, cli):
    cli("train", images, "--epochs=1", "--out=whole.json")
    cli("train", images, "--epochs=1", "--no-optimizer-state")
    assert Path("model.json").stat().st_size < 0.4 * Path("whole.json").stat().st_size


def stop_training(how, *arguments):
    command = [sys.executable, "-m", "nunn", "train", SAMPLE, *map(str, arguments)]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch   3"))
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    return process.returncode


@linux_only
def test_ctrl_c_keeps_what_was_learned_and_any_earlier_model():
    Path("model.json").write_text("precious")
    assert stop_training(signal.SIGINT, "--epochs", 9999) == 130
    assert nunn.load("model.interrupted.json").epochs_trained >= 2
    assert Path("model.json").read_text() == "precious"


@pytest.mark.parametrize("extra", [[], ["--patience", 4]])
@linux_only
def test_resuming_after_a_kill_gives_the_bits_of_an_unbroken_run(extra, cli):
    flags = ["--epochs", 14, *extra]
    cli("train", SAMPLE, *flags, "--out", "whole.json")
    assert stop_training(signal.SIGKILL, *flags, "--checkpoint-seconds", 0) == -signal.SIGKILL
    assert (
        "other settings (seed"
        in cli("train", SAMPLE, *flags, "--resume", "--seed", 1, status=1).err
    )
    assert "epoch   1 " not in cli("train", SAMPLE, *flags, "--resume").err
    assert Path("model.json").read_bytes() == Path("whole.json").read_bytes()
    assert "no checkpoint" in cli("train", SAMPLE, "--resume", status=1).err
