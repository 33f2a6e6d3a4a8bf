"""The objective of an encoder that answers at chosen places of its text."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from ml_collections import ConfigDict

from transformer.data.rows import Answers, Packed
from transformer.devices import matmul_precision
from transformer.tasks.cross_entropy import CrossEntropy, Supervised

LONGEST = 1024  # The tokens that are read at once, where no table of positions sets a limit.


@dataclasses.dataclass(frozen=True)
class Answering(CrossEntropy):
    """A batch is the text and its `Answers`."""

    def init(self, key: PRNGKeyArray) -> Any:
        one = jnp.ones((1, 1), int)
        return self.model.init(key, Packed(one, one, 0 * one), 0 * one)["params"]

    def supervised(self, batch: tuple[Packed, Answers]) -> Supervised:
        text, answers = batch
        return (text, answers.places), answers.labels, answers.is_real

    def tokens(self, batch: Any) -> Int[Array, ""]:
        return (batch[0].segments > 0).sum()

    @functools.partial(jax.jit, static_argnums=0)
    def log_probs(
        self, params: Any, text: Packed, places: Array
    ) -> Float[Array, "rows answers choices"]:
        with matmul_precision(self.model.config.dtype):
            logits: Any = self.model.apply({"params": params}, text, places)
        return jax.nn.log_softmax(logits)


def longest_text(config: ConfigDict) -> int:
    """Returns the most tokens that an encoder reads, with the start and the end."""
    if config.model.positions == "learned":
        return config.model.max_positions
    return max(LONGEST, config.data.max_length)
