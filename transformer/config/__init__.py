"""The config: its fields, how it is read from files and flags, and what makes it valid."""

from transformer.config.access import (
    default_config,
    differences,
    flatten,
    from_dict,
    load_config,
    override,
    with_changes,
)
from transformer.config.usage import derived_sizes
from transformer.config.validation import validate
