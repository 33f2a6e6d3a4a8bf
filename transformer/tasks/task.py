"""What a task gives the training loop and the run folder."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from transformer.data.prepared import Data
from transformer.data.profile import CorpusProfile
from transformer.data.tokenizers.vocabulary import Vocabulary
from transformer.ops import DropoutRng
from transformer.tasks.predictor import HostMap, Measured, Origin, Predictor, Scores, alone

__all__ = [
    "Examples",
    "Fitted",
    "HostMap",
    "Measured",
    "Objective",
    "Origin",
    "Predictor",
    "Scores",
    "Task",
    "alone",
    "profile_of",
]


Examples = Data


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

    def loss(self, params: Any, batch: Any, rng: DropoutRng) -> Float[Array, ""]:
        """Summed over the batch's predictions."""

    def count(self, batch: Any) -> Array:
        """How many predictions the batch holds."""


@runtime_checkable
class Fitted(Protocol):
    """In place of an objective: a model that is fitted at once instead of stepped."""

    def fit(self, examples: Any) -> Any:
        """A tree of 64-bit NumPy arrays, which the run folder keeps as the weights."""


@dataclasses.dataclass(frozen=True)
class Task:
    resolve: Callable[[ConfigDict], None]  # Fills in the unset fields of the config's `data`.
    prepare: Callable[[ConfigDict, Vocabulary | None], Examples]
    objective: Callable[[ConfigDict, Vocabulary], Objective | Fitted]
    predictor: Callable[..., Predictor]  # Takes the fields of `Predictor`, in order.
    criterion: str  # The dev metric that chooses the best checkpoint.
    higher_is_better: bool
    next_command: Callable[[ConfigDict, Path], str]  # What to suggest when training ends.
