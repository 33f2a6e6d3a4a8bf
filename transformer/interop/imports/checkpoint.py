"""The files of a Hugging Face model, and the description of a family by which they are read.

They lie in a folder or on the hub. Nothing in them is executed.
"""

import dataclasses
import functools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import jax
import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16, which safetensors asks it for by name.
import numpy as np
import safetensors.numpy
from huggingface_hub import errors
from ml_collections import ConfigDict

from transformer.errors import UserError, require
from transformer.interop.names import ACTIVATIONS
from transformer.models.weights import ParameterSpec
from transformer.paths import local_path

SMALL_FILES = """
    config.json generation_config.json tokenizer*.json added_tokens.json special_tokens_map.json
    vocab.* merges.txt *.spm spiece.model
""".split()  # noqa: SIM905
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
OUR_ACTIVATIONS = {theirs: ours for ours, theirs in ACTIVATIONS.items()}
OUR_ACTIVATIONS |= {"gelu_pytorch_tanh": "gelu_tanh", "silu": "swish"}


class Checkpoint:
    """A model's files. Its weights are fetched only when needed, so that a refusal comes first."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = local_path(name)
        require(not self.folder.is_file(), f"{name} is a file. Give the folder with config.json.")
        self.origin = {"folder": str(self.folder.absolute())}
        if not self.folder.is_dir():
            self.folder = self._download(SMALL_FILES)
            self.origin = {"name": name, "revision": self.folder.name}
        self.settings = self.json("config.json")

    def has(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def read(self, file: str) -> bytes:
        require(self.has(file), f"{self.name} has no {file}. Save the model and its tokenizer.")
        return (self.folder / file).read_bytes()

    def json(self, file: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.read(file)))
        except (TypeError, ValueError) as error:
            raise UserError(f"{file} of {self.name} is not a JSON object ({error}).") from None

    def optional_json(self, file: str) -> dict[str, Any]:
        return self.json(file) if self.has(file) else {}

    def setting(self, name: str) -> Any:
        require(self.settings.get(name) is not None, f"config.json of {self.name} has no {name}.")
        return self.settings[name]

    def is_a(self, name: str) -> bool:
        """Whether this class of transformers saved the checkpoint."""
        return name in (self.settings.get("architectures") or ())

    def expect(self, name: str, *allowed: Any) -> None:
        """Refuses a variant that the layers do not have. A setting that is absent passes."""
        value = self.settings.get(name)
        require(
            value is None or value in allowed,
            f"{self.name} has {name}={value!r}, and can be imported only with "
            f"{' or '.join(map(repr, allowed))}.",
        )

    @functools.cached_property
    def generation(self) -> dict[str, Any]:
        """The settings for generation, which older checkpoints keep in config.json."""
        return self.optional_json("generation_config.json") or self.settings

    def token_id(self, name: str) -> Any:
        """Returns an id such as "bos_token_id". The generation settings override config.json."""
        found = self.generation.get(name)
        return self.settings.get(name) if found is None else found

    def end_ids(self) -> list[int]:
        """Returns the tokens at which generation stops."""
        found = self.token_id("eos_token_id")
        require(found not in (None, []), f"config.json of {self.name} has no eos_token_id.")
        return found if isinstance(found, list) else [found]

    def suppressed(self) -> list[int]:
        """Returns the tokens that must never be written."""
        words = [word[0] for word in self.generation.get("bad_words_ids") or () if len(word) == 1]
        return [*(self.generation.get("suppress_tokens") or ()), *words]

    @functools.cached_property
    def tensors(self) -> dict[str, np.ndarray]:
        """The weights in float32, named alike whichever class or release saved them."""
        if "revision" in self.origin:
            self._download([WEIGHTS, INDEX, "model-*.safetensors"])
        require(
            self.has(WEIGHTS) or self.has(INDEX),
            f"{self.name} has no {WEIGHTS}, and pickled weights are not read. Load it once with "
            "transformers, save_pretrained(DIR) the model and the tokenizer, and import DIR.",
        )
        files = {WEIGHTS} if self.has(WEIGHTS) else set(self.json(INDEX)["weight_map"].values())
        return {
            _plain(name): tensor.astype(np.float32, copy=False)
            for file in sorted(files)
            for name, tensor in self._load(file).items()
        }

    def tensor(self, names: str) -> np.ndarray:
        """Returns the first tensor of "a|b" that exists. Of tied weights, only one is saved."""
        found = [name for name in names.split("|") if name in self.tensors]
        require(bool(found), f"{self.name} lacks the weight {names.split('|')[-1]}. Save it again.")
        return self.tensors[found[0]]

    def is_tied(self, output: str, embeddings: str) -> bool:
        """Whether one table serves as both. transformers unties two that differ in the file."""
        if not self.settings.get("tie_word_embeddings", True):
            return False
        table = self.tensor(f"{output}|{embeddings}")
        return np.array_equal(table, self.tensor(f"{embeddings}|{output}"))

    def _load(self, file: str) -> dict[str, np.ndarray]:
        try:
            return safetensors.numpy.load_file(self.folder / file)
        except (OSError, safetensors.SafetensorError) as error:
            raise UserError(f"Cannot read {file} of {self.name} ({error}). Get it again.") from None

    def _download(self, patterns: list[str]) -> Path:
        wanted: dict[str, Any] = {
            "revision": self.origin.get("revision"),
            "allow_patterns": patterns,
        }
        try:
            return Path(huggingface_hub.snapshot_download(self.name, **wanted))
        except errors.HFValidationError:
            raise UserError(f"There is no folder {self.name}. Check the path.") from None
        except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
            raise UserError(
                f"{self.name} is not a folder, and the Hugging Face hub did not give it: "
                f"{str(error).splitlines()[0]}\nCheck the name and the network, log in with "
                "`hf auth login` if the model is private, or give a folder that holds it."
            ) from None


@dataclasses.dataclass(frozen=True)
class Family:
    """How the fields, the tokenizer and the weights of one type of model become ours."""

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
    checkpoint.expect(setting, *OUR_ACTIVATIONS)
    return OUR_ACTIVATIONS[checkpoint.setting(setting)]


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


def _plain(name: str) -> str:
    name = re.sub(r"^(transformer|bert|model)\.", "", name)
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
