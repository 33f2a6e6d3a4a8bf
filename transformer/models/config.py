"""The model's own view of the config: frozen, so that it can key a compiled program."""

import types
from typing import Any

from ml_collections import ConfigDict

from transformer.config import derived_sizes, flatten
from transformer.devices import arithmetic_dtype
from transformer.plugins import LAYERS


class ModelConfig(types.SimpleNamespace):
    """`vocab_size`, and every field of the config's `model` group, a plug-in's included."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(vars(self).items()))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A ModelConfig is frozen. Use replace({name}=...).")

    def replace(self, **changes: Any) -> "ModelConfig":
        return ModelConfig(**vars(self) | changes)


def model_config(config: ConfigDict, vocab_size: int) -> ModelConfig:
    """Returns the model's view of a config, in which `layer` is the class that it names."""
    fields = flatten(config.model) | derived_sizes(config)
    fields = {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}
    fields |= {"dtype": arithmetic_dtype(config.model.dtype), "layer": LAYERS[config.model.layer]}
    return ModelConfig(vocab_size=vocab_size, **fields)
