"""Making a config, and reading, setting and comparing its fields by their dotted names."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from transformer import plugins
from transformer.errors import UserError, nearest

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def default_config() -> ConfigDict:
    """Returns the paper's base model, with every field. It is locked: a misspelling is an error."""
    plugins.load_installed()
    return _with_defaults(plugins.FIELDS).lock()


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
    config = _with_defaults(name for name in plugins.FIELDS if name not in unused)
    for name, value in values.items():
        if name not in unused:
            group, leaf = _group_of(config, name)
            group[leaf] = value
    return config.lock()


def _with_defaults(names: Iterable[str]) -> ConfigDict:
    config = ConfigDict()
    for name in names:
        field = plugins.FIELDS[name]
        group, leaf = _group_of(config, name)
        group[leaf] = placeholder(field.kind) if field.value is None else field.value
    return config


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
