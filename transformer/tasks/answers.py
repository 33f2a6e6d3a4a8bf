"""The objective of an encoder that answers at chosen places of its text."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from transformer.data.rows import Packed, Rows
from transformer.decoding import shapes
from transformer.tasks.next_token import NextToken

LONGEST = 1024  # Tokens that are read at once, where no table of positions sets a limit.


@dataclasses.dataclass(frozen=True)
class Answers(NextToken):
    """The same loss, with label smoothing and R-Drop, on a batch of (text, answers).

    An answer's token is what is wanted, and its position is the place in the row to ask at.
    """

    bos_id: int = 0  # Unused, since nothing is shifted.

    @classmethod
    def for_training(cls, model: nn.Module, config: ConfigDict, **fields: Any) -> Self:
        train, kernels = config.train, config.model.kernels
        return cls(
            model, smoothing=train.label_smoothing, rdrop=train.rdrop, kernels=kernels, **fields
        )

    def init(self, key: PRNGKeyArray) -> Any:
        one = jnp.ones((1, 1), int)
        return self.model.init(key, Packed(one, one, 0 * one), 0 * one)["params"]

    def shifted(self, target: Packed) -> Any:
        """All that the model is told of the answers."""
        return target.positions

    @functools.partial(jax.jit, static_argnums=0)
    def losses(self, params: Any, batch: tuple[Packed, ...]) -> Float[Array, "batch answers"]:
        """With no dropout."""
        return self._losses(params, batch, None)

    @functools.partial(jax.jit, static_argnums=0)
    def log_probs(
        self, params: Any, text: Packed, places: Array
    ) -> Float[Array, "batch answers choices"]:
        logits: Any = self.model.apply({"params": params}, text, places)
        return jax.nn.log_softmax(logits)


def longest_text(config: ConfigDict) -> int:
    """The most tokens that an encoder reads, with the start and the end."""
    if config.model.positions == "learned":
        return config.model.max_positions
    return max(LONGEST, config.data.max_length)


def in_batches(rows: Rows, indices: Sequence[int], length: int) -> Iterator[Any]:
    """Those rows, in batches of one shape. Rows of padding fill the last."""
    size = shapes.rows_for(len(indices), shapes.scoring_tokens() // length)
    padded = np.array([*indices, *[-1] * (-len(indices) % size)], int)
    return map(rows.take, padded.reshape(-1, size))
