"""From the config that a user wrote to the one that is run and recorded."""

from collections.abc import Iterable

from ml_collections import ConfigDict

from transformer.config import derived_sizes, flatten, from_dict, override, validate
from transformer.config.field import Role, has_role
from transformer.config.usage import foreign_fields, refuse_unread_flags
from transformer.data import splits
from transformer.plugins import FIELDS, TASKS, resolve_part
from transformer.runs.folder import RunFolder
from transformer.training import warm_start


def resolved(config: ConfigDict, folder: RunFolder | None = None) -> ConfigDict:
    """Returns a valid copy in which every field that follows from other fields has its value."""
    begun = folder.config() if folder and folder.is_used() else None
    newest = FIELDS["data.reader_version"].value
    parent = None
    FIELDS["task"].check("task", config.task)
    if config.train.init_from:
        parent = begun or warm_start.parent(config).config()  # Once begun, it needs no parent.
    config = warm_start.with_architecture(config, parent) if parent else from_dict(config)
    config.data.reader_version = begun.data.reader_version if begun else newest
    if begun:  # Earlier releases also filled in some fields of other tasks.
        before, foreign = flatten(begun), foreign_fields(begun)
        for name, value in flatten(config).items():
            if value is None and (name in foreign or has_role(name, Role.INFERRED)):
                override(config, name, before.get(name))
    validate(config)
    task = TASKS[config.task]
    if task.records:
        splits.resolve(resolve_part(task.records), config.data)
    task.resolve(config, parent)
    model, optimizer = config.model, config.optimizer
    model.update(derived_sizes(config))
    if optimizer.learning_rate is None:
        optimizer.learning_rate = (model.d_model * optimizer.warmup_steps) ** -0.5
    return config


def check_flags(config: ConfigDict, names: Iterable[str]) -> None:
    """Refuses flags for fields that a new run would not read, given its parent's model."""
    validate(config)
    if config.train.init_from:
        config = warm_start.with_architecture(config, warm_start.parent(config).config())
    refuse_unread_flags(names, [config])
