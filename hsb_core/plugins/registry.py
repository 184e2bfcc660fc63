"""Finds components by name. Each plugin loads on its own, and only when it is needed."""

import dataclasses
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace

import pluggy

from hsb_core.errors import PluginError, located, suggest
from hsb_core.plugins import hooks
from hsb_core.plugins.hooks import HOOKS
from hsb_core.plugins.protocols import REQUIRED_METHODS

OWN_PACKAGE = "hsb"


@dataclass
class Plugin:
    """One entry point, file or registered class."""

    name: str
    install_hint: str
    load: Callable[[], object]
    package: str | None = None
    module: str | None = None
    problems: dict[str, str] = field(default_factory=dict)
    _offers: dict[str, dict[str, type]] = field(default_factory=dict)

    def offers(self, kind: str) -> dict[str, type]:
        """Its components of one kind. Whatever goes wrong is kept in `problems`."""
        if kind not in self._offers:
            try:
                self._offers[kind] = self._call_hook(HOOKS[kind])
            except (Exception, SystemExit) as problem:
                self._offers[kind] = {}
                cause = problem if isinstance(problem, PluginError) else located(problem)
                self.problems[kind] = f"plugin '{self.name}' is broken: {cause}"
        return self._offers[kind]

    def _call_hook(self, hook: str) -> dict[str, type]:
        module = self.load()
        manager = pluggy.PluginManager("hsb")
        manager.add_hookspecs(hooks)
        manager.register(module)
        marked = [caller.name for caller in manager.get_hookcallers(module) or []]
        for name in marked:
            if name not in HOOKS.values():
                raise PluginError(f"there is no hook '{name}'. {suggest(name, HOOKS.values())}")
        if not marked or (hasattr(module, hook) and hook not in marked):
            raise PluginError("mark each of its hooks with @hookimpl")
        offered: object = next(iter(getattr(manager.hook, hook)()), {})
        if not isinstance(offered, dict) or not all(
            isinstance(name, str) and isinstance(value, type) for name, value in offered.items()
        ):
            raise PluginError(f"{hook} must return {{name: class}}")
        return offered


@dataclass(frozen=True)
class Offer:
    kind: str
    name: str
    component: type
    plugin: Plugin


_local: dict[str, Plugin] = {}


@cache
def _installed() -> list[Plugin]:
    found = []
    for entry in entry_points(group="hsb"):
        package = entry.dist.name if entry.dist else entry.name
        hint = f"install the package '{package}' {entry.dist.version if entry.dist else ''}"
        found.append(
            Plugin(
                f"{package} ({entry.value})",
                hint.strip(),
                entry.load,
                package,
                entry.module.partition(".")[0],
            )
        )
    return sorted(found, key=lambda plugin: (plugin.package != OWN_PACKAGE, plugin.name))


def all_plugins() -> list[Plugin]:
    return [*_installed(), *_local.values()]


def has_local_plugins() -> bool:
    """Whether any was registered, or given as a file."""
    return bool(_local)


def add_plugin(key: str, plugin: Plugin) -> Plugin:
    """One that the user asked for by name must not lose silently to a built-in."""
    for own in (each for each in _installed() if each.package == OWN_PACKAGE):
        for kind in HOOKS:
            for name in plugin.offers(kind).keys() & own.offers(kind).keys():
                raise PluginError(
                    f"plugin '{plugin.name}' takes the name of the built-in {kind} "
                    f"'{name}'; rename it"
                )
    _local[key] = plugin
    return plugin


def register(kind: str, name: str, component: type) -> None:
    """Make a class available to recipes and models in this process, under `name`."""
    check_kind(kind)
    if not isinstance(component, type):
        raise PluginError(f"register takes a class, not {component!r:.60}")
    module = SimpleNamespace(**{HOOKS[kind]: hooks.hookimpl(lambda: {name: component})})
    hint = f"call hsb_core.register({kind!r}, {name!r}, {component.__name__}) first"
    add_plugin(f"{kind}/{name}", Plugin(f"class {component.__name__}", hint, lambda: module))


