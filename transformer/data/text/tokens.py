"""Tokenised sentences, end to end in one array, and their files."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from transformer.data.records.lines import batched
from transformer.data.store import cached
from transformer.data.tokenizers.vocabulary import Vocabulary, target_encoder

CHUNK = 10_000


class Sentences(NamedTuple):
    tokens: Int[np.ndarray, " tokens"]
    bounds: Int[np.ndarray, " sentences+1"]  # Sentence i is tokens[bounds[i] : bounds[i + 1]].

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> "Sentences":
        tokens = np.fromiter(itertools.chain.from_iterable(sequences), np.int32)
        return cls(tokens, np.cumsum([0, *map(len, sequences)]))


def cached_tokens(
    key: object, examples: Iterable[Sequence[str]], vocabulary: Vocabulary, end_id: int
) -> list[Sentences]:
    """Returns each side's tokens, memory-mapped from the cache. Every sentence ends in `end_id`."""
    dtype = "<u2" if vocabulary.size <= 1 << 16 else "<i4"

    def write(folder: Path) -> None:
        for chunk in batched(examples, CHUNK):
            for side, lines in enumerate(zip(*chunk, strict=True)):
                encode = target_encoder(vocabulary) if side else vocabulary.encode
                tokens, bounds = Sentences.of(encode(lines))
                with (folder / f"{side}.tokens").open("ab") as file:
                    file.write(np.insert(tokens, bounds[1:], end_id).astype(dtype).tobytes())
                with (folder / f"{side}.lengths").open("ab") as file:
                    file.write((np.diff(bounds) + 1).astype("<i4").tobytes())

    def read(path: Path) -> Sentences:
        bounds = np.concatenate([[0], np.fromfile(path.with_suffix(".lengths"), "<i4")]).cumsum()
        return Sentences(np.asarray(np.memmap(path, dtype, "r")), bounds)

    folder = cached("tokens", [key, vocabulary.fingerprint], write)
    return [read(path) for path in sorted(folder.glob("*.tokens"), key=lambda x: int(x.stem))]
