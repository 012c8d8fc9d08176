"""Every registered backend, formula, stage, column type and candidate, with its owner."""

import inspect
import os
import re
import threading
import warnings
from typing import Any, NamedTuple, TypeVar

import pluggy

from nunn.backend import INTERFACE_VERSION, BackendEntry
from nunn.backend.entry import printing_to_stderr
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
    "stage": "nunn_stages",
    "schedule": "nunn_schedules",
    "initializer": "nunn_initializers",
    "column type": "nunn_column_types",
    "candidate": "nunn_candidates",
}
# An older model file may hold a plugin's formula or stage under one of these, so it can keep it.
SHARED_NAMES = frozenset(
    {"exp", "gain", "gelu", "poisson", "quantile"}
    | {"gaussian", "muon", "layer_norm", "rms_norm", "residual"}
)
# What people call a device, and the backend that runs on it.
_DEVICE_HINTS = {
    **dict.fromkeys(["cuda", "nvidia"], "For an NVIDIA GPU, use 'cupy'. "),
    **dict.fromkeys(["rocm", "amd", "metal", "mps"], "For that GPU, use 'opencl'. "),
    "gpu": "For an NVIDIA GPU, use 'cupy', and for any other, 'opencl'. ",
    "cpu": "For the CPU, use 'c' or 'numpy'. ",
}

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
    item: tuple[str, str] | None = None  # the kind and the name of what it could not register


def _same_package(a: str, b: str) -> bool:
    """As pip compares names."""
    return re.sub(r"[-_.]+", "-", a.lower()) == re.sub(r"[-_.]+", "-", b.lower())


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
        self._from_script: dict[tuple[str, str], Any] = {}  # packages' classes that it registered

    def discover(self) -> None:
        """Load each entry point on its own, nunn's first."""
        from importlib.metadata import entry_points

        found = [(p.dist.name if p.dist else p.name, p) for p in entry_points(group="nunn")]
        self._has_core = any(owner == CORE for owner, _ in found)
        for owner, point in sorted(found, key=lambda pair: (pair[0] != CORE, pair[0])):
            try:
                with printing_to_stderr():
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
                key = getattr(item, "kind", ""), getattr(item, "name", "")
                self.faults.append(Fault(owner, str(error), key))
                continue
            self.claims[item.kind].setdefault(item.name, []).append(Registered(item, owner))
            if len(self._rivals(item.kind, item.name)) > 1:
                self.faults.append(Fault(owner, self._conflict(item.kind, item.name)))

    def _rivals(self, kind: str, name: str) -> list[Registered]:
        """The claims to a name, without nunn's if it gives way."""
        claims = self.claims[kind].get(name, [])
        if name in SHARED_NAMES and kind == "stage":  # which only a script could have had
            return [claim for claim in claims if claim.owner == SCRIPT] or claims
        if name in SHARED_NAMES:
            return [claim for claim in claims if claim.owner != CORE] or claims
        return claims

    def _conflict(self, kind: str, name: str) -> str:
        rivals = self._rivals(kind, name)
        owners = " and ".join(claim.owner for claim in rivals)
        qualified = " or ".join(f"'{claim.owner}/{name}'" for claim in rivals)
        return f"the {kind} name '{name}' is claimed by {owners}: write {qualified}"

    def add(self, item: Any) -> None:
        """Register from a script. Running a notebook cell again replaces its earlier version."""
        _check(item)
        claims = self.claims[item.kind].get(item.name, [])
        if any(claim.item is item for claim in claims):
            return
        others = [claim for claim in claims if claim.owner != SCRIPT]
        for _, owner in others:
            if owner != CORE or item.name not in SHARED_NAMES:
                raise PluginError(
                    f"the {item.kind} name '{item.name}' is claimed by {owner} and by this "
                    "script: give yours another `name`"
                )
        self.claims[item.kind][item.name] = [*others, Registered(item, SCRIPT)]

    def add_from_script(self, item: Any) -> None:
        """`add`, and let it open the files that a script saved, even if a package now has it."""
        self.add(item)
        if not isinstance(item, BackendEntry) and self.owner_of(item) not in (CORE, SCRIPT):
            self._from_script[item.kind, item.name] = item

    def provided_by(self, owner: str, kind: str, name: str) -> Any:
        """That owner's item of that name, or None. Another's never stands in for it."""
        self._require_core()
        for item, claimant in self.claims[kind].get(name, []):
            if _same_package(claimant, owner):
                return item
        return self._from_script.get((kind, name)) if owner == SCRIPT else None

    def owner_of(self, item: type[Named]) -> str:
        """The package that provides a class, or else `SCRIPT`."""
        claims = self.claims[item.kind].get(item.name, [])
        return next((claim.owner for claim in claims if claim.item is item), SCRIPT)

    def fault_notes(self) -> str:
        """For the error about an unknown name, which may belong to a plugin that failed."""
        return "".join(f". Plugin {owner}: {problem}" for owner, problem, _ in self.faults)

    def find(self, kind: str, name: str) -> Registered:
        """Look a name up. A plugin cannot take one from another, nor most of nunn's.

        A qualified name, `package/name`, says whose is meant.
        """
        owner, is_qualified, own_name = name.rpartition("/")
        if is_qualified and (item := self.provided_by(owner, kind, own_name)):
            return Registered(item, owner)
        claims = self._rivals(kind, name)
        if not claims:
            self._require_core()
            raise self._unknown(kind, name)
        if len(claims) > 1:
            if claims[0].owner != CORE:
                raise PluginError(self._conflict(kind, name))
            warnings.warn(f"{self._conflict(kind, name)}. Using nunn's.", stacklevel=2)
        return claims[0]

    def _require_core(self) -> None:
        if not self._has_core:
            raise NunnError(
                "nunn's package metadata is missing, and with it every backend and formula: "
                "install nunn with pip, or bundle its .dist-info folder with your program"
            )

    def _unknown(self, kind: str, name: str) -> NunnError:
        own_name = name.rpartition("/")[2]
        for owner, problem, item in self.faults:
            if item == (kind, own_name):
                return ConfigError(f"the plugin {owner} cannot be used: {problem}")
        known = [*self.claims[kind], *(["auto"] if kind == "backend" else [])]
        if own_name != name:
            known = [
                f"{claim.owner}/{own_name}" for claim in self.claims[kind].get(own_name, [])
            ] or known
        hint = _DEVICE_HINTS.get(name.lower()) if kind == "backend" else None
        choices = f"{hint}Choose from: {', '.join(sorted(known))}" if hint else suggest(name, known)
        return ConfigError(f"unknown {kind} '{name}'. {choices}{self.fault_notes()}")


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
    registry().add_from_script(item)
    return item


def resolve(kind: type[Kind], choice: object) -> Kind:
    """An instance, from an instance, a class, a name, or a mapping of a name and settings."""
    if isinstance(choice, type) and issubclass(choice, kind):
        choice = choice()
    if isinstance(choice, kind):
        if not choice.is_placeholder:
            registry().add(type(choice))  # or a saved model could reload as another of this name
        return choice
    name, settings = name_and_options(choice)
    found: type[Kind] = registry().find(kind.kind, name).item
    try:
        return found(**settings)
    except ConfigError as error:
        raise ConfigError(f"{kind.kind} '{name}': {error}") from None
