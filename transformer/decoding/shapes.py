"""The few shapes that inputs of any length are padded to. Each is compiled once."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

SHORTEST = 32


def length_for(tokens: int) -> int:
    """Returns the length of the row that holds so many tokens: 32, 64, 128, ..."""
    return max(SHORTEST, 1 << (tokens - 1).bit_length())


def rows_for(sentences: int, most: int) -> int:
    """Returns the rows of a batch for so many sentences: 1, 4, 16, 32, 64, ... up to `most`."""
    rows = 1 << (sentences - 1).bit_length()
    return max(1, min(most, 2 * rows if rows in (2, 8) else rows))


def by_length(needs: Sequence[int], few: int) -> dict[int, list[int]]:
    """Groups indices by the length of their row. A group of `few` or fewer joins the next."""
    groups: dict[int, list[int]] = {}
    for index, need in enumerate(needs):
        groups.setdefault(length_for(need), []).append(index)
    for length in sorted(groups):
        if len(groups[length]) <= few and 2 * length in groups:
            groups[2 * length] += groups.pop(length)
    return groups


def for_packing(lengths: Int[np.ndarray, " examples"]) -> dict[int, list[int]]:
    """Groups as `by_length` does, but gives short examples rows that hold two or more."""
    return by_length(np.maximum(lengths, min(lengths.sum(), 2 * SHORTEST)).tolist(), few=8)
