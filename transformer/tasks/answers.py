"""The objective of an encoder that answers at chosen places of its text."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from transformer.data.rows import Packed
from transformer.data.text.framing import FRAME
from transformer.devices import matmul_precision
from transformer.tasks.next_token import NextToken

LONGEST = 1024  # Tokens that are read at once, where no table of positions sets a limit.


@dataclasses.dataclass(frozen=True)
class Answers(NextToken):
    """The same loss, with label smoothing and R-Drop, on a batch of (text, answers).

    An answer's token is what is wanted, and its position is the place in the row to ask at.
    """

    bos_id: int = 0  # Unused, since nothing is shifted.

    def init(self, key: PRNGKeyArray) -> Any:
        one = jnp.ones((1, 1), int)
        return self.model.init(key, Packed(one, one, 0 * one), 0 * one)["params"]

    def abstract_row(self, length: int) -> Any:
        """A row has room for an answer to each of the shortest texts that it can hold."""
        return super().abstract_row(length)[0], super().abstract_row(length // FRAME)[0]

    def shifted(self, target: Packed) -> Any:
        """All that the model is told of the answers."""
        return target.positions

    @functools.partial(jax.jit, static_argnums=0)
    def log_probs(
        self, params: Any, text: Packed, places: Array
    ) -> Float[Array, "batch answers choices"]:
        with matmul_precision(self.model.config.dtype):
            logits: Any = self.model.apply({"params": params}, text, places)
        return jax.nn.log_softmax(logits)


def longest_text(config: ConfigDict) -> int:
    """The most tokens that an encoder reads, with the start and the end."""
    if config.model.positions == "learned":
        return config.model.max_positions
    return max(LONGEST, config.data.max_length)
