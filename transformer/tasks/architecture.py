"""The model's door: from the config to the frozen dataclass that the modules take."""

import dataclasses
from typing import Any

import jax
from ml_collections import ConfigDict

from transformer.config import derived_sizes
from transformer.models.config import ModelConfig


def model_config(config: ConfigDict, vocab_size: int, *, training: bool = False) -> ModelConfig:
    """Kernels and recomputation pay only in training, so other uses leave them out."""
    names = [field.name for field in dataclasses.fields(ModelConfig) if field.name != "vocab_size"]
    fields: dict[str, Any] = {name: config.model[name] for name in names}
    fields |= derived_sizes(config)
    if fields["dtype"] == "auto":
        fields["dtype"] = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    if not training:
        fields |= {"kernels": "plain", "remat": False}
    return ModelConfig(vocab_size=vocab_size, **fields)
