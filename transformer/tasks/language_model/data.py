"""TEMPORARY: the task's data, until the one path for records replaces this file."""

from typing import Any

from ml_collections import ConfigDict

from transformer.data import plain_text


def resolve(config: ConfigDict) -> None:
    plain_text.resolve(config.data)


def prepare(config: ConfigDict, vocabulary: Any) -> Any:
    return plain_text.prepare(config.data, vocabulary)
