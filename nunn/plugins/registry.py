"""Every registered backend, formula, column type and candidate, with its owner."""

import inspect
import os
import re
import threading
import warnings
from typing import Any, NamedTuple, TypeVar

import pluggy

from nunn.backend import INTERFACE_VERSION, BackendEntry
from nunn.errors import ConfigError, NunnError, PluginError
from nunn.formulas.kinds import Named
from nunn.plugins import hooks
from nunn.settings import name_and_options, suggest

CORE = "nunn"
SCRIPT = "script"  # the owner of whatever is registered without a package
HOOKS = {
    "backend": "nunn_backends",
    "activation": "nunn_activations",
    "loss": "nunn_losses",
    "optimizer": "nunn_optimizers",
    "schedule": "nunn_schedules",
    "initializer": "nunn_initializers",
    "column type": "nunn_column_types",
    "candidate": "nunn_candidates",
}
# Model files of format 1 may hold a plugin's formula under one of these names, so it can keep it.
SHARED_NAMES = frozenset({"exp", "gain", "gelu", "poisson", "quantile"})

Kind = TypeVar("Kind", bound=Named)
Item = TypeVar("Item")


class Registered(NamedTuple):
    """A backend entry or a class, and the distribution that it came from."""

    item: Any
    owner: str


class Fault(NamedTuple):
    """What is wrong with a plugin."""

    owner: str
    problem: str


def _check(item: Any) -> None:
    if isinstance(item, BackendEntry):
        if item.interface_version != INTERFACE_VERSION:
            raise PluginError(
                f"backend '{item.name}' targets interface version {item.interface_version}, and "
                f"this nunn has version {INTERFACE_VERSION}: upgrade the older of the two"
            )
    elif not (isinstance(item, type) and issubclass(item, Named) and item.kind in HOOKS):
        kinds = ", ".join(kind.title().replace(" ", "") for kind in HOOKS if kind != "backend")
        raise PluginError(f"{item!r} is not a BackendEntry or a subclass of one of {kinds}")
    elif inspect.isabstract(item):
        raise PluginError(f"{item.__name__} must define {', '.join(item.__abstractmethods__)}")
    name = getattr(item, "name", None)
    if not isinstance(name, str) or not re.fullmatch(r"(?!auto$)[\w.-]+", name):
        raise PluginError(f"{item!r} needs a name of letters, digits, '_', '.' or '-', not 'auto'")
    if not isinstance(item, BackendEntry):
        item.check_definition()


