"""What a task gives the training loop and the run folder."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data.preparation import Preparation
from transformer.data.profile import CorpusProfile
from transformer.data.rows import Rows
from transformer.data.vocabulary import Vocabulary
from transformer.decoding.precision import for_decoding
from transformer.errors import require
from transformer.ops import Noise

# spread(f, examples) is f(examples), a list with a result for each, worked out by all the hosts.
Spread = Callable[[Callable[[Sequence[Any]], list[Any]], Sequence[Any]], list[Any]]


def alone(f: Callable[[Sequence[Any]], list[Any]], examples: Sequence[Any]) -> list[Any]:
    return f(examples)


class Examples(Protocol):
    """A corpus, ready to train on."""

    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def train(self) -> Rows: ...
    @property
    def dev(self) -> Any: ...
    @property
    def hashes(self) -> dict[str, str]: ...


def profile_of(examples: Examples) -> CorpusProfile:
    """Returns what a run keeps of its training text. A task's examples may have a `corpus`."""
    return getattr(examples, "corpus", CorpusProfile())


class Objective(Protocol):
    """A model with its loss. Frozen and hashable: equal objectives share a compiled step."""

    def __hash__(self) -> int: ...

    def abstract_row(self, length: int) -> Any:
        """The shapes of one row of a batch, so that `plan` can compile without a corpus."""

    def init(self, key: PRNGKeyArray) -> Any:
        """The model's parameters, as `init` boxes them with the names of their axes."""

    def loss(self, params: Any, batch: Any, noise: Noise) -> Float[Array, ""]:
        """Summed over the batch's predictions."""

    def count(self, batch: Any) -> Array:
        """How many predictions the batch holds."""


@runtime_checkable
class Counted(Protocol):
    """In place of an objective: a model that is fitted at once instead of stepped."""

    def fit(self, examples: Any) -> Any:
        """A tree of 64-bit NumPy arrays, which the run folder keeps as the weights."""


class Measured(NamedTuple):
    metrics: dict[str, float]
    samples: str = ""  # A few outputs, to read beside the figures.


class Origin(NamedTuple):
    """Where restored weights came from. Several steps were averaged."""

    folder: Path
    steps: tuple[int, ...]
    dev_hash: str | None = None  # Of the dev set that training saw.


@dataclasses.dataclass
class Predictor:
    """A model with its weights and vocabulary. Each task's subclass adds what it can do."""

    config: ConfigDict = dataclasses.field(repr=False)
    vocabulary: Vocabulary = dataclasses.field(repr=False)
    params: Any = dataclasses.field(repr=False)
    origin: Origin | None = None
    corpus: CorpusProfile = dataclasses.field(default=CorpusProfile(), repr=False, kw_only=True)

    @property
    def preparation(self) -> Preparation:
        """What is done to new text before the model reads it, as the config allows."""
        found, split = self.corpus.preparation, self.config.decode.split_sentences
        rules = found if self.config.data.prepare else Preparation()
        split = found.single_sentences if split is None else split
        return dataclasses.replace(rules, single_sentences=split)

    @property
    def model(self) -> nn.Module:
        raise NotImplementedError

    @functools.cached_property
    def scoring_model(self) -> nn.Module:
        """The model that gives losses: in float32 on any device, unless `model.dtype` is set.

        Even from exact logits, bfloat16 moves GPT-2's perplexity by up to a few percent.
        """
        if self.config.model.dtype != "auto":
            return self.model
        return self.model.clone(config=dataclasses.replace(self.model.config, dtype="float32"))

    @functools.cached_property
    def decoding_params(self) -> Any:
        return for_decoding(self.params, self.model.config.dtype)

    def heading(self, split: str, data: str | None, found_hash: str) -> dict[str, Any]:
        """What every report begins with. Refuses a dev set that training may have seen."""
        # A held-out dev set is drawn again from the training files, which may have been edited.
        recorded = self.origin and self.origin.dev_hash
        if split == "dev" and not data and recorded and recorded != found_hash:
            require(
                bool(self.config.data.dev),
                "The dev set is no longer the one that this run was trained beside, and may hold "
                "text that it learnt. Restore the training data, or give other files with --data.",
            )
            log.warning(f"{self.config.data.dev} is not the dev set that training saw.")
        steps = list(self.origin.steps) if self.origin else []
        return {"data": data or split, "data_hash": found_hash, "steps": steps}

    def measure(self, examples: Any, spread: Spread = alone) -> Measured:
        """What training logs on dev."""
        raise NotImplementedError

    def evaluate(self, split: str = "dev", data: str | None = None) -> dict[str, Any]:
        """The full report on a split, or on the files that `data` names."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Task:
    resolve: Callable[[ConfigDict], None]  # Fills in the unset fields of the config's `data`.
    prepare: Callable[[ConfigDict, Vocabulary | None], Examples]
    objective: Callable[[ConfigDict, Vocabulary], Objective | Counted]
    predictor: Callable[..., Predictor]  # Takes the fields of `Predictor`, in order.
    criterion: str  # The dev metric that chooses the best checkpoint.
    higher_is_better: bool
    next_command: Callable[[ConfigDict, Path], str]  # What to suggest when training ends.
