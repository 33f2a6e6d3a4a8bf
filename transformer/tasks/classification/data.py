"""TEMPORARY: the task's data, until the one path for records replaces this file."""

from typing import Any

from ml_collections import ConfigDict

from transformer.data import labelled


def resolve(config: ConfigDict) -> None:
    labelled.resolve(config.data)
    config.model.token_types |= bool(config.data.text_pairs)


def prepare(config: ConfigDict, vocabulary: Any) -> Any:
    return labelled.prepare(config.data, vocabulary)
