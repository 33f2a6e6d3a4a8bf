"""TEMPORARY: the task's data, until the one path for records replaces this file."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from transformer.data import plain_text
from transformer.data.text.windows import Windows
from transformer.tasks.masked_lm.objective import Framed


def resolve(config: ConfigDict) -> None:
    plain_text.resolve(config.data)


def prepare(config: ConfigDict, vocabulary: Any) -> Any:
    data: Any = plain_text.prepare(config.data, vocabulary)
    windows = Windows.to_train_on(data.train.text, config.data.max_length - 2, data.assets.eos_id)
    return dataclasses.replace(data, train=Framed(windows, data.assets))
