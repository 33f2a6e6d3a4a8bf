"""A line's translations, and how those of its sentences are joined."""

import functools
import heapq
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from transformer.data.text.sentences import join_sentences


class Translation(NamedTuple):
    text: str
    score: float  # The search ranks by this: `log_prob` under the length penalty.
    log_prob: float  # It is in nats, and counts the end of sentence.
    tokens: list[int]


def best_joined(sentences: Sequence[list[Translation]], count: int) -> list[Translation]:
    """Returns the ways of translating every sentence that have the highest sums of scores."""

    def extend(begun: list[Translation], following: list[Translation]) -> list[Translation]:
        pairs = itertools.product(begun, following)
        best = heapq.nlargest(count, pairs, key=lambda pair: pair[0].score + pair[1].score)
        return list(map(_joined, best))

    return functools.reduce(extend, sentences)


def draws_joined(sentences: Sequence[list[Translation]]) -> list[Translation]:
    """Returns the first draws of all sentences as one, then their second draws, and so on."""
    return list(map(_joined, zip(*sentences, strict=False)))


def _joined(parts: Sequence[Translation]) -> Translation:
    texts, scores, log_probs, tokens = zip(*parts, strict=True)
    return Translation(
        join_sentences(list(texts)), sum(scores), sum(log_probs), [i for x in tokens for i in x]
    )
