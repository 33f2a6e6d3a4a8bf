"""How much of a scored set also stands in the training set, found by hashes alone.

Pairs and labelled texts overlap as whole examples. Running text overlaps by long spans, since its
short lines repeat by themselves.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import UInt64

from transformer.data import holdout

SPAN = 64  # Characters, with case and white space aside. A power of two.
FEWEST_SPANS, MOST_SPANS = 1 << 18, 1 << 23  # Of a long text, only so many are kept.
BLOCK = 1 << 20  # Characters that are hashed at once.
ODD = np.uint64(0x9E3779B97F4A7C15)

Seen = UInt64[np.ndarray, " hashes"]  # Sorted.


def index_examples(hashes: holdout.Hashes) -> Seen:
    """Returns the hashes of whole examples and of their first texts. A pair equals its mirror."""
    return np.unique(np.concatenate([hashes.sum(axis=1), hashes[:, 0]]))


def share_of_examples(seen: Seen, examples: Sequence[Sequence[str]]) -> float:
    return float(holdout.contains(seen, holdout.hash_sentences(examples).sum(axis=1)).mean())


def share_of_pairs(seen: Seen, examples: Sequence[Sequence[str]]) -> float:
    """An example counts if its source was trained on with any of its references."""
    pairs = [(source, reference) for source, *references in examples for reference in references]
    found = holdout.contains(seen, holdout.hash_sentences(pairs).sum(axis=1))
    starts = np.cumsum([0, *(len(example) - 1 for example in examples[:-1])])
    return float(np.logical_or.reduceat(found, starts).mean())


def index_spans(lines: Iterable[str], characters: int) -> tuple[Seen, float]:
    """Returns the hashes of the spans, and how many times a span occurs on average.

    Only the hashes below a bound are kept, which samples a long text evenly. The bound is last.
    """
    kept = np.clip(characters // 256, FEWEST_SPANS, MOST_SPANS)
    bound = np.uint64(min(2**64 - 1, 2**64 * int(kept) // max(characters, 1)))
    parts = [np.unique(x[x < bound], return_counts=True) for x in _spans(lines)]
    seen = np.unique(np.concatenate([*(hashes for hashes, _ in parts), [bound]]))
    return seen, sum(int(counts.sum()) for _, counts in parts) / len(seen)


def share_of_spans(seen: Seen, lines: Iterable[str]) -> float | None:
    """Returns None if the text is too short to have a span among those that are sampled."""
    found = [holdout.contains(seen, x[x < seen[-1]]) for x in _spans(lines)]
    count = sum(map(len, found))
    return sum(int(x.sum()) for x in found) / count if count else None


def _spans(lines: Iterable[str]) -> Iterator[UInt64[np.ndarray, " spans"]]:
    """Yields a hash of the span that begins at each character, a block of text at a time."""
    for block in _blocks(lines):
        hashes = np.frombuffer(block.encode("utf-32-le"), "<u4").astype(np.uint64)
        for half in 2 ** np.arange(SPAN.bit_length() - 1):
            hashes = hashes[:-half] * ODD + hashes[half:]
            hashes ^= hashes >> np.uint64(29)
        yield hashes * ODD


def _blocks(lines: Iterable[str]) -> Iterator[str]:
    block, size = [], 0
    for line in lines:
        block.append(line)
        if (size := size + len(line)) >= BLOCK:
            yield " ".join(" ".join(block).lower().split())
            block, size = [], 0
    yield " ".join(" ".join(block).lower().split())
