"""What makes a config valid. Checked before any long work starts."""

import codecs
import math
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from transformer import limits
from transformer.config.access import flatten
from transformer.config.usage import derived_sizes
from transformer.errors import UserError, nearest, require
from transformer.plugins import FIELDS, TASKS


def validate(config: ConfigDict, *, sizes: bool = True) -> None:
    """Raises a UserError that names the first field at fault.

    The limits on `sizes` do not bind a run of format version 1, which began without them.
    """
    values = flatten(config)
    for name, field in FIELDS.items():
        field.check(name, values.get(name, field.value))
    if sizes and config.data.reader_version > 1:
        require_within_limits(values)
    _check_architecture(config)
    _check_together(config)
    TASKS[config.task].check(config)


def require_within_limits(values: Mapping[str, Any]) -> None:
    """Raises a UserError for the first of these fields, by dotted name, that is above its limit."""
    for name, field in FIELDS.items():
        if limit := getattr(field.valid, "limit", None):
            limits.require_within(name, values.get(name) or 0, limit)


def _check_architecture(config: ConfigDict) -> None:
    model, own = config.model, TASKS[config.task].architectures
    if (name := model.architecture) not in own:
        tasks = " and ".join(task for task in TASKS if name in TASKS[task].architectures)
        require(bool(tasks), f"model.architecture cannot be {name!r}. {nearest(name, own)}")
        raise UserError(
            f"model.architecture={name} is for {tasks}, not for {config.task}. Change either."
        )
    if model.architecture != "transformer":
        return
    require(
        model.d_model % model.num_heads == 0 or bool(model.d_key and model.d_value),
        f"model.num_heads ({model.num_heads}) does not divide model.d_model ({model.d_model}). "
        "Change one of them, or set model.d_key and model.d_value.",
    )
    require(
        model.d_model % 2 == 0 or not model.positions.startswith("sinusoidal"),
        f"Sinusoidal positions need an even model.d_model, not {model.d_model}.",
    )
    is_even = derived_sizes(config)["d_key"] % 2 == 0
    require(is_even or model.positions != "rotary", "Rotary positions need an even model.d_key.")


def _check_together(config: ConfigDict) -> None:
    data, model, optimizer, train = config.data, config.model, config.optimizer, config.train
    require(
        derived_sizes(config)["max_positions"] >= data.max_length,
        f"data.max_length ({data.max_length}) is above model.max_positions "
        f"({model.max_positions}). Lower the first.",
    )
    require(
        train.batch_tokens % data.max_length == 0,
        f"train.batch_tokens ({train.batch_tokens}) is rows times data.max_length, so it must be "
        f"a multiple of {data.max_length}, such as "
        f"{math.ceil(train.batch_tokens / data.max_length) * data.max_length}.",
    )
    require(
        optimizer.weight_decay == 0 or optimizer.name != "adam",
        "optimizer.weight_decay needs optimizer.name=adamw or muon.",
    )
    require(
        optimizer.learning_rate is not None or optimizer.warmup_steps > 0,
        "With optimizer.warmup_steps=0 the paper's rate is undefined. Set optimizer.learning_rate.",
    )
    require(
        train.rdrop == 0 or model.dropout + model.attention_dropout > 0,
        "train.rdrop compares two dropout passes, so it needs model.dropout above 0.",
    )
    try:
        codecs.lookup(data.encoding)
    except LookupError:
        raise UserError(f"data.encoding cannot be {data.encoding!r}. Try utf-8.") from None
