"""What describes a family of checkpoints, and reading one by that description."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from transformer.errors import require
from transformer.interop.imports.checkpoint import Checkpoint
from transformer.models.weights import ParameterSpec

ACTIVATIONS = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "swish": "swish",
    "silu": "swish",
}


@dataclasses.dataclass(frozen=True)
class Family:
    tasks: dict[str, str]  # Each class in transformers, and our task for it.
    copied: dict[str, str]  # Our fields that are a setting in config.json.
    expected: dict[str, Any]  # Settings of which our layers have only this value.
    # The other fields, given the config with the user's overrides.
    fields: Callable[[Checkpoint, ConfigDict], dict[str, Any]]
    tokenizer: str  # Its class in transformers, where the checkpoint names none.
    # The ids of our special tokens by role, given those that the tokenizer names.
    special_tokens: Callable[[Checkpoint, dict[str, int]], dict[str, int]]
    # Our parameters and their tensors. {} is a layer's number, and "a|b" the first that exists.
    names: dict[str, str]
    # Changes the tensors, where the arithmetic differs from ours by what weights can absorb.
    fold: Callable[[Checkpoint], None] = lambda checkpoint: None

    def read_fields(self, checkpoint: Checkpoint, wishes: ConfigDict) -> dict[str, Any]:
        for name, value in self.expected.items():
            checkpoint.expect(name, value)
        copied = self.copied | {"data.vocab_size": "vocab_size"}
        fields = {ours: checkpoint.setting(theirs) for ours, theirs in copied.items()}
        return fields | self.fields(checkpoint, wishes)

    def read_weights(self, checkpoint: Checkpoint, axes: Any) -> Any:
        """A parameter for each of the tree's specs, so none can be forgotten."""
        self.fold(checkpoint)

        def one(name: str, shape: tuple[int, ...], is_matrix: bool) -> np.ndarray:
            tensor = checkpoint.tensor(name)
            require(
                tensor.size == np.prod(shape),
                f"{name} of {checkpoint.name} has the shape {tensor.shape}, which does not fit its "
                "config.json. Save the model again.",
            )
            # PyTorch keeps a linear layer as [outputs, inputs].
            return np.ascontiguousarray(tensor.T if is_matrix else tensor).reshape(shape)

        def read(path: tuple[Any, ...], axes: ParameterSpec) -> np.ndarray:
            name = self.names[jax.tree_util.keystr(path, simple=True, separator="/")]
            if axes.names[0] != "layer":
                return one(name, axes.shape, axes.role == "matrix")
            layers, *shape = axes.shape
            return np.stack(
                [one(name.format(i), (*shape,), axes.role == "matrix") for i in range(layers)]
            )

        return jax.tree.map_with_path(read, axes)


def activation(checkpoint: Checkpoint, setting: str) -> str:
    checkpoint.expect(setting, *ACTIVATIONS)
    return ACTIVATIONS[checkpoint.setting(setting)]


def norm(ours: str, theirs: str) -> dict[str, str]:
    return {f"{ours}/gain": f"{theirs}.weight", f"{ours}/shift": f"{theirs}.bias"}


def attention(ours: str, theirs: str, *projections: str) -> dict[str, str]:
    """`projections` are their names for the query's, the key's, the value's and the output's."""
    return {
        f"{ours}/{role}{suffix}": f"{theirs}.{name}.{kind}"
        for role, name in zip(("query", "key", "value", "output"), projections, strict=True)
        for suffix, kind in (("", "weight"), ("_bias", "bias"))
    }


def feed_forward(ours: str, theirs: str, first: str, second: str) -> dict[str, str]:
    return {
        f"{ours}/{letter}{number}": f"{theirs}.{name}.{kind}"
        for number, name in ((1, first), (2, second))
        for letter, kind in (("w", "weight"), ("b", "bias"))
    }
