"""The decoder alone: GPT (Radford et al., 2018)."""

import jax.numpy as jnp
from flax import linen as nn

from transformer import ops
from transformer.data.rows import Packed
from transformer.models.cache import DecodeStep
from transformer.models.config import ModelConfig
from transformer.models.transformer import Embeddings, Features, Logits, TextStack, Tokens
from transformer.plugins import LAYERS


class DecoderOnly(nn.Module):
    """Each token attends to those before it, and there is no source."""

    config: ModelConfig

    def setup(self) -> None:
        c = self.config
        self.embeddings = Embeddings(c)
        self.decoder = TextStack(c, c.decoder_layers, LAYERS[c.layer], causal=True)

    def __call__(self, text: Packed) -> Logits:
        """Returns the logits of the token that follows each of the text's."""
        return ops.logits(*self.features(text))

    def features(self, text: Packed, rng: ops.DropoutRng | None = None) -> Features:
        x = self.decoder(self.embeddings.embed(text.tokens, "target"), text, rng=rng)
        return x, self.embeddings.output_layer()

    def start(self, prompt: Packed, step: DecodeStep) -> None:
        """Creates the cache that `step` needs, and reads one prompt a row into its first slots."""
        self.step(jnp.zeros_like(step.positions), step)
        rows, length = prompt.tokens.shape
        self.step(prompt.tokens, DecodeStep.prefill(rows, length, step.visible.shape[-1]))

    def step(self, tokens: Tokens, step: DecodeStep) -> Logits:
        """Returns the logits of the token that follows each of these."""
        x = self.decoder(self.embeddings.embed(tokens, "target"), step)
        return ops.logits(x, self.embeddings.output_layer())
