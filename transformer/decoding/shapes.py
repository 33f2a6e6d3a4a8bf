"""The few shapes that inputs of any length are padded to. Each is compiled once."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np

from transformer.data.packing import pad
from transformer.data.rows import Packed

SHORTEST = 32


def scoring_tokens() -> int:
    """Tokens in a batch that is only scored."""
    return 2048 if jax.default_backend() == "cpu" else 8192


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


def padded_batches(
    sides: Sequence[Sequence[Sequence[int]]],
) -> Iterator[tuple[list[int], tuple[Packed, ...]]]:
    """Batches of like length, with an example a row, and the index of each row's example."""
    tokens = scoring_tokens()
    needs = np.max([[len(sequence) for sequence in side] for side in sides], axis=0).tolist()
    for length, indices in by_length(needs, few=tokens // SHORTEST).items():
        rows = rows_for(len(indices), tokens // length)
        for start in range(0, len(indices), rows):
            chosen = indices[start : start + rows]
            yield chosen, tuple(pad([side[i] for i in chosen], rows, length) for side in sides)
