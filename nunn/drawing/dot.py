"""A network as a Graphviz graph."""

from itertools import pairwise
from typing import Any

import graphviz

from nunn.drawing.sketch import KEPT_AT_EACH_END, Column, colour
from nunn.errors import ConfigError, FileError

FORMATS = ("dot", "gv", "svg", "png", "pdf")


def _text(label: str) -> Any:
    """Stays text: no escape, entity or HTML label can come of it."""
    return graphviz.escape(label.replace("&", "&amp;"))


def _graph(columns: list[Column]) -> Any:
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
    for column in columns:
        with graph.subgraph(graph_attr={"rank": "same"}) as rank:
            names = [f"n{column.depth}_{number}" for number in column.shown]
            for name, number, label in zip(names, column.shown, column.labels, strict=True):
                boxed = {
                    "shape": "box",
                    "style": "filled,rounded",
                    "fixedsize": "false",
                    "height": "0.4",
                }
                rank.node(name, _text(label or str(number)), **(boxed if label else {}))
            if column.hidden_count:
                names.insert(KEPT_AT_EACH_END, f"gap{column.depth}")
                rank.node(f"gap{column.depth}", f"{column.hidden_count:,}\\nmore", **plain)
            rank.node(
                f"title{column.depth}",
                f"{column.size:,} {column.activation}",
                fontsize="13",
                **plain,
            )
            for above, below in pairwise([f"title{column.depth}", *names]):
                rank.edge(above, below, style="invis", weight="100")
    for before, column in pairwise(columns):
        titles = f"title{before.depth}", f"title{column.depth}"
        if column.strengths is None:
            skipped = column.depth - before.depth - 1
            graph.edge(*titles, f"{skipped} more layers", style="dashed", **font)
            continue
        for number, row in zip(column.shown, column.strengths.tolist(), strict=True):
            for source, strength in zip(before.shown, row, strict=True):
                width = f"{0.5 + 1.7 * abs(strength):.2f}"
                graph.edge(
                    f"n{before.depth}_{source}",
                    f"n{column.depth}_{number}",
                    color=colour(strength),
                    penwidth=width,
                )
    return graph


def draw(columns: list[Column], kind: str) -> bytes:
    """The bytes of a DOT, SVG, PNG or PDF file. DOT needs no Graphviz program."""
    if kind not in FORMATS:
        raise ConfigError(
            f"cannot draw a '.{kind}' file: end the name with .dot, .svg, .png or .pdf"
        )
    graph = _graph(columns)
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
