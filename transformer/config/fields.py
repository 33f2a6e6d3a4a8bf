"""Reading, setting and comparing fields by their dotted names."""

import copy
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from transformer.config.defaults import default_config
from transformer.errors import UserError, nearest

_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every field's value, by dotted name."""
    fields: dict[str, Any] = {}
    for name, value in config.items():
        value = list(value) if isinstance(value, tuple) else value  # As JSON gives it back.
        nested = isinstance(value, ConfigDict | Mapping)
        fields |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return fields


def differences(a: ConfigDict, b: ConfigDict) -> dict[str, tuple[Any, Any]]:
    """The fields whose values differ, each with both values."""
    left, right = flatten(a), flatten(b)
    pairs = {name: (left.get(name), right.get(name)) for name in left | right}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def override(config: ConfigDict, name: str, value: Any) -> None:
    """Sets a field in place. Text is read as the field's type, and "None" unsets the field."""
    if name not in flatten(config):
        raise UserError(no_such_field(name, config))
    *groups, leaf = name.split(".")
    for group in groups:
        config = config[group]
    kind = config.get_type(leaf)
    try:
        config[leaf] = _parse(value, kind) if isinstance(value, str) else value
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{name} must be {_KINDS.get(kind, kind)}, not {value!r}.") from None


def no_such_field(name: str, config: ConfigDict) -> str:
    known, leaf = flatten(config), name.rpartition(".")[2]
    elsewhere = [field for field in known if field.endswith("." + leaf)]
    return f"The config has no field {name}. {nearest(name, elsewhere or known)}"


def with_changes(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """A copy with fields changed, by dotted name."""
    config = copy.deepcopy(config)
    for name, value in changes.items():
        override(config, name, value)
    return config


def from_dict(fields: Mapping[str, Any]) -> ConfigDict:
    """The inverse of `config.to_dict()`. Fields that a user added to their config are kept."""
    config = default_config()
    with config.unlocked():
        config.update(fields)
    return config


def _parse(text: str, kind: type) -> Any:
    if text == "None":
        return None
    if kind is bool:
        return _TRUTH[text.lower()]
    if kind is int and "e" in text.lower() and float(text).is_integer():
        return int(float(text))
    return kind(text)
