"""`nunn inspect` and `nunn export`."""

from pathlib import Path
from typing import Any

import click

from nunn.cli.outputs import check_output
from nunn.cli.terminal import columns, note, say
from nunn.formats import exporting
from nunn.formats.loading import load
from nunn.models.model_file import describe
from nunn.tables.model import TableModel


def _in_words(value: Any) -> str:
    if not isinstance(value, dict):
        return f"{value:.4g}" if isinstance(value, float) else str(value)
    settings = ", ".join(f"{key} {_in_words(each)}" for key, each in value.items() if key != "name")
    return (
        f"{value['name']} ({settings})"
        if "name" in value and settings
        else value.get("name", settings)
    )


@click.command()
@click.argument("model_file", metavar="MODEL")
def inspect(model_file: str) -> None:
    """Show a model's layers, preprocessing and training."""
    model = load(model_file)
    nets = (
        [net for each in model.networks for net in each]
        if isinstance(model, TableModel)
        else [model]
    )
    net, shape = nets[0], model.notes.get("image_shape")
    facts: list[tuple[str, object]] = [
        ("model", f"{type(model).__name__}, {net.dtype}"),
        ("inputs", net.inputs),
    ]
    facts += [
        (f"layer {k}", f"{layer.size} {_in_words(describe(layer.activation))}")
        for k, layer in enumerate(net.layers, 1)
    ]
    count = f"{sum(each.parameter_count for each in nets):,}"
    facts.append(
        (
            "parameters",
            count + f" in {len(nets)} networks, of which this is the first" * (len(nets) > 1),
        )
    )
    if isinstance(model, TableModel):
        facts += [(f"classes of {t.name}", t.classes) for t in model.targets if t.classes]
        facts.append(("preprocessing", "by column, below"))
    else:
        facts += [("classes", list(model.classes))] if model.classes else []
        facts.append(
            ("preprocessing", f"images of shape {shape}, divided by 255" if shape else "none")
        )
    facts += [
        ("loss", _in_words(describe(net.loss))),
        ("optimizer", _in_words(describe(net.optimizer))),
    ]
    facts += [("epochs kept", net.epochs_trained), ("seed", net.seed)]
    if isinstance(training := model.notes.get("training"), dict):
        facts += [(key.replace("_", " "), _in_words(value)) for key, value in training.items()]
    say(columns(facts))
    if isinstance(model, TableModel):
        scaling = {
            c.name: f"centre {c.center:.6g}, scale {c.scale:.6g}"
            for c in model.columns
            if c.kind == "number"
        }
        say("\n" + columns((name, role, scaling.get(name, "")) for name, role in model.describe()))


@click.command()
@click.argument("model")
@click.argument("out")
def export(model: str, out: str) -> None:
    """Write a model as ONNX (.onnx), a C99 header (.h) or C++ nuNN's JSON (.json)."""
    check_output(Path(out), Path(model))
    exporting.export(load(model), out)
    note(f"Wrote {out}")
