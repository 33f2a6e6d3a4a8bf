"""What follows from a config: which fields are read, and the model's sizes and stacks.

A field is taken to be read unless its declaration or its task says otherwise.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from ml_collections import ConfigDict

from transformer.config.access import flatten
from transformer.config.field import Role, has_role
from transformer.errors import UserError
from transformer.plugins import FIELDS, PARTS, TASKS, fields_of_parts

SELECTORS = "model.architecture", *(registry.selector for registry in PARTS)


def unread_fields(config: ConfigDict) -> dict[str, str]:
    """Returns the fields that nothing reads in this config, each with the setting that says so.

    Where there are several causes, the most general one is given.
    """
    values, task = flatten(config), TASKS[config.task]
    unread = {"data.reader_version": "training setting it itself"}
    if config.optimizer.warmup_steps >= config.train.steps:
        unread["optimizer.schedule"] = "a warm-up as long as train.steps"
    for name in values.keys() & FIELDS.keys():
        if causes := [x for condition in FIELDS[name].read_if if (x := condition(values))]:
            unread[name] = causes[0]
    unread |= {name: cause for name, cause in fields_of_parts(values).items() if cause}
    return unread | task.unread(config)


def foreign_fields(config: ConfigDict) -> set[str]:
    """Returns the fields that this config's task never reads."""
    return {name for name, cause in unread_fields(config).items() if cause == f"task={config.task}"}


def effective_fields(config: ConfigDict) -> dict[str, Any]:
    """Returns the fields that are read. Configs for which these are equal give the same model."""
    unread = unread_fields(config)
    fields = {name: value for name, value in flatten(config).items() if name not in unread}
    if fields.get("optimizer.name") == "adamw" and not config.optimizer.weight_decay:
        fields["optimizer.name"] = "adam"
    return fields


def refuse_unread_flags(names: Iterable[str], configs: Sequence[ConfigDict]) -> None:
    """Refuses a flag for a field that the task, the architecture or a part of each config lacks."""
    unread = list(map(unread_fields, configs))
    for name in names:
        causes = [one.get(name, "") for one in unread]
        is_foreign = all(cause.partition("=")[0] in SELECTORS for cause in causes)
        if is_foreign and not has_role(name, Role.LOCAL):
            raise UserError(
                f"--config.{name} would change nothing: with {causes[0]}, nothing reads it. Leave "
                "the flag out."
            )


def derived_sizes(config: ConfigDict) -> dict[str, int]:
    model = config.model
    head = model.d_model // model.num_heads
    return {
        "d_key": model.d_key or head,
        "d_value": model.d_value or head,
        "max_positions": model.max_positions or config.data.max_length,
    }


def stack_depths(config: ConfigDict) -> dict[str, int]:
    """Returns the number of layers in each stack that the task has."""
    return {stack: config.model[f"{stack}_layers"] for stack in TASKS[config.task].stacks}


def attention_layers(config: ConfigDict) -> int:
    """Returns the number of multi-head attentions. A decoder behind an encoder has two a layer."""
    if config.model.architecture != "transformer":
        return 0
    depths = stack_depths(config)
    return sum(depths.values()) + (depths["decoder"] if len(depths) == 2 else 0)
