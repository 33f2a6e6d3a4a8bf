"""The objective of any model that predicts a target's tokens one after another."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from transformer.data.rows import Packed
from transformer.tasks.cross_entropy import CrossEntropy, Supervised


@dataclasses.dataclass(frozen=True)
class NextToken(CrossEntropy):
    """A batch is a tuple of packed sides, the target last: (source, target) in translation."""

    bos_id: int
    sides: int = 2

    def init(self, key: PRNGKeyArray) -> Any:
        one = jnp.ones((1, 1), int)
        return self.model.init(key, *[Packed(one, one, 0 * one)] * self.sides)["params"]

    def abstract_row(self) -> Any:
        ids = jax.ShapeDtypeStruct((self.length,), jnp.int32)
        return (Packed(ids, ids, ids),) * self.sides

    def supervised(self, batch: tuple[Packed, ...]) -> Supervised:
        *sources, target = batch
        return (*sources, self.shifted(target)), target.tokens, target.segments > 0

    def shifted(self, target: Packed) -> Packed:
        """Returns the decoder's input: each sentence one place later, behind the start token."""
        earlier = jnp.roll(target.tokens, 1, axis=1)
        return target._replace(tokens=jnp.where(target.positions == 0, self.bos_id, earlier))
