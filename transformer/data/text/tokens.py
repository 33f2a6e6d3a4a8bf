"""Tokenised sentences, end to end in one array, and their files."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from transformer.data.tokenizers.vocabulary import Vocabulary, target_encoder

CHUNK = 10_000


class Sentences(NamedTuple):
    tokens: Int[np.ndarray, " tokens"]
    bounds: Int[np.ndarray, " sentences+1"]  # Sentence i is tokens[bounds[i] : bounds[i + 1]].

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> "Sentences":
        tokens = np.fromiter(itertools.chain.from_iterable(sequences), np.int32)
        return cls(tokens, np.cumsum([0, *map(len, sequences)]))


def write_tokens(
    folder: Path, examples: Iterable[Sequence[str]], vocabulary: Vocabulary, end_id: int
) -> None:
    """Streams each side of the examples into two files. Every sentence ends in `end_id`."""
    rest = iter(examples)
    while chunk := list(itertools.islice(rest, CHUNK)):
        for side, lines in enumerate(zip(*chunk, strict=True)):
            encode = target_encoder(vocabulary) if side else vocabulary.encode
            tokens, bounds = Sentences.of(encode(lines))
            tokens = np.insert(tokens, bounds[1:], end_id)
            _append(folder / f"{side}.tokens", tokens.astype(_dtype(vocabulary)))
            _append(folder / f"{side}.lengths", (np.diff(bounds) + 1).astype("<i4"))


def read_tokens(folder: Path, side: int, vocabulary: Vocabulary) -> Sentences:
    """The tokens stay on disk, memory-mapped."""
    tokens = np.memmap(folder / f"{side}.tokens", _dtype(vocabulary), "r")
    lengths = np.fromfile(folder / f"{side}.lengths", "<i4")
    return Sentences(np.asarray(tokens), np.concatenate([[0], lengths]).cumsum())


def _dtype(vocabulary: Vocabulary) -> str:
    return "<u2" if vocabulary.size <= 1 << 16 else "<i4"


def _append(path: Path, array: np.ndarray) -> None:
    with path.open("ab") as file:
        file.write(array.tobytes())
