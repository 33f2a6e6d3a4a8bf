"""The decoder alone: GPT (Radford et al., 2018)."""

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.data.rows import Packed
from transformer.models.cache import DecodeStep
from transformer.models.config import ModelConfig
from transformer.models.embeddings import Embeddings
from transformer.models.layer import States
from transformer.models.stack import Stack


class DecoderOnly(nn.Module):
    """Each token attends to those before it, and there is no source."""

    config: ModelConfig

    def setup(self) -> None:
        self.embeddings = Embeddings(self.config)
        self.decoder = Stack(self.config, self.config.decoder_layers, causal=True)

    def __call__(self, text: Packed) -> Float[Array, "batch length vocabulary"]:
        """The logits of the token that follows each of the text's."""
        return ops.logits(*self.features(text))

    def features(
        self, text: Packed, rng: ops.DropoutRng | None = None
    ) -> tuple[States, ops.OutputLayer]:
        """The two factors of the logits, so that a loss need not multiply them out."""
        x = self.decoder(self.embeddings.embed(text.tokens, "target"), text, rng=rng)
        return x, self.embeddings.output_layer()

    def start(self, prompt: Packed, cursor: DecodeStep) -> None:
        """Creates the cache that `step` needs, and reads one prompt a row into its first slots."""
        self.step(jnp.zeros_like(cursor.positions), cursor)
        rows, length = prompt.tokens.shape
        self.step(prompt.tokens, reading(rows, 0, length, cursor.visible.shape[-1]))

    def step(
        self, tokens: Int[Array, "batch query"], cursor: DecodeStep
    ) -> Float[Array, "batch query vocabulary"]:
        """The logits of the token that follows each of these."""
        x = self.decoder(self.embeddings.embed(tokens, "target"), cursor)
        return ops.logits(x, self.embeddings.output_layer())


def reading(rows: int, first: Array | int, count: int, slots: int) -> DecodeStep:
    """The cursor of `count` tokens from position `first`, where a token's slot is its position."""
    positions = jnp.tile(first + jnp.arange(count), (rows, 1))
    every = jnp.tile(jnp.arange(slots), (rows, 1))
    visible = every[:, None] <= positions[..., None]
    return DecodeStep(positions, jnp.asarray(first), visible, every, jnp.zeros_like(positions))
