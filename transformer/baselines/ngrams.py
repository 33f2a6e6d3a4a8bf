"""Counted n-grams: unsmoothed, add-k, or interpolated modified Kneser-Ney (Chen and Goodman, 1998).

Each order is a sorted table. An n-gram's key is its last token plus the vocabulary's size times
the row of its first n - 1 tokens in the table below, so that one binary search an order finds the
n-grams of a whole text. The last row of each table stands for all that was never seen.
A line begins with the start token, and no n-gram reaches into the line before.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from transformer.data.text.packing import Sentences
from transformer.data.tokenizers.vocabulary import Vocabulary

Ints = Int[np.ndarray, " n"]
Floats = Float[np.ndarray, " n"]
Tables = dict[str, dict[str, Ints]]  # "order_1", "order_2", ...: the "keys" and their "counts".
ROOTS = 2  # Below the unigrams lie two rows: the empty context, and the unseen one.
USUAL_DISCOUNTS = np.array([0, 0.5, 1, 1.5])  # A text may be too small to estimate its own.


def count(text: Sentences, vocabulary: Vocabulary, order: int, smoothing: str) -> Tables:
    """Counts the n-grams. Under Kneser-Ney, a lower order counts their different predecessors."""
    tokens, depths = _with_starts(text, vocabulary.bos_id)
    tables: Tables = {}
    rows, size = np.zeros_like(tokens), ROOTS
    for n in range(1, order + 1):
        ends = np.flatnonzero(depths >= n)
        keys, first, found, counts = np.unique(
            rows[ends - 1] * vocabulary.size + tokens[ends],
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        if n == 1:  # The start token is only ever a context.
            counts[keys == vocabulary.bos_id] = 0
        elif smoothing == "kneser_ney":
            lower = tables[f"order_{n - 1}"]
            preceders = np.bincount(rows[ends[first]], minlength=size)
            # Nothing precedes what begins a line, which keeps its own count.
            lower["counts"] = np.where(preceders > 0, preceders, lower["counts"])
        unseen = size * vocabulary.size - 1
        tables[f"order_{n}"] = {"keys": np.append(keys, unseen), "counts": np.append(counts, 0)}
        rows[ends], size = found, len(keys) + 1
    return tables


class Order(NamedTuple):
    """P(w | h) = shares[hw] + leftovers[h] · P(w | a shorter h, or none at all)."""

    keys: Ints
    shares: Floats
    leftovers: Floats  # There is one for each row of the table below.

    def find(self, keys: Ints) -> Ints:
        rows = np.searchsorted(self.keys, keys)
        return np.where(self.keys[rows] == keys, rows, len(self.keys) - 1)


class NGrams:
    def __init__(
        self, tables: Tables, vocabulary: Vocabulary, smoothing: str, add_k: float = 1.0
    ) -> None:
        self.vocabulary, self.interpolated = vocabulary, smoothing == "kneser_ney"
        possible = ~np.isin(np.arange(vocabulary.size), (vocabulary.pad_id, vocabulary.bos_id))
        self.uniform = possible / possible.sum()
        added = add_k * possible.sum() if smoothing == "add_k" else 0.0
        self.orders: list[Order] = []
        for n in range(1, len(tables) + 1):
            keys, counts = tables[f"order_{n}"]["keys"], tables[f"order_{n}"]["counts"]
            contexts = keys // vocabulary.size
            taken = discounts(counts)[np.minimum(counts, 3)] * self.interpolated
            totals = np.bincount(contexts, counts) + added
            divisors = np.where(totals > 0, totals, 1)
            leftovers = (np.bincount(contexts, taken) + added) / divisors
            leftovers[totals == 0] = self.interpolated
            self.orders.append(Order(keys, (counts - taken) / divisors[contexts], leftovers))

    def probabilities(self, text: Sentences) -> Floats:
        """Returns the probability of each token, given those before it in its line."""
        tokens, depths = _with_starts(text, self.vocabulary.bos_id)
        return self._mix(self._contexts(tokens), tokens, depths)[depths > 1]

    def distribution(self, before: Sequence[int]) -> Floats:
        """Returns the distribution of the token after these, of which only the last line counts."""
        v, recent = self.vocabulary, list(before[-len(self.orders) :])
        while v.eos_id in recent:
            del recent[: recent.index(v.eos_id) + 1]
        tokens = np.array([v.bos_id, *recent, v.eos_id])
        contexts = [rows[-1:] for rows in self._contexts(tokens)]
        return self._mix(contexts, np.arange(v.size), np.array([len(tokens)]))

    def _contexts(self, tokens: Ints) -> list[Ints]:
        """Returns for n = 0, 1, ... the row of the n tokens before each."""
        contexts = [np.zeros_like(tokens)]
        for order in self.orders[:-1]:
            contexts.append(np.roll(order.find(contexts[-1] * self.vocabulary.size + tokens), 1))
        return contexts

    def _mix(self, contexts: Sequence[Ints], tokens: Ints, depths: Ints) -> Floats:
        p = uniform = self.uniform[tokens]
        for n, (order, rows) in enumerate(zip(self.orders, contexts, strict=True), 1):
            shares = order.shares[order.find(rows * self.vocabulary.size + tokens)]
            mixed = shares + order.leftovers[rows] * (p if self.interpolated else uniform)
            p = np.where(depths >= n, mixed, p)
        return p


def discounts(counts: Ints) -> Floats:
    """Returns Dₖ = k - (k + 1) Y nₖ₊₁ / nₖ for counts k of 0 to 3, with Y = n₁ / (n₁ + 2 n₂)."""
    n, k = np.bincount(np.minimum(counts, 5), minlength=6), np.arange(1, 4)
    if not n[1:5].all():
        return USUAL_DISCOUNTS
    found = k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]
    return np.append(0, found) if (found > 0).all() else USUAL_DISCOUNTS


def _with_starts(text: Sentences, bos_id: int) -> tuple[Ints, Ints]:
    """Returns the tokens with a start token before each line, and their numbers in the line."""
    tokens = np.insert(text.tokens.astype(np.int64), text.bounds[:-1], bos_id)
    sizes = np.diff(text.bounds) + 1
    return tokens, np.arange(1, len(tokens) + 1) - np.repeat(sizes.cumsum() - sizes, sizes)
