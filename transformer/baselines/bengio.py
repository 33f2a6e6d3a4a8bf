"""The feed-forward language model of Bengio, Ducharme, Vincent and Jauvin (2003)."""

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.data.rows import Packed
from transformer.models.cache import DecodeStep
from transformer.models.config import ModelConfig
from transformer.models.embeddings import Embeddings
from transformer.models.layer import States


class Bengio(nn.Module):
    """y = b + U tanh(d + H x), where x is the embeddings of the last `order` - 1 tokens."""

    config: ModelConfig
    order: int

    def setup(self) -> None:
        self.embeddings = Embeddings(self.config)
        self.hidden = nn.Dense(self.config.d_model, dtype=self.config.dtype)

    def __call__(self, text: Packed) -> Float[Array, "batch length vocabulary"]:
        return ops.logits(*self.features(text))

    def features(
        self, text: Packed, rng: ops.DropoutRng | None = None
    ) -> tuple[States, ops.OutputLayer]:
        x = self.embeddings.embed(text.tokens, "target")
        recent = jnp.stack([jnp.roll(x, back, axis=1) for back in range(self.order - 1)], axis=2)
        return self._hidden(recent, text.positions, rng), self.embeddings.output_layer()

    def start(self, prompt: Packed, cursor: DecodeStep) -> None:
        """The cache is a prompt's last tokens, the latest first."""
        places = (prompt.segments > 0).sum(1, keepdims=True) - jnp.arange(1, self.order)
        recent = jnp.take_along_axis(prompt.tokens, places, 1, mode="clip")
        self.put_variable("cache", "recent", recent)

    def step(
        self, tokens: Int[Array, "batch 1"], cursor: DecodeStep
    ) -> Float[Array, "batch 1 vocabulary"]:
        recent = jnp.concatenate([tokens, self.get_variable("cache", "recent")[:, :-1]], axis=1)
        self.put_variable("cache", "recent", recent)
        h = self._hidden(self.embeddings.embed(recent, "target")[:, None], cursor.positions, None)
        return ops.logits(h, self.embeddings.output_layer())

    def _hidden(
        self,
        recent: Float[Array, "batch length recent d"],
        positions: Int[Array, "batch length"],
        rng: ops.DropoutRng | None,
    ) -> States:
        """What would lie before the start of the text counts as zero."""
        c, exists = self.config, jnp.arange(self.order - 1) <= positions[..., None]
        x = (recent * exists[..., None]).reshape(*positions.shape, -1).astype(c.dtype)
        h = jnp.tanh(self.hidden(ops.dropout(x, c.dropout, ops.fold_in(rng, ("input",)))))
        return ops.dropout(h, c.dropout, ops.fold_in(rng, ("hidden",)))
