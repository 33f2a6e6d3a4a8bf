"""How much of a scored set also stands in the training set, found by hashes alone.

Pairs and labelled texts overlap as whole examples. Running text overlaps by long spans, since its
short lines repeat by themselves; or by lines, where nearly all of many are training lines.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import UInt64

from transformer.data import holdout

SPAN = 64  # Characters, with case and white space aside. A power of two.
FEWEST_SPANS, MOST_SPANS = 1 << 18, 1 << 23  # Of a long text, only so many are kept.
SHORTEST_LINE = 20  # Characters.
FEWEST_LINES, MOST_LINES = 100, 0.9  # Of so many different lines, this share is no chance.
BLOCK = 1 << 20  # Characters that are hashed at once.
ODD = np.uint64(0x9E3779B97F4A7C15)

Seen = UInt64[np.ndarray, " hashes"]  # Sorted.


def index_examples(hashes: holdout.Hashes) -> Seen:
    """Returns the hashes of whole examples and of their first texts. A pair equals its mirror."""
    return np.unique(np.concatenate([hashes.sum(axis=1), hashes[:, 0]]))


def share_of_examples(seen: Seen, examples: Sequence[Sequence[str]]) -> float:
    return float(holdout.contains(seen, holdout.hash_sentences(examples).sum(axis=1)).mean())


def share_of_pairs(seen: Seen, examples: Sequence[Sequence[str]]) -> float:
    """Returns the share of examples whose source was trained on with any of their references."""
    pairs = [(source, reference) for source, *references in examples for reference in references]
    found = holdout.contains(seen, holdout.hash_sentences(pairs).sum(axis=1))
    starts = np.cumsum([0, *(len(example) - 1 for example in examples[:-1])])
    return float(np.logical_or.reduceat(found, starts).mean())


def index_spans(lines: Iterable[str], characters: int) -> tuple[Seen, float]:
    """Returns the hashes of the spans and lines, and how many times a span occurs on average.

    Only the hashes below a bound are kept, which samples a long text evenly. The bound is last.
    """
    kept = np.clip(characters // 256, FEWEST_SPANS, MOST_SPANS)
    bound = np.uint64(min(2**64 - 1, 2**64 * int(kept) // max(characters, 1)))
    spans, whole, count = [], [], 0
    for block in _blocks(lines):
        found = _below(bound, _hash_spans(block))
        count += len(found)
        spans.append(np.unique(found))
        whole.append(_below(bound, _hash_lines(block)))
    distinct = np.unique(np.concatenate([*spans, [bound]]))
    return np.union1d(distinct, np.concatenate(whole)), count / len(distinct)


def share_of_spans(seen: Seen, lines: Sequence[str]) -> float | None:
    """Returns the share of spans that were trained on, or None if the text has no sampled span."""
    whole = holdout.contains(seen, _below(seen[-1], _hash_lines(lines)))
    if len(whole) >= FEWEST_LINES and whole.mean() > MOST_LINES:  # Shuffled, they share few spans.
        return float(whole.mean())
    found = [holdout.contains(seen, _below(seen[-1], _hash_spans(x))) for x in _blocks(lines)]
    count = sum(map(len, found))
    return sum(int(x.sum()) for x in found) / count if count else None


def _below(bound: np.uint64, hashes: np.ndarray) -> np.ndarray:
    return hashes[hashes < bound]


def _hash_spans(lines: Sequence[str]) -> UInt64[np.ndarray, " spans"]:
    """Returns a hash of the span that begins at each character."""
    text = _plain(" ".join(lines))
    hashes = np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.uint64)
    for half in 2 ** np.arange(SPAN.bit_length() - 1):
        hashes = hashes[:-half] * ODD + hashes[half:]
        hashes ^= hashes >> np.uint64(29)
    return hashes * ODD


def _hash_lines(lines: Sequence[str]) -> UInt64[np.ndarray, " lines"]:
    """Returns the long lines' hashes, made smaller so that more of these few pass the bound."""
    long = {text for text in map(_plain, lines) if len(text) >= SHORTEST_LINE}
    return holdout.hash_sentences(zip(long))[:, 0] // np.uint64(SPAN)


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


def _blocks(lines: Iterable[str]) -> Iterator[list[str]]:
    block, size = [], 0
    for line in lines:
        block.append(line)
        if (size := size + len(line)) >= BLOCK:
            yield block
            block, size = [], 0
    yield block
