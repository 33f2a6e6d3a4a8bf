"""A research codebase for the Transformer. Importing this loads no JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from transformer.errors import UserError

if TYPE_CHECKING:
    from transformer.loading import load
    from transformer.training.loop import train_and_evaluate

__all__ = ["UserError", "load", "train_and_evaluate"]

_HOMES = {"load": "loading", "train_and_evaluate": "training.loop"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'transformer' has no attribute {name!r}")
    return getattr(importlib.import_module(f"transformer.{_HOMES[name]}"), name)
