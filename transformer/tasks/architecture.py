"""The model's door: from the config to the frozen dataclass that the modules take."""

import dataclasses

import jax
from ml_collections import ConfigDict

from transformer.models.config import ModelConfig


def model_config(config: ConfigDict, vocab_size: int, *, training: bool = False) -> ModelConfig:
    """Kernels and recomputation pay only in training, so other uses leave them out."""
    names = [field.name for field in dataclasses.fields(ModelConfig) if field.name != "vocab_size"]
    fields = {name: config.model[name] for name in names}
    for size in "d_key", "d_value":
        fields[size] = fields[size] or config.model.d_model // config.model.num_heads
    fields["max_positions"] = fields["max_positions"] or config.data.max_length
    if fields["dtype"] == "auto":
        fields["dtype"] = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    if not training:
        fields |= {"kernels": "plain", "remat": False}
    return ModelConfig(vocab_size=vocab_size, **fields)
