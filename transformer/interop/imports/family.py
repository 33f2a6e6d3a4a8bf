"""The description of a family of checkpoints, by which their fields and weights are read."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from transformer.errors import require
from transformer.interop import names
from transformer.interop.imports.checkpoint import Checkpoint
from transformer.models.weights import ParameterSpec

ACTIVATIONS = {theirs: ours for ours, theirs in names.ACTIVATIONS.items()}
ACTIVATIONS |= {"gelu_pytorch_tanh": "gelu_tanh", "silu": "swish"}


@dataclasses.dataclass(frozen=True)
class Family:
    tasks: dict[str, str]  # Our task for each class in transformers.
    copied: dict[str, str]  # The setting in config.json that gives each of these fields.
    expected: dict[str, Any]  # Our layers implement only this value of each setting.
    # Returns the other fields, given a config with the user's overrides.
    fields: Callable[[Checkpoint, ConfigDict], dict[str, Any]]
    tokenizer: str  # Its class in transformers, where the checkpoint names none.
    # Returns the ids of our special tokens by role, given those that the tokenizer names.
    special_tokens: Callable[[Checkpoint, dict[str, int]], dict[str, int]]
    weights: dict[str, str]  # The tensor for each of our parameters, written as in names.py.
    # Checks the tensors, and rescales or rearranges them where the arithmetic differs from ours.
    convert: Callable[[Checkpoint], None]

    def read_fields(self, checkpoint: Checkpoint, requested: ConfigDict) -> dict[str, Any]:
        for name, value in self.expected.items():
            checkpoint.expect(name, value)
        copied = self.copied | {"data.vocab_size": "vocab_size"}
        fields = {ours: checkpoint.setting(theirs) for ours, theirs in copied.items()}
        return fields | self.fields(checkpoint, requested)

    def read_weights(self, checkpoint: Checkpoint, specs: Any) -> Any:
        """Returns a parameter for each spec of the tree, so that none can be forgotten."""
        self.convert(checkpoint)

        def one(name: str, shape: tuple[int, ...], role: str) -> np.ndarray:
            tensor = checkpoint.tensor(name)
            require(
                tensor.size == np.prod(shape),
                f"{name} of {checkpoint.name} has the shape {tensor.shape}, which does not fit its "
                "config.json. Save the model again.",
            )
            # PyTorch keeps a linear layer as [outputs, inputs].
            return np.ascontiguousarray(tensor.T if role == "matrix" else tensor).reshape(shape)

        def read(path: tuple[Any, ...], spec: ParameterSpec) -> np.ndarray:
            name = self.weights[jax.tree_util.keystr(path, simple=True, separator="/")]
            if spec.names[0] != "layer":
                return one(name, spec.shape, spec.role)
            layers = range(spec.shape[0])
            return np.stack([one(name.format(i), spec.shape[1:], spec.role) for i in layers])

        return jax.tree.map_with_path(read, specs)


def activation(checkpoint: Checkpoint, setting: str) -> str:
    checkpoint.expect(setting, *ACTIVATIONS)
    return ACTIVATIONS[checkpoint.setting(setting)]


def translation_ids(checkpoint: Checkpoint, named: dict[str, int]) -> dict[str, int]:
    """Returns a translator's special ids by role, given those of its tokenizer."""
    settings, ends = checkpoint.generation, checkpoint.end_ids()
    forcing = "forced_bos_token_id", "forced_decoder_ids"
    forced = [name for name in forcing if settings.get(name) is not None]
    forced += ["several values of eos_token_id"] if len(ends) > 1 else []
    require(
        not forced,
        f"{checkpoint.name} generates with {' and '.join(forced)}, which the search here lacks. "
        "Remove that from its generation settings to import it without.",
    )
    pad, start = checkpoint.setting("pad_token_id"), checkpoint.token_id("decoder_start_token_id")
    return {"pad": pad, "bos": pad if start is None else start, "eos": ends[0]}
