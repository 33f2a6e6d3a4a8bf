"""The arrays that a model reads, and the order in which training visits them."""

import functools
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Int


class Packed(NamedTuple):
    """Rows of tokens, each [rows, length] and int32. Several sentences may share a row."""

    tokens: Any
    segments: Any  # Which sentence of its row a token is in, from 1. Padding is 0.
    positions: Any  # From 0 in each sentence.


class Typed(NamedTuple):
    """`Packed` rows whose examples are pairs of texts."""

    tokens: Any
    segments: Any
    positions: Any
    types: Any  # 0 in the first text of a pair, and 1 in the second.


class Answers(NamedTuple):
    """What an encoder is asked of its rows. Each array is [rows, answers]."""

    places: Any  # Where in the row each answer is read off.
    labels: Any  # The class or the token that is wanted there.
    is_real: Any  # False where a row has fewer answers than it has room for.


class Rows(Protocol):
    """A training set: numbered rows of one shape."""

    def __len__(self) -> int: ...

    def take(self, indices: Int[np.ndarray, " rows"]) -> Any:
        """Returns a tree of arrays with a row for each index. Index -1 gives a row of padding."""


def rows_of_step(total: int, size: int, seed: int, step: int) -> Int[np.ndarray, " size"]:
    """Returns the rows of a step's batch. Steps count from 0, and each epoch is a new shuffle."""
    epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), total)
    shuffled = (_shuffle(total, seed, int(e))[places[epochs == e]] for e in np.unique(epochs))
    return np.concatenate(list(shuffled))


@functools.lru_cache(maxsize=2)
def _shuffle(total: int, seed: int, epoch: int) -> Int[np.ndarray, " total"]:
    # NumPy freezes RandomState's stream, so a run resumes in the same order after an upgrade.
    return np.random.RandomState([seed, epoch]).permutation(total)
