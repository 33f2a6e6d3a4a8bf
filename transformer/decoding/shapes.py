"""The few shapes that inputs of any length are padded to. Each is compiled once."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

SHORTEST = 32


def length_for(tokens: int) -> int:
    """The row that holds so many tokens: 32, 64, 128, ..."""
    return max(SHORTEST, 1 << (tokens - 1).bit_length())


def rows_for(sentences: int, most: int) -> int:
    """1, 4, 16, 32, 64, ... rows, up to `most`."""
    rows = 1 << (sentences - 1).bit_length()
    return max(1, min(most, 2 * rows if rows in (2, 8) else rows))


def by_length(needs: Sequence[int], few: int) -> dict[int, list[int]]:
    """Indices by the length of their row. A group of `few` or fewer joins the next longer one."""
    groups: dict[int, list[int]] = {}
    for index, need in enumerate(needs):
        groups.setdefault(length_for(need), []).append(index)
    for length in sorted(groups):
        if len(groups[length]) <= few and 2 * length in groups:
            groups[2 * length] += groups.pop(length)
    return groups


def for_packing(lengths: Int[np.ndarray, " examples"]) -> dict[int, list[int]]:
    """As `by_length`, but short examples get room for two or more to a row, which then fills."""
    return by_length(np.maximum(lengths, min(lengths.sum(), 2 * SHORTEST)).tolist(), few=8)
