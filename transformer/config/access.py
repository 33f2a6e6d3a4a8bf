"""Making a config or reading it from a file, and its fields by their dotted names."""

import copy
import re
import runpy
import traceback
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from transformer import plugins
from transformer.errors import UserError, nearest, require

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def default_config() -> ConfigDict:
    """Returns the paper's base model, with every field. It is locked: a misspelling is an error."""
    plugins.load_installed()
    return _config_of({})


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns every field's value, by dotted name."""
    fields: dict[str, Any] = {}
    for name, value in config.items():
        value = list(value) if isinstance(value, tuple) else value  # As JSON gives it back.
        nested = isinstance(value, ConfigDict | Mapping)
        fields |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return fields


def differences(a: ConfigDict, b: ConfigDict) -> dict[str, tuple[Any, Any]]:
    """Returns the fields whose values differ, each with both values."""
    left, right = flatten(a), flatten(b)
    pairs = {name: (left.get(name), right.get(name)) for name in left | right}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def override(config: ConfigDict, name: str, value: Any) -> None:
    """Sets a field in place. Text is read as the field's type, and "None" unsets the field."""
    if name not in flatten(config):
        raise UserError(no_such_field(name, config))
    group, leaf = _group_of(config, name)
    kind = group.get_type(leaf)
    try:
        group[leaf] = _parse(value, kind) if isinstance(value, str) else value
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{name} must be {_KINDS.get(kind, kind)}, not {value!r}.") from None


def no_such_field(name: str, config: ConfigDict) -> str:
    known, leaf = flatten(config), name.rpartition(".")[2]
    elsewhere = [field for field in known if field.endswith("." + leaf)]
    return f"The config has no field {name}. {nearest(name, elsewhere or known)}"


def with_changes(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """Returns a copy with fields changed, by dotted name."""
    config = copy.deepcopy(config)
    for name, value in changes.items():
        override(config, name, value)
    return config


def from_dict(fields: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """Returns a config with these values, and with the default of each field that they lack.

    Fields that a user added are kept. Those of plug-ins that it does not use are left out, so that
    a run is the same whatever else is installed.
    """
    plugins.load_installed()
    values = flatten(fields)
    used = plugins.used_by(values)
    entries = plugins.FIELDS.entries.items()
    unused = {name for name, x in entries if x.plugin and x.plugin.module not in used}
    return _config_of(values, without=unused)


def _config_of(values: Mapping[str, Any], without: Container[str] = ()) -> ConfigDict:
    """Returns a locked config. Each default is set first, since that fixes the field's type."""
    config, fields = ConfigDict(), plugins.FIELDS.items()
    defaults = [(name, placeholder(x.kind) if x.value is None else x.value) for name, x in fields]
    for name, value in *defaults, *values.items():
        if name not in without:
            group, leaf = _group_of(config, name)
            group[leaf] = value
    return config.lock()


def _group_of(config: ConfigDict, name: str) -> tuple[ConfigDict, str]:
    """Returns the group that holds a field, made if need be, and the field's name in it."""
    *groups, leaf = name.split(".")
    for group in groups:
        if group not in config:
            config[group] = ConfigDict()
        config = config[group]
    return config, leaf


def _parse(text: str, kind: type) -> Any:
    if text == "None":
        return None
    if kind is bool:
        return _TRUTH[text.lower()]
    if kind is int and "e" in text.lower() and float(text).is_integer():
        return int(float(text))
    return kind(text)


_PACKAGE = Path(__file__).parent.parent
# A wheel carries the repository's configs/ inside the package.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str | Path) -> Path:
    """Returns the file that a path, or a preset's name such as "tiny", stands for."""
    presets = [path.relative_to(PRESETS).with_suffix("") for path in PRESETS.rglob("*.py")]
    preset = str(name).removeprefix("configs/").removesuffix(".py")
    if Path(name).is_file():
        return Path(name)
    if Path(preset) in presets and str(name) in (preset, f"configs/{preset}.py"):
        return PRESETS / f"{preset}.py"
    known = sorted(path.as_posix() for path in presets)
    raise UserError(f"{name} is neither a config file nor a preset. {nearest(preset, known)}")


def call_config(name: str | Path, function: str) -> Any:
    """Runs a config file and returns what its `function()` gives."""
    path = find_config(name)
    if not path.is_relative_to(PRESETS):  # Its plug-ins may lie here. --plugin looks in the first.
        plugins.search_also(Path.cwd(), path.parent)
    try:
        definitions = runpy.run_path(str(path))
        require(function in definitions, f"{path} defines no {function}().")
        return definitions[function]()
    except UserError:
        raise
    except Exception as error:  # It is the user's code, so what it raises is theirs to mend.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        cause = " ".join(str(error.args[0] if isinstance(error, KeyError) else error).split())
        if unknown := re.search('Key "(.+?)" does not exist', cause):  # Then it lists every field.
            cause = no_such_field(unknown[1], default_config())
        raise UserError(f"{path}{lines[-1] if lines else ''}: {cause}") from error


def load_config(name: str | Path) -> ConfigDict:
    """Returns the config of a file or a preset."""
    config = call_config(name, "get_config")
    require(isinstance(config, ConfigDict), f"get_config() in {name} must return the config.")
    return config
