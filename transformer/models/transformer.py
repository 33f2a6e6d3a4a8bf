"""The encoder-decoder of "Attention Is All You Need" (Vaswani et al., 2017)."""

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.data.rows import Packed
from transformer.models.attention import AttentionInputs
from transformer.models.cache import DecodeStep
from transformer.models.config import ModelConfig
from transformer.models.embeddings import Embeddings
from transformer.models.layer import States
from transformer.models.stack import Stack


class Transformer(nn.Module):
    """The encoder reads the source; the decoder writes the target, attending to it."""

    config: ModelConfig

    def setup(self) -> None:
        self.embeddings = Embeddings(self.config)
        self.encoder = Stack(self.config, self.config.encoder_layers, causal=False)
        self.decoder = Stack(self.config, self.config.decoder_layers, causal=True)

    def __call__(self, source: Packed, target: Packed) -> Float[Array, "batch target vocabulary"]:
        """The logits of the token that follows each of the target's."""
        return ops.logits(*self.features(source, target))

    def features(
        self, source: Packed, target: Packed, rng: ops.DropoutRng | None = None
    ) -> tuple[States, ops.OutputLayer]:
        """The two factors of the logits, so that a loss need not multiply them out."""
        mask = ops.Segments(target.segments, source.segments)
        encoded = AttentionInputs(mask, target.positions, self.encode(source, rng))
        x = self.decoder(self.embeddings.embed(target.tokens, "target"), target, encoded, rng)
        return x, self.embeddings.output_layer()

    def encode(self, source: Packed, rng: ops.DropoutRng | None = None) -> States:
        return self.encoder(self.embeddings.embed(source.tokens, "source"), source, rng=rng)

    def start(self, source: Packed, cursor: DecodeStep) -> None:
        """Reads one sentence a row, and creates the cache that `step` needs."""
        self.put_variable("cache", "source", (source.segments, self.encode(source)))
        self.step(jnp.zeros_like(cursor.positions), cursor)

    def step(
        self, tokens: Int[Array, "batch beams"], cursor: DecodeStep
    ) -> Float[Array, "batch beams vocabulary"]:
        """The logits of each beam's next token."""
        source: tuple[Array, States] = self.get_variable("cache", "source")
        mask = ops.Segments(jnp.ones_like(tokens), source[0])
        encoded = AttentionInputs(mask, cursor.positions, source[1], cursor=cursor)
        x = self.decoder(self.embeddings.embed(tokens, "target"), cursor, encoded)
        return ops.logits(x, self.embeddings.output_layer())
