"""The config: its fields, how it is read from files and flags, and what makes it valid."""

from transformer.config.access import (
    default_config,
    differences,
    flatten,
    from_dict,
    override,
    with_changes,
)
from transformer.config.derived import derived_sizes
from transformer.config.files import load_config
from transformer.config.validation import validate
