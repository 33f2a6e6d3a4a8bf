"""From tokens to vectors, and back to logits (section 3.4)."""

import math

from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.models.config import ModelConfig
from transformer.models.weights import normal, weight, zeros


class Embeddings(nn.Module):
    """One matrix for the source, the target and the output layer, or one for each."""

    config: ModelConfig

    def embed(
        self, tokens: Int[Array, "batch length"], side: str
    ) -> Float[Array, "batch length d"]:
        x = self.table(side).at[tokens].get(mode="promise_in_bounds").astype("float32")
        return x * math.sqrt(self.config.d_model) if self.config.scale_embeddings else x

    @nn.compact
    def table(self, role: str) -> Float[Array, "vocabulary d"]:
        c = self.config
        name = "shared" if c.tie_embeddings else role
        return weight(self, name, normal(c.d_model**-0.5), vocabulary=c.vocab_size, embed=c.d_model)

    @nn.compact
    def output_layer(self) -> ops.OutputLayer:
        c = self.config
        bias = weight(self, "bias", zeros, vocabulary=c.vocab_size) if c.output_bias else None
        return ops.OutputLayer(self.table("output"), bias)
