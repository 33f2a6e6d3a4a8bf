"""The files of a Hugging Face model, in a folder or on the hub. Nothing in them is executed."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import huggingface_hub
import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16, which safetensors asks it for by name.
import numpy as np
import safetensors.numpy
from huggingface_hub import errors

from transformer.errors import UserError, require
from transformer.paths import local_path

SMALL_FILES = """
    config.json generation_config.json tokenizer*.json added_tokens.json special_tokens_map.json
    vocab.* merges.txt *.spm spiece.model
""".split()  # noqa: SIM905
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"


class Checkpoint:
    """A model's files. Its weights are fetched only when needed, so that a refusal comes first."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = local_path(name)
        require(not self.folder.is_file(), f"{name} is a file. Give the folder with config.json.")
        self._revision: str | None = None
        if not self.folder.is_dir():
            self.folder = self._download(SMALL_FILES)
            self._revision = self.folder.name
        self.settings = self.json("config.json")

    @property
    def origin(self) -> dict[str, str]:
        if self._revision:
            return {"name": self.name, "revision": self._revision}
        return {"folder": str(self.folder.absolute())}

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
        if self._revision:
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
        wanted: dict[str, Any] = {"revision": self._revision, "allow_patterns": patterns}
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


def _plain(name: str) -> str:
    name = re.sub(r"^(transformer|bert|model)\.", "", name)
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
