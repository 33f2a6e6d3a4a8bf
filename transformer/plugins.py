"""The parts that a config names, and the modules outside this package that add to them.

Our own parts are registered in `builtin.py`, by the same calls that a plug-in makes. A run records
the plug-ins that it uses, but nothing here imports a module because a run names it.
"""

import functools
import hashlib
import importlib
import importlib.metadata
import inspect
import pkgutil
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from transformer.console import log
from transformer.errors import UserError, require

ENTRY_POINTS = "transformer.plugins"


class Plugin(NamedTuple):
    module: str
    source: str | None  # A hash of the code as it was imported. A notebook has none.
    file: Path | None = None


class Entry(NamedTuple):
    part: Any
    plugin: Plugin | None  # None for our own parts.
    fields: tuple[str, ...]  # The names of the fields that came with the part.


class Registry(Mapping[str, Any]):
    """The parts of one kind, by name. `selector` is the config field that chooses among them."""

    def __init__(self, kind: str, selector: str = "") -> None:
        self.kind, self.selector = kind, selector
        self.entries: dict[str, Entry] = {}

    def register(self, name: str, part: Any, fields: Mapping[str, Any] | None = None) -> None:
        """Gives a part its name, and declares the config fields that only this part reads.

        A part that is given as "module:attribute" is imported when it is first used.
        """
        plugin = _calling_plugin()
        fields = getattr(part, "fields", {}) if fields is None else fields
        if earlier := self.entries.get(name):
            if earlier.part is part:
                return
            both = earlier.plugin, plugin
            first, second = (f"the plug-in {x.module}" if x else "transformer itself" for x in both)
            require(
                len({x and (x.module, x.file) for x in both}) == 1,  # One may be run again.
                f"Both {first} and {second} register the {self.kind} {name!r}. Rename one of "
                "them, or leave one plug-in out.",
            )
        register_fields(fields)
        self.entries[name] = Entry(part, plugin, tuple(fields))

    def __getitem__(self, name: str) -> Any:
        return resolve_part(self.entries[name].part)

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


FIELDS = Registry("field")
TASKS = Registry("task", "task")
LAYERS = Registry("layer", "model.layer")
OPTIMIZERS = Registry("optimiser", "optimizer.name")
SCHEDULES = Registry("schedule", "optimizer.schedule")
CORPORA = Registry("corpus", "data.corpus")
PARTS = TASKS, LAYERS, OPTIMIZERS, SCHEDULES, CORPORA


def register_fields(fields: Mapping[str, Any]) -> None:
    """Declares config fields. Each dotted name has a `Field`."""
    for name, field in fields.items():
        require(hasattr(field, "read_if"), f"{name} is declared as {field!r}. Give a Field.")
        nested = (x for x in FIELDS if x.startswith(f"{name}.") or name.startswith(f"{x}."))
        require(not any(nested), f"With {name}, one name is both a field and a group. Rename it.")
        FIELDS.register(name, field)


def resolve_part(part: Any) -> Any:
    """Returns a part, which is imported first if it is given as "module:attribute"."""
    return pkgutil.resolve_name(part) if isinstance(part, str) else part


def lazily(name: str) -> Callable[..., Any]:
    """Returns a function that imports "module:attribute" and calls it, so that JAX loads late."""
    return lambda *args, **options: resolve_part(name)(*args, **options)


def search_also(*folders: Path) -> None:
    """Lets modules be imported from these folders, after everything that is installed."""
    sys.path += [str(x.absolute()) for x in folders if str(x.absolute()) not in sys.path]


def load(module: str) -> None:
    """Imports a plug-in that the user has allowed."""
    try:
        importlib.import_module(module)
    except UserError:
        raise
    except Exception as error:  # It is the user's code, so what it raises is theirs to mend.
        raise UserError(
            f"The plug-in {module} cannot be imported: {type(error).__name__}: {error}. A plug-in "
            "is named as in `import NAME`, and is installed or lies in the working directory."
        ) from error


