"""The model's own view of the config: frozen, so that it can key a compiled program."""

import types
from typing import Any


class ModelConfig(types.SimpleNamespace):
    """`vocab_size`, and every field of the config's `model` group, a plug-in's included."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(vars(self).items()))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A ModelConfig is frozen. Use replace({name}=...).")

    def replace(self, **changes: Any) -> "ModelConfig":
        return ModelConfig(**vars(self) | changes)
