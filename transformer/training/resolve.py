"""From the config that a user wrote to the one that is run and recorded."""

import copy

from ml_collections import ConfigDict

from transformer.config import derived_sizes, validate
from transformer.runs.folder import RunFolder
from transformer.tasks import find_task
from transformer.training import inherit


def resolved(config: ConfigDict, folder: RunFolder | None = None) -> ConfigDict:
    """A valid copy in which every field that follows from other fields has its value."""
    config, source = copy.deepcopy(config), None
    if config.train.init_from:
        # A run that has begun no longer needs its parent.
        source = (folder if folder and folder.is_used() else inherit.parent(config)).config()
        inherit.take_architecture(config, source)
        inherit.take_languages(config, source)
    validate(config)
    find_task(config.task).resolve(config.data)
    if source:
        inherit.take_prefix(config, source)
    model, optimizer = config.model, config.optimizer
    model.update(derived_sizes(config))
    if optimizer.learning_rate is None:
        optimizer.learning_rate = (model.d_model * optimizer.warmup_steps) ** -0.5
    return config
