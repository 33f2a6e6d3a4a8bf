"""Hashes that stand in for text: they choose the held-out splits, and find overlap with training.

A split that is chosen by hashes is the same for every seed. Pairs and labelled texts overlap as
whole examples. Running text overlaps by long spans, since its short lines repeat by themselves; or
by lines, where nearly all of many are training lines.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int, UInt64

from transformer.console import with_progress
from transformer.errors import require

SPAN = 64  # Characters, with case and white space aside. A power of two.
FEWEST_SPANS, MOST_SPANS = 1 << 18, 1 << 23  # Of a long text, only so many are kept.
SHORTEST_LINE = 20  # Characters.
FEWEST_LINES, MOST_LINES = 100, 0.9  # Of so many different lines, this share is no chance.
BLOCK = 1 << 20  # Characters that are hashed at once.
ODD = np.uint64(0x9E3779B97F4A7C15)

Hashes = UInt64[np.ndarray, "examples sides"]
Seen = UInt64[np.ndarray, " hashes"]  # Sorted.


def hash_sentences(examples: Iterable[Sequence[str]]) -> Hashes:
    """Returns eight bytes a sentence, which stand in for a corpus that does not fit in memory."""
    digests, sides = bytearray(), 1
    for example in examples:
        sides = len(example)
        for sentence in example:
            digests += hashlib.blake2b(sentence.encode(), digest_size=8).digest()
    return np.frombuffer(digests, "<u8").reshape(-1, sides)


def content_hash(hashes: Hashes) -> str:
    return hashlib.sha256(hashes.tobytes()).hexdigest()


def hash_of(examples: Iterable[Sequence[str]]) -> str:
    return content_hash(hash_sentences(examples))


def has_no_empty_side(hashes: Hashes) -> Bool[np.ndarray, " examples"]:
    return np.all(hashes != hash_sentences([[""]]), axis=1)


def hold_out(
    hashes: Hashes, free: Bool[np.ndarray, " examples"], splits: Sequence[str], size: int
) -> tuple[dict[str, Int[np.ndarray, " size"]], Bool[np.ndarray, " examples"]]:
    """Chooses distinct free examples for each split. Returns them, and which are still free.

    An example that shares a sentence with a chosen one, say another translation, is free no more.
    """
    chosen = {}
    for split in splits:
        candidates = np.flatnonzero(free)
        _, by_hash = np.unique(hashes[candidates].sum(axis=1), return_index=True)
        chosen[split] = np.sort(candidates[by_hash[:size]])
        free = free & ~contains(np.sort(hashes[chosen[split]], axis=None), hashes).any(axis=1)
    return chosen, free


def require_some(kept: Bool[np.ndarray, " examples"], files: object) -> None:
    problem = f"{files}: too few different examples to hold some out. Set data.dev to other files."
    require(bool(kept.any()), problem)


def examples_at(examples: Iterable[Any], chosen: dict[str, np.ndarray]) -> dict[str, list[Any]]:
    """Returns the examples at each array of indices. Reads nothing if none is chosen."""
    wanted = {int(index) for indices in chosen.values() for index in indices}
    shown = with_progress(examples, "Choosing examples") if wanted else ()
    found = {index: example for index, example in enumerate(shown) if index in wanted}
    return {name: [found[index] for index in indices] for name, indices in chosen.items()}


def contains(ordered: UInt64[np.ndarray, " known"], hashes: np.ndarray) -> np.ndarray:
    """Returns which hashes are in a sorted array. Unlike np.isin, it reads little of a map."""
    if not len(ordered):
        return np.zeros(hashes.shape, bool)
    return ordered[np.searchsorted(ordered, hashes).clip(max=len(ordered) - 1)] == hashes


def index_examples(hashes: Hashes) -> Seen:
    """Returns the hashes of whole examples and of their first texts. A pair equals its mirror."""
    return np.unique(np.concatenate([hashes.sum(axis=1), hashes[:, 0]]))


def share_of_examples(seen: Seen, examples: Sequence[Sequence[str]]) -> float:
    return float(contains(seen, hash_sentences(examples).sum(axis=1)).mean())


def share_of_pairs(seen: Seen, examples: Sequence[Sequence[str]]) -> float:
    """Returns the share of examples whose source was trained on with any of their references."""
    pairs = [(source, reference) for source, *references in examples for reference in references]
    found = contains(seen, hash_sentences(pairs).sum(axis=1))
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
    whole = contains(seen, _below(seen[-1], _hash_lines(lines)))
    if len(whole) >= FEWEST_LINES and whole.mean() > MOST_LINES:  # Shuffled, they share few spans.
        return float(whole.mean())
    found = [contains(seen, _below(seen[-1], _hash_spans(x))) for x in _blocks(lines)]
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
    return hash_sentences(zip(long))[:, 0] // np.uint64(SPAN)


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