@functools.cache
def load_installed() -> list[str]:
    """Imports and names the plug-ins that the user allowed by installing their entry points."""
    modules = [point.module for point in importlib.metadata.entry_points(group=ENTRY_POINTS)]
    for module in modules:
        load(module)
    return modules


def used_by(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns what run.json records of each plug-in that a config's values, by name, depend on.

    A module that registers only fields counts if one of them is changed, or if the config uses
    another module of its package.
    """
    used: dict[str, dict[str, Any]] = {}

    def add(plugin: Plugin, claim: str) -> None:
        about = used.setdefault(plugin.module, {"source": plugin.source, "provides": []})
        about["provides"].append(claim)

    for registry in PARTS:
        name = values.get(registry.selector, "")
        if name in registry and (plugin := registry.entries[name].plugin):
            add(plugin, f"{registry.kind} {name}")
    packages, brought = set(map(_package, used)), fields_of_parts(values)
    for name, (field, plugin, _) in FIELDS.entries.items():
        if not plugin or (name in brought and (brought[name] or plugin.module in used)):
            continue
        is_changed = values.get(name, field.value) != field.value
        # Here a field of a part is one that a chosen part has taken from another plug-in.
        if name in brought or is_changed or _package(plugin.module) in packages:
            add(plugin, f"{FIELDS.kind} {name}")
    return used


def fields_of_parts(values: Mapping[str, Any]) -> dict[str, str | None]:
    """Returns each field that comes with a part, and the setting that leaves it unread, or None."""
    causes: dict[str, str | None] = {}
    for registry in PARTS:
        chosen = values.get(registry.selector)
        for part, entry in registry.entries.items():
            for name in entry.fields:
                cause = causes.get(name, f"{registry.selector}={chosen}")
                causes[name] = None if part == chosen else cause
    return causes


def to_allow(values: Mapping[str, Any]) -> list[str]:
    """Returns the plug-ins of a config's values that are not installed, and so need --plugin."""
    installed = set(map(_package, load_installed()))
    return [module for module in used_by(values) if _package(module) not in installed]


def check_recorded(recorded: Mapping[str, Mapping[str, Any]], run: Path) -> None:
    """Refuses a run whose plug-ins are not loaded, and reports those whose source has changed."""
    load_installed()
    present = {
        f"{registry.kind} {name}": entry.plugin
        for registry in (*PARTS, FIELDS)
        for name, entry in registry.entries.items()
    }
    for module, about in recorded.items():
        remedy = (
            "Run the notebook's cells that register it first."
            if module == "__main__"
            else f"If you trust that code, allow it with --plugin {shlex.quote(module)}, or import "
            "it in Python. It must be installed, or lie in the working directory."
        )
        for claim in about["provides"]:
            require(
                claim in present, f"{run} needs the plug-in {module!r}, for its {claim}. {remedy}"
            )
            if getattr(present[claim], "source", None) != about["source"]:
                _report_change(module, run)


@functools.cache
def _report_change(module: str, run: Path) -> None:
    log.warning(
        f"The source of the plug-in {module!r} has changed since {run} was trained, so its results "
        "may differ."
    )


def _calling_plugin() -> Plugin | None:
    """Returns the module that called into this one, unless that is our own."""
    frame: Any = inspect.currentframe()
    while frame.f_globals is globals():
        frame = frame.f_back
    module, file = frame.f_globals["__name__"], frame.f_globals.get("__file__")
    if _package(module) == __package__:
        return None
    if not (file and Path(file).is_file()):
        return Plugin(module, None)
    if module in ("__main__", "<run_path>"):  # A script or a config file goes by its file's name.
        module = Path(file).stem
    folders = getattr(sys.modules.get(_package(module)), "__path__", ())
    paths = sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
    source = b"\0".join(path.read_bytes().replace(b"\r\n", b"\n") for path in paths or [Path(file)])
    return Plugin(module, hashlib.sha256(source).hexdigest(), Path(file).resolve())


def _package(module: str) -> str:
    return module.partition(".")[0]
