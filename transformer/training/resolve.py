"""From the config that a user wrote to the one that is run and recorded."""

import copy

from ml_collections import ConfigDict

from transformer.config import default_config, derived_sizes, validate
from transformer.runs.folder import RunFolder
from transformer.tasks import find_task
from transformer.training import warm_start


def resolved(config: ConfigDict, folder: RunFolder | None = None) -> ConfigDict:
    """A valid copy in which every field that follows from other fields has its value."""
    config, source = copy.deepcopy(config), None
    begun = folder.config() if folder and folder.is_used() else None
    config.data.reader_version = (begun or default_config()).data.reader_version
    for name in "labels", "text_pairs":  # These were found in the training text as the run began.
        if begun and config.data[name] is None:
            config.data[name] = begun.data[name]
    if config.train.init_from:
        source = begun or warm_start.parent(config).config()  # Once begun, it needs no parent.
        warm_start.take_architecture(config, source)
        warm_start.take_languages(config, source)
    validate(config)
    find_task(config.task).resolve(config)
    warm_start.take_prefix(config, source)
    model, optimizer = config.model, config.optimizer
    model.token_types |= bool(config.data.text_pairs)
    model.update(derived_sizes(config))
    if optimizer.learning_rate is None:
        optimizer.learning_rate = (model.d_model * optimizer.warmup_steps) ** -0.5
    return config
