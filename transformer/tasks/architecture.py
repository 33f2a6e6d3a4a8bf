"""The model's door: from the config to the frozen dataclass that the modules take."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from transformer.config import derived_sizes
from transformer.devices import arithmetic_dtype
from transformer.models.config import ModelConfig


def model_config(config: ConfigDict, vocab_size: int, *, training: bool = False) -> ModelConfig:
    """Kernels and recomputation pay only in training, so other uses leave them out."""
    names = [field.name for field in dataclasses.fields(ModelConfig) if field.name != "vocab_size"]
    fields: dict[str, Any] = {name: config.model[name] for name in names}
    fields |= derived_sizes(config)
    fields["dtype"] = arithmetic_dtype(config.model.dtype)
    if not training:
        fields |= {"kernels": "plain", "remat": False}
    return ModelConfig(vocab_size=vocab_size, **fields)