class Registry:
    """Names by kind. A broken plugin is recorded as a fault, and the rest work."""

    def __init__(self) -> None:
        self.claims: dict[str, dict[str, list[Registered]]] = {kind: {} for kind in HOOKS}
        self.faults: list[Fault] = []
        self._has_core = True

    def discover(self) -> None:
        """Load each entry point on its own, nunn's first."""
        from importlib.metadata import entry_points

        found = [(p.dist.name if p.dist else p.name, p) for p in entry_points(group="nunn")]
        self._has_core = any(owner == CORE for owner, _ in found)
        for owner, point in sorted(found, key=lambda pair: (pair[0] != CORE, pair[0])):
            try:
                self._add_plugin(point.load(), owner)
            except (Exception, SystemExit) as error:  # a stranger's code must not stop the others
                self.faults.append(Fault(owner, f"{point.value} failed to load: {error!r}"))

    def _add_plugin(self, plugin: object, owner: str) -> None:
        # A manager of its own tells whose answers these are, and leaves nothing behind on failure.
        manager = pluggy.PluginManager("nunn")
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        manager.check_pending()
        if not manager.get_hookcallers(plugin):
            raise PluginError("it has no hooks: mark them with @nunn.hookimpl")
        answers = [answer for hook in HOOKS.values() for answer in getattr(manager.hook, hook)()]
        for item in [item for answer in answers for item in answer]:
            try:
                _check(item)
            except PluginError as error:
                self.faults.append(Fault(owner, str(error)))
                continue
            self.claims[item.kind].setdefault(item.name, []).append(Registered(item, owner))
            if len(self._rivals(item.kind, item.name)) > 1:
                self.faults.append(Fault(owner, self._conflict(item.kind, item.name)))

    def _rivals(self, kind: str, name: str) -> list[Registered]:
        """The claims to a name, without nunn's if it gives way."""
        claims = self.claims[kind].get(name, [])
        if name in SHARED_NAMES:
            return [claim for claim in claims if claim.owner != CORE] or claims
        return claims

    def _conflict(self, kind: str, name: str) -> str:
        owners = " and ".join(claim.owner for claim in self._rivals(kind, name))
        return f"the {kind} name '{name}' is claimed by {owners}: uninstall or rename one"

    def add(self, item: Any) -> None:
        """Register from a script. Running a notebook cell again replaces its earlier version."""
        _check(item)
        claims = self.claims[item.kind].get(item.name, [])
        is_in_use = claims and self._rivals(item.kind, item.name)[0].item is item
        if is_in_use or item is self.own(item.kind, item.name):
            return
        others = [claim for claim in claims if claim.owner != SCRIPT]
        for _, owner in others:
            if owner != CORE or item.name not in SHARED_NAMES:
                raise PluginError(
                    f"the {item.kind} name '{item.name}' is claimed by {owner} and by this "
                    "script: give yours another `name`"
                )
        self.claims[item.kind][item.name] = [*others, Registered(item, SCRIPT)]

    def own(self, kind: str, name: str) -> Any:
        """nunn's own item of that name, or None."""
        return next(
            (item for item, owner in self.claims[kind].get(name, []) if owner == CORE), None
        )

    def fault_notes(self) -> str:
        """For the error about an unknown name, which may belong to a plugin that failed."""
        return "".join(f". Plugin {owner}: {problem}" for owner, problem in self.faults)

    def find(self, kind: str, name: str) -> Registered:
        """Look a name up. A plugin cannot take one from another, nor most of nunn's."""
        claims = self._rivals(kind, name)
        if not claims and not self._has_core:
            raise NunnError(
                "nunn's package metadata is missing, and with it every backend and formula: "
                "install nunn with pip, or bundle its .dist-info folder with your program"
            )
        if not claims:
            known = [*self.claims[kind], *(["auto"] if kind == "backend" else [])]
            raise ConfigError(
                f"unknown {kind} '{name}'. {suggest(name, known)}{self.fault_notes()}"
            )
        if len(claims) > 1:
            if claims[0].owner != CORE:
                raise PluginError(self._conflict(kind, name))
            warnings.warn(f"{self._conflict(kind, name)}. Using nunn's.", stacklevel=2)
        return claims[0]


_registry: Registry | None = None
_discovery = threading.RLock()


def registry() -> Registry:
    """The process's registry, filled on first use."""
    global _registry
    with _discovery:
        if _registry is None:
            _registry = Registry()  # set first, since a plugin may call `register` as it loads
            _registry.discover()
        return _registry


def _renew_lock() -> None:
    """A child of `fork` lacks the thread that may have held it."""
    global _discovery
    _discovery = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def register(item: Item) -> Item:
    """Register a class or a `BackendEntry` with no package. Works as a decorator."""
    registry().add(item)
    return item


def resolve(kind: type[Kind], choice: object) -> Kind:
    """An instance, from an instance, a class, a name, or a mapping of a name and settings."""
    if isinstance(choice, type) and issubclass(choice, kind):
        choice = choice()
    if isinstance(choice, kind):
        register(type(choice))  # or a saved model could reload as another formula of this name
        return choice
    name, settings = name_and_options(choice)
    found: type[Kind] = registry().find(kind.kind, name).item
    try:
        return found(**settings)
    except ConfigError as error:
        raise ConfigError(f"{kind.kind} '{name}': {error}") from None
