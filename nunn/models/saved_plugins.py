"""The plugins that a model file names. Each comes back from its own package, or not at all."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from nunn.errors import ModelFileError
from nunn.formulas import Activation, Loss, Optimizer
from nunn.formulas.kinds import Named
from nunn.models.absent import Absent, AbsentLoss, AbsentOptimizer, absent_plugin, placeholder
from nunn.models.layers import Item, read_item
from nunn.models.nesting import Container
from nunn.network.stage import Stage
from nunn.plugins.registry import CORE, SCRIPT, registry
from nunn.settings import name_and_options

Owners = dict[str, dict[str, str]]  # of each formula or stage that is not nunn's, by kind and name
Kind = TypeVar("Kind", bound=Named)


def owners_of(plugins: Iterable[Named]) -> Owners:
    """Who provides each of them, unless nunn does."""
    owners: Owners = {}
    for each in plugins:
        owner = each.owner if isinstance(each, Absent) else registry().owner_of(type(each))
        if owner != CORE:
            owners.setdefault(each.kind, {})[each.name] = owner
    return owners


def saved_class(kind: type[Kind], name: str, owner: str) -> type[Kind]:
    """The class that a file names. It is an error if its owner does not provide it."""
    found: type[Kind] | None = _provided(kind, name, owner)
    if found is None and owner == CORE:
        raise ModelFileError(f"it has an unknown {kind.kind}, '{name}': upgrade nunn")
    if found is None:
        raise ModelFileError(f"it {absent_plugin(kind.kind, name, owner)}")
    return found


def saved_item(described: Any, owners: Owners) -> Item:
    """A layer or a stage, from `describe_item`."""
    if not isinstance(described, dict):
        raise ModelFileError(f"a layer must be a JSON object, not {described!r:.60}")
    if "stage" not in described:
        kind, settings = _class_and_settings(Activation, described.get("activation"), owners)
        return read_item(described | {"activation": kind(**settings)})
    stage, settings = _class_and_settings(Stage, described["stage"], owners)
    if issubclass(stage, Container) and isinstance(settings.get("layers"), list):
        settings["layers"] = [saved_item(each, owners) for each in settings["layers"]]
    return stage(**settings)


def saved_loss(described: object, owners: Owners, *, is_required: bool) -> Loss:
    """The loss or, if its plugin is absent and prediction can do without it, a placeholder."""
    name, settings = name_and_options(described)
    if not is_required and (owner := _absent_owner(Loss, name, owners)):
        return placeholder(AbsentLoss, settings, name=name, owner=owner)
    kind, settings = _class_and_settings(Loss, described, owners)
    return kind(**settings)


def saved_optimizer(described: object, owners: Owners, moments: int) -> Optimizer:
    """The optimizer or, if its plugin is absent, a placeholder that keeps so many moments."""
    name, settings = name_and_options(described)
    if owner := _absent_owner(Optimizer, name, owners):
        state = tuple(f"moment {number}" for number in range(moments))
        return placeholder(AbsentOptimizer, settings, name=name, owner=owner, state=state)
    kind, settings = _class_and_settings(Optimizer, described, owners)
    return kind(**settings)


def _class_and_settings(
    kind: type[Kind], described: object, owners: Owners
) -> tuple[type[Kind], dict[str, Any]]:
    name, settings = name_and_options(described)
    return saved_class(kind, name, owners.get(kind.kind, {}).get(name, CORE)), settings


def _absent_owner(kind: type[Named], name: str, owners: Owners) -> str | None:
    owner = owners.get(kind.kind, {}).get(name)
    return owner if owner and _provided(kind, name, owner) is None else None


def _provided(kind: type[Named], name: str, owner: str) -> Any:
    """A script's stage need not be registered: it is enough that one class has its name."""
    found = registry().provided_by(owner, kind.kind, name)
    if found or (kind, owner) != (Stage, SCRIPT):
        return found
    named = {each for each in _subclasses(Stage) if vars(each).get("name") == name}
    unowned = [
        each for each in named if registry().owner_of(each) == SCRIPT and not each.is_implied
    ]
    return unowned[0] if len(unowned) == 1 else None


def _subclasses(kind: type[Stage]) -> Iterator[type[Stage]]:
    for each in kind.__subclasses__():
        yield each
        yield from _subclasses(each)
