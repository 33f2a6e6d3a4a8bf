"""Running text, cut into rows wherever they fall: a row may begin or end inside a line."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from transformer.data.text.tokens import Sentences

# A text with fewer rows than this gets more, which overlap, so that it is not cut at the same
# places in every epoch.
ENOUGH_ROWS = 1 << 18


class Window(NamedTuple):
    """`Packed` rows of one segment, and the token that stands before each of theirs."""

    tokens: Any
    segments: Any
    positions: Any
    previous: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Windows:
    """`Rows` that begin every `stride` tokens. The last is moved back to end with the text."""

    text: Sentences  # Its lines, each with its end.
    length: int
    stride: int
    opening_id: int  # The token that stands before the text's first.

    @classmethod
    def to_train_on(cls, text: Sentences, length: int, opening_id: int) -> "Windows":
        return cls(text, length, min(max(1, len(text.tokens) // ENOUGH_ROWS), length), opening_id)

    def __len__(self) -> int:
        return 1 - (-self._last_start // self.stride)

    def starts(self, indices: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
        return np.minimum(np.asarray(indices, np.int64) * self.stride, self._last_start)

    def take(self, indices: Int[np.ndarray, " rows"]) -> tuple[Window]:
        """Returns the windows at these indices. Index -1 gives a row of padding."""
        tokens, positions = self.text.tokens, np.arange(self.length)
        places = self.starts(indices)[:, None] + positions
        real = (np.asarray(indices)[:, None] >= 0) & (places < len(tokens))
        own, before = (tokens.take(at, mode="clip").astype(np.int32) for at in (places, places - 1))
        arrays = own, 1, positions, np.where(places == 0, self.opening_id, before)
        return (Window(*(np.where(real, x, 0).astype(np.int32) for x in arrays)),)

    @property
    def _last_start(self) -> int:
        return max(0, len(self.text.tokens) - self.length)