def add_plugin_file(path: str | Path) -> Plugin:
    """Run a Python file that the user has named, and offer its components in this process."""
    path = Path(path).resolve()
    spec = importlib.util.spec_from_file_location(f"hsb_file_plugin_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise PluginError(f"{path}: no such Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as problem:
        raise PluginError(f"plugin '{path}' is broken: {located(problem)}") from problem
    return add_plugin(str(path), Plugin(path.name, f"pass --plugin {path.name}", lambda: module))


def check_kind(kind: str) -> None:
    if kind not in HOOKS:
        raise PluginError(f"there is no kind of component '{kind}'. {suggest(kind, HOOKS)}")


def is_offered(kind: str, name: str) -> bool:
    return any(name in plugin.offers(kind) for plugin in all_plugins())


def names(kind: str) -> list[str]:
    return sorted({name for plugin in all_plugins() for name in plugin.offers(kind)})


def notes_on_broken(kind: str) -> str:
    return "".join(f"\nNote: {p.problems[kind]}" for p in all_plugins() if kind in p.problems)


def find(kind: str, name: str) -> Offer:
    """The one component of this kind and name."""
    check_kind(kind)
    offers = []
    for plugin in all_plugins():
        if name in plugin.offers(kind):
            offers.append(Offer(kind, name, plugin.offers(kind)[name], plugin))
            if plugin.package == OWN_PACKAGE:
                break  # Other plugins are not even imported, so they cannot break this recipe.
    if not offers:
        hint = suggest(name, names(kind))
        raise PluginError(f"there is no {kind} '{name}'. {hint}{notes_on_broken(kind)}")
    if len({offer.component for offer in offers}) > 1:
        raise PluginError(_clash(offers[0], offers[-1]))
    if fault := shape_fault(offers[0]):
        raise PluginError(fault)
    return offers[0]


def shape_fault(offer: Offer) -> str | None:
    """Why the class cannot be a component of its kind, if it cannot."""
    who = f"{offer.kind} '{offer.name}' of plugin '{offer.plugin.name}'"
    if not dataclasses.is_dataclass(offer.component):
        return f"{who} must be a dataclass: decorate it with @dataclass(frozen=True)"
    names = {*dir(offer.component), *(each.name for each in dataclasses.fields(offer.component))}
    for choices in REQUIRED_METHODS[offer.kind]:
        if names.isdisjoint(choices):
            return f"{who} has no '{' or '.join(choices)}'"
    if "fit_folds" in names and "held_out_scores" not in names:
        return f"{who} has 'fit_folds', and so needs 'held_out_scores'"
    return None


def clash_of(offer: Offer) -> str | None:
    """Which other plugin uses this component's name, if one does."""
    for plugin in all_plugins():
        other = plugin.offers(offer.kind).get(offer.name, offer.component)
        if other is not offer.component:
            return _clash(dataclasses.replace(offer, component=other, plugin=plugin), offer)
    return None


def _clash(first: Offer, second: Offer) -> str:
    return (
        f"plugin '{second.plugin.name}' takes the {first.kind} name '{first.name}', which plugin "
        f"'{first.plugin.name}' also uses; rename it"
    )


def catalogue() -> tuple[list[Offer], list[str]]:
    """Every component of every plugin, and every problem met while loading them."""
    offers: dict[tuple[str, str], Offer] = {}
    problems = []
    for kind in HOOKS:
        for plugin in all_plugins():
            for name, component in plugin.offers(kind).items():
                offer = Offer(kind, name, component, plugin)
                first = offers.setdefault((kind, name), offer)
                clash = first.component is not component
                problems.append(_clash(first, offer) if clash else shape_fault(offer))
            problems.append(plugin.problems.get(kind))
    return list(offers.values()), list(dict.fromkeys(filter(None, problems)))
