import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import need_program, network

from nunn.cli.topo import nunn_topo

LABELS = ["<b>x</b>", '"];evil[label="', "\\N &amp; é"]


def test_a_small_network_shows_every_neuron_with_no_graphviz(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    net = network([11, 2], output="linear")
    net.set_weights([([[-1] * 11, [1] * 11], [0, 0])])
    net.save("m.json")
    dot = cli("-l", "m.json", command=nunn_topo).out
    assert len(re.findall(r"n0_\d+ -> n1_0 \[color=.#14965a", dot)) == 11
    assert len(re.findall(r"n0_\d+ -> n1_1 \[color=.#e2328c", dot)) == 11
    assert "apt install graphviz" in cli("topo", "m.json", "m.png", status=1).err
    assert "end the name with" in cli("topo", "m.json", "m.txt", status=1).err


def test_a_large_network_is_shortened_and_shows_its_true_sizes(cli):
    network([784, *[128] * 12, 10]).save("m.json")
    dot = cli("topo", "m.json").out
    assert all(text in dot for text in ("784 input", "128 tanh", "10 softmax", "6 more layers"))
    assert dot.count("->") < 800


@pytest.mark.parametrize(
    ("suffix", "magic"),
    [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml"), ("dot", b"digraph")],
)
def test_each_format(suffix, magic, cli):
    need_program("dot")
    network().save("m.json")
    cli("--load", "m.json", "--save", f"m.{suffix}", command=nunn_topo)
    assert Path(f"m.{suffix}").read_bytes().startswith(magic)


def test_labels_stay_text_in_graphviz_and_in_a_notebook(cli):
    need_program("dot")
    (net := network(classes=LABELS)).save("m.json")
    cli("topo", "m.json", "m.svg")
    for svg in (Path("m.svg").read_bytes(), net._repr_svg_()):
        texts = {node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")}
        assert texts >= set(LABELS)
