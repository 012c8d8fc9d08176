"""A network as a Graphviz graph."""

from itertools import pairwise
from typing import Any

import graphviz

from nunn.drawing.sketch import KEPT_AT_EACH_END, DrawnLayer, colour
from nunn.errors import ConfigError, FileError

FORMATS = ("dot", "gv", "svg", "png", "pdf")


def _text(label: str) -> Any:
    """Stays text: no escape, entity or HTML label can come of it."""
    return graphviz.escape(label.replace("&", "&amp;"))


def _graph(layers: list[DrawnLayer]) -> Any:
    font = {"fontname": "Helvetica", "fontsize": "10"}
    graph = graphviz.Digraph(
        "network",
        graph_attr={
            "rankdir": "LR",
            "splines": "line",
            "ranksep": "1.3",
            "nodesep": "0.12",
            "outputorder": "edgesfirst",
            "pad": "0.2",
        },
        node_attr={
            "shape": "circle",
            "style": "filled",
            "fillcolor": "white",
            "color": "#555555",
            "width": "0.4",
            "fixedsize": "true",
            **font,
        },
        edge_attr={"arrowhead": "none"},
    )
    plain = {"shape": "plaintext", "style": "", "fixedsize": "false"}
    for layer in layers:
        with graph.subgraph(graph_attr={"rank": "same"}) as rank:
            names = [f"n{layer.depth}_{number}" for number in layer.shown]
            for name, number, label in zip(names, layer.shown, layer.labels, strict=True):
                boxed = {
                    "shape": "box",
                    "style": "filled,rounded",
                    "fixedsize": "false",
                    "height": "0.4",
                }
                rank.node(name, _text(label or str(number)), **(boxed if label else {}))
            if layer.hidden_count:
                names.insert(KEPT_AT_EACH_END, f"gap{layer.depth}")
                rank.node(f"gap{layer.depth}", f"{layer.hidden_count:,}\\nmore", **plain)
            rank.node(
                f"title{layer.depth}",
                f"{layer.size:,} {layer.activation}",
                fontsize="13",
                **plain,
            )
            for above, below in pairwise([f"title{layer.depth}", *names]):
                rank.edge(above, below, style="invis", weight="100")
    for before, layer in pairwise(layers):
        titles = f"title{before.depth}", f"title{layer.depth}"
        if layer.between:
            graph.edge(*titles, _text(layer.between), style="dashed", **font)
        if layer.strengths is None:
            continue
        for number, row in zip(layer.shown, layer.strengths.tolist(), strict=True):
            for source, strength in zip(before.shown, row, strict=True):
                width = f"{0.5 + 1.7 * abs(strength):.2f}"
                graph.edge(
                    f"n{before.depth}_{source}",
                    f"n{layer.depth}_{number}",
                    color=colour(strength),
                    penwidth=width,
                )
    return graph


def draw(layers: list[DrawnLayer], kind: str) -> bytes:
    """The bytes of a DOT, SVG, PNG or PDF file. DOT needs no Graphviz program."""
    if kind not in FORMATS:
        raise ConfigError(
            f"cannot draw a '.{kind}' file: end the name with .dot, .svg, .png or .pdf"
        )
    graph = _graph(layers)
    if kind in ("dot", "gv"):
        return str(graph.source).encode()
    try:
        return bytes(graph.pipe(format=kind, quiet=True))
    except graphviz.ExecutableNotFound:
        raise FileError(
            f"drawing a .{kind} file needs Graphviz: install it (apt install graphviz, "
            "brew install graphviz or winget install graphviz), or write a .dot file"
        ) from None
    except graphviz.CalledProcessError as error:
        raise FileError(f"Graphviz failed: {error}. Write a .dot file instead") from None
