"""`nunn topo` and `nunn_topo`."""

from pathlib import Path

import click

from nunn.cli.outputs import check_output
from nunn.files import replacing
from nunn.formats.loading import load


def _draw(model_file: str, out: str | None) -> None:
    from nunn.drawing.dot import draw

    layers = load(model_file).sketch()
    if out is None:
        click.echo(draw(layers, "dot"), nl=False)
        return
    check_output(Path(out), Path(model_file))
    content = draw(layers, Path(out).suffix.lower().lstrip("."))
    with replacing(out) as stream:
        stream.write(content)


@click.command()
@click.argument("model")
@click.argument("out", required=False)
def topo(model: str, out: str | None) -> None:
    """Draw a model as .dot, .svg, .png or .pdf. Without OUT, print DOT."""
    _draw(model, out)


@click.command("nunn_topo", context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--load", "-l", "model", metavar="MODEL", required=True, help="The model to draw.")
@click.option("--save", "-s", "out", metavar="OUT", help="A .dot, .svg, .png or .pdf file.")
def nunn_topo(model: str, out: str | None) -> None:
    """Draw a model. Without --save, print DOT."""
    _draw(model, out)
