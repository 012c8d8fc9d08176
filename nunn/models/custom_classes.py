"""The classes that travel with a pickled model, for a process where no script has defined them."""

from collections.abc import Iterable

from nunn.models.definition import Definition
from nunn.plugins.registry import register


def custom_classes(definitions: Iterable[Definition], others: Iterable[object] = ()) -> list[type]:
    """The classes of the networks' formulas and stages, and of `others`, that are not nunn's."""
    parts = [
        *(part for each in definitions for part in each.plugins()),
        *others,
    ]
    classes = dict.fromkeys(map(type, parts))
    return [each for each in classes if each.__module__.partition(".")[0] != "nunn"]


def register_classes(classes: Iterable[type]) -> None:
    """Make them known by their names, which a saved network has."""
    for each in classes:
        register(each)
