"""The model's door: from the config to the frozen view of it that the modules take."""

from ml_collections import ConfigDict

from transformer.config import derived_sizes, flatten
from transformer.devices import arithmetic_dtype
from transformer.models.config import ModelConfig


def model_config(config: ConfigDict, vocab_size: int, *, training: bool = False) -> ModelConfig:
    """Returns the model's fields. Kernels and recomputation pay only in training."""
    fields = flatten(config.model) | derived_sizes(config)
    fields = {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}
    fields["dtype"] = arithmetic_dtype(config.model.dtype)
    if not training:
        fields |= {"kernels": "plain", "remat": False}
    return ModelConfig(vocab_size=vocab_size, **fields)
