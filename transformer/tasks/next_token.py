"""The objective of any model that predicts a target's tokens one after another."""

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from transformer import ops
from transformer.data.rows import Packed
from transformer.devices import matmul_precision


@dataclasses.dataclass(frozen=True)
class NextToken:
    """A batch is a tuple of packed sides, the target last: (source, target) in translation."""

    model: nn.Module  # With a method `features(*sides, noise)`.
    bos_id: int
    sides: int = 2
    smoothing: float = 0.0
    rdrop: float = 0.0
    kernels: str = "plain"

    @classmethod
    def for_training(cls, model: nn.Module, config: ConfigDict, **fields: Any) -> Self:
        train, kernels = config.train, config.model.kernels
        return cls(
            model, smoothing=train.label_smoothing, rdrop=train.rdrop, kernels=kernels, **fields
        )

    def init(self, key: PRNGKeyArray) -> Any:
        one = jnp.ones((1, 1), int)
        return self.model.init(key, *[Packed(one, one, 0 * one)] * self.sides)["params"]

    def abstract_row(self, length: int) -> Any:
        side = jax.ShapeDtypeStruct((length,), jnp.int32)
        return (Packed(side, side, side),) * self.sides

    def count(self, batch: tuple[Packed, ...]) -> Array:
        return (batch[-1].segments > 0).sum()

    def loss(self, params: Any, batch: tuple[Packed, ...], rng: ops.DropoutRng | None) -> Array:
        return self._losses(params, batch, rng).sum()

    @functools.partial(jax.jit, static_argnums=0)
    def losses(self, params: Any, batch: tuple[Packed, ...]) -> Float[Array, "batch length"]:
        """Each token's loss, with no dropout and from logits that are not rounded."""
        with matmul_precision(self.model.config.dtype):
            return self._losses(params, batch, None)

    def shifted(self, target: Packed) -> Packed:
        """The decoder's input: each sentence one place to the right, behind the start token."""
        earlier = jnp.roll(target.tokens, 1, axis=1)
        return target._replace(tokens=jnp.where(target.positions == 0, self.bos_id, earlier))

    def _losses(
        self, params: Any, batch: tuple[Packed, ...], rng: ops.DropoutRng | None
    ) -> Float[Array, "batch length"]:
        *sources, target = batch
        inputs = (*sources, self.shifted(target))
        features: Any = functools.partial(self.model.apply, {"params": params}, method="features")
        if self.rdrop and rng is not None:
            # Each row twice over, side by side, so that both copies fall on one device.
            twice = jax.tree.map(lambda x: jnp.repeat(x, 2, axis=0), inputs)
            h, layer = features(*twice, rng._replace(first_row=2 * rng.first_row))
            with jax.named_scope("loss"):
                h = h.reshape(-1, 2, *h.shape[1:])
                losses = ops.rdrop_loss(h, layer, target.tokens, self.smoothing, self.rdrop)
        else:
            h, layer = features(*inputs, rng)
            with jax.named_scope("loss"):
                losses = ops.cross_entropy(
                    h, layer, target.tokens, self.smoothing, self.kernels, exact=rng is None
                )
        return jnp.where(target.segments > 0, losses, 0.0)
