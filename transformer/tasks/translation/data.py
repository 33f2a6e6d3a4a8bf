"""TEMPORARY: the task's data, until the one path for records replaces this file."""

from typing import Any

from ml_collections import ConfigDict

from transformer.data import parallel
from transformer.data.corpora import named


def resolve(config: ConfigDict) -> None:
    named.resolve(config.data)


def prepare(config: ConfigDict, vocabulary: Any) -> Any:
    return parallel.prepare(config.data, vocabulary, config.data.source_prefix or "")
