"""`nunn inspect`."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import click

from nunn.cli.terminal import columns, say
from nunn.formats.loading import load
from nunn.images.model import ImageModel
from nunn.models.layers import Item, Layer, describe
from nunn.models.model import Model
from nunn.models.nesting import Container
from nunn.reports.score_text import in_a_line
from nunn.tables.model import TableModel

Facts = list[tuple[str, object]]


def _in_words(value: Any) -> str:
    if not isinstance(value, dict):
        return f"{value:.4g}" if isinstance(value, float) else str(value)
    settings = ", ".join(f"{key} {_in_words(each)}" for key, each in value.items() if key != "name")
    if "name" not in value:
        return settings
    return f"{value['name']} ({settings})" if settings else str(value["name"])


def _layer_facts(net: Model) -> Facts:
    facts: Facts = [("inputs", net.inputs)]
    if bags := net.definition.chain.bags:
        facts.append(("embedding bags", f"{sum(bags.sizes)} values, {sum(bags.counts):,} rows"))
    if embedding := net.definition.chain.embedding:
        facts.append(("embedding", f"{embedding.width} values, {embedding.gate_count} gates"))
    items = [item for item in net.definition.topology if item not in (bags, embedding)]
    return [*facts, *_item_facts(items, count(1))]


def _item_facts(
    items: Sequence[Item], numbers: Iterator[int], indent: str = ""
) -> Iterator[tuple[str, str]]:
    for item in items:
        if isinstance(item, Layer):
            dropout = f", dropout {item.dropout:g}" if item.dropout else ""
            words = f"{item.size} {_in_words(describe(item.activation))}{dropout}"
            yield f"{indent}layer" if indent else f"layer {next(numbers)}", words
        elif isinstance(item, Container):
            settings = {key: value for key, value in describe(item).items() if key != "layers"}
            yield f"{indent}stage", _in_words(settings)
            yield from _item_facts(item.layers, numbers, f"{indent}  ")
        else:
            yield f"{indent}stage", _in_words(describe(item))


def _data_facts(model: Model | TableModel) -> Facts:
    if isinstance(model, TableModel):
        classes = [(f"classes of {t.name}", t.classes) for t in model.targets if t.classes]
        return [*classes, ("preprocessing", "by column, below")]
    steps = []
    if isinstance(model, ImageModel):
        steps.append(f"images of shape {list(model.image_shape)}, divided by 255")
    if scalings := model.definition.scalings:
        steps.append(
            "standardized inputs and outputs" if scalings.outputs else "standardized inputs"
        )
    facts: Facts = [("classes", list(model.classes))] if model.classes else []
    if model.multilabel:
        facts.append(("multilabel", "each output is a yes or no"))
    return [*facts, ("preprocessing", "; ".join(steps) or "none")]


def _training_facts(net: Model) -> Facts:
    facts: Facts = [("loss", _in_words(describe(net.loss)))]
    facts.append(("optimizer", _in_words(describe(net.optimizer))))
    if net.clip_norm:
        facts.append(("clip norm", _in_words(net.clip_norm)))
    if net.average:
        facts.append(("average", f"{net.average:g}"))
    return [*facts, ("epochs kept", net.epochs_trained), ("seed", net.seed)]


@click.command()
@click.argument("model_file", metavar="MODEL")
def inspect(model_file: str) -> None:
    """Show a model's layers, preprocessing and training."""
    model = load(model_file)
    is_table = isinstance(model, TableModel)
    nets = [net for each in model.networks for net in each] if is_table else [model]
    facts: Facts = [("model", f"{type(model).__name__}, {nets[0].dtype}")]
    facts.append(("parameters", f"{sum(net.parameter_count for net in nets):,}"))
    facts += _data_facts(model)
    if len(nets) > 1:
        facts += [("", ""), ("networks", f"{len(nets)} in an ensemble. The first one has:")]
    facts += [*_layer_facts(nets[0]), *_training_facts(nets[0])]
    if isinstance(noted := model.notes.get("training"), dict):
        facts += [(key.replace("_", " "), _in_words(value)) for key, value in noted.items()]
    say(columns(facts))
    if is_table:
        record = model.record
        measured = [*record.held_out.items(), *record.known.items(), *record.latest.items()]
        if lines := [f"{name}, on {own.rows}: {in_a_line(own.scores)}" for name, own in measured]:
            say("\n".join(["", *lines]))
        if model.notices:
            say("\n".join(["", *model.notices]))
        scaling = {
            column.name: f"centre {own.center:.6g}, scale {own.scale:.6g}"
            for column in model.columns
            for own in column.type.scalings
            if column.type.has_slope
        }
        say("\n" + columns((name, role, scaling.get(name, "")) for name, role in model.describe()))
