"""The weights of one kind of attention, with two statistics that sum up each head."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

TITLES = {
    "encoder": "Encoder self-attention: each source token (row) over the source",
    "decoder": "Decoder self-attention: each target token (row) over the target so far",
    "cross": "Cross-attention: each target token as it is written (row) over the source",
}


class Heads(NamedTuple):
    """All heads of one kind. `layers` and `heads` number the first two axes, from 0."""

    weights: Float[np.ndarray, "layers heads query key"]
    queries: Sequence[str]
    keys: Sequence[str]
    layers: Sequence[int]
    heads: Sequence[int]

    @classmethod
    def of(cls, weights: np.ndarray, queries: Sequence[str], keys: Sequence[str]) -> "Heads":
        layers, heads = (list(range(count)) for count in weights.shape[:2])
        return cls(weights, list(queries), list(keys), layers, heads)

    @property
    def entropy(self) -> Float[np.ndarray, "layers heads"]:
        """The mean entropy of a query's weights, in nats: 0 for one key, ln n for n equal ones."""
        surprise = np.log(1 / np.maximum(self.weights, 1e-30))
        return (self.weights * surprise).sum(-1).mean(-1)

    @property
    def distance(self) -> Float[np.ndarray, "layers heads"]:
        """The mean distance of a query's weight from the diagonal, in keys."""
        queries, keys = self.weights.shape[-2:]
        offsets = np.arange(keys) - np.linspace(0, keys - 1, queries)[:, None]
        return (self.weights * abs(offsets)).sum(-1).mean(-1)

    def select(self, layer: int | None, head: int | None) -> "Heads":
        rows = [i for i, number in enumerate(self.layers) if layer in (None, number)]
        columns = [i for i, number in enumerate(self.heads) if head in (None, number)]
        return self._replace(
            weights=self.weights[rows][:, columns],
            layers=[self.layers[i] for i in rows],
            heads=[self.heads[i] for i in columns],
        )


def labels_of(kinds: dict[str, Heads]) -> list[str]:
    return [label for heads in kinds.values() for label in (*heads.queries, *heads.keys)]
