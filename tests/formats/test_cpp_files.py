import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, bits, examples, network

import nunn

SAVED = {
    name: (ROOT / f"tests/models/saved/cpp-{name}.json").read_text()
    for name in ("mlp", "matrix", "perceptron")
}
FIRST = {
    key: value
    for key, value in json.loads(SAVED["mlp"]).items()
    if key not in ("activations", "costFunction")
}
NET = "ann 0.1 0.5 inputs 2 0 0 topology 2 2 1 layer neuron 5e-001 2 1 -2 2 0.25 0"


@pytest.mark.parametrize(
    "text",
    [*SAVED.values(), json.dumps(FIRST | {"version": 1}), NET, "\ufeff" + NET.replace(" ", "\r\n")],
)
def test_every_format_gives_the_same_neuron_in_every_command(text, cli):
    Path("m").write_bytes(text.encode())
    net = nunn.load("m")
    assert (net.dtype, net.optimizer.learning_rate) == ("float64", 0.1)
    assert net.predict([3, 1])[0] == pytest.approx(1 / (1 + np.exp(-1.5)), rel=1e-14)
    Path("t.csv").write_text("a,b,label\n3,1,1\n0,4,0\n")
    assert json.loads(cli("evaluate", "m", "t.csv", "--json").out)["accuracy"] == 1
    assert "1 sigmoid" in cli("inspect", "m").out
    assert "n0_1 -> n1_0" in cli("topo", "m").out


def test_the_last_update_is_the_momentum():
    net = nunn.load(io.StringIO(NET))
    net.train_batch([0, 0], net.predict([0, 0]))
    assert net.get_weights()[0][0].tolist() == [[1.125, -2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NET[:-5], "cut short"),
        (NET + " neuron", "goes on after"),
        (NET.replace("-2", "x"), "a number was expected"),
        (NET.replace("2 2 1", "2 999999999 1"), "do not match"),
        (NET.replace("-2", "nan"), "NaN"),
        (SAVED["mlp"].replace('"bias"', '"b"'), "without 'bias'"),
        (SAVED["mlp"].replace('"version": 2', '"version": 3'), "version 3"),
    ],
)
def test_a_bad_file_is_explained(text, cause):
    with pytest.raises(nunn.ModelFileError, match=cause):
        nunn.load(io.StringIO(text))


@settings(max_examples=300)
@given(
    st.integers(0, 20),
    st.lists(st.sampled_from(["", "-1", "0", "3", "1e999", "9" * 30, "layer", "\0"]), max_size=2),
)
def test_any_damage_to_net_text_gives_a_model_or_a_nunn_error(at, junk):
    words = NET.split()
    words[at : at + 1] = junk
    try:
        assert nunn.load(io.StringIO(" ".join(words))).sizes == (2, 1)
    except nunn.ModelFileError as error:
        assert "cannot load" in str(error)


def test_writing_version_2():
    net = network(
        hidden="leaky_relu", output="sigmoid", optimizer="sgd:momentum=0.5", dtype="float64"
    )
    net.fit(*examples())
    nunn.export(net, "m.json")
    assert json.loads(Path("m.json").read_text()).keys() == json.loads(SAVED["mlp"]).keys()
    assert bits(nunn.load("m.json")) == bits(net)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"output": "softmax"}, "Softmax"),
        ({"hidden": "leaky_relu:leak=0.2"}, "leak=0.2"),
        ({"loss": "mae"}, "mae"),
        ({"optimizer": "adam"}, "adam"),
        ({"classes": "abc"}, "labels"),
    ],
)
def test_what_version_2_cannot_hold_is_refused(change, reason):
    with pytest.raises(nunn.ConfigError, match=f"cannot hold.*{reason}"):
        nunn.export(network(**{"output": "sigmoid", "optimizer": "sgd", **change}), "m.json")
