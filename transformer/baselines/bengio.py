"""The feed-forward language model of Bengio, Ducharme, Vincent and Jauvin (2003)."""

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.data.rows import Packed
from transformer.models.attention import States
from transformer.models.cache import DecodeStep
from transformer.models.transformer import Embeddings, Features, Logits, TextModel, Tokens


class Bengio(TextModel):
    """y = b + U tanh(d + H x), where x is the embeddings of the last `order` - 1 tokens."""

    order: int

    def setup(self) -> None:
        self.embeddings = Embeddings(self.config)
        self.hidden = nn.Dense(self.config.d_model, dtype=self.config.dtype)

    def features(self, text: Packed, rng: ops.DropoutRng | None = None) -> Features:
        x = self.embeddings.embed(text.tokens, "target")
        recent = jnp.stack([jnp.roll(x, back, axis=1) for back in range(self.order - 1)], axis=2)
        return self._hidden(recent, text.positions, rng), self.embeddings.output_layer()

    def start(self, prompt: Packed, step: DecodeStep) -> None:
        """Caches each prompt's last tokens, the latest first, for each of its beams."""
        indices = (prompt.segments > 0).sum(1, keepdims=True) - jnp.arange(1, self.order)
        recent = jnp.take_along_axis(prompt.tokens, indices, 1, mode="clip")
        self.put_variable("cache", "recent", step.of_parents(recent[:, None]))

    def step(self, tokens: Tokens, step: DecodeStep) -> Logits:
        earlier = step.of_parents(self.get_variable("cache", "recent"))
        recent = jnp.concatenate([tokens[..., None], earlier[..., :-1]], axis=-1)
        self.put_variable("cache", "recent", recent)
        x = self.embeddings.embed(recent.reshape(len(recent), -1), "target")
        h = self._hidden(x.reshape(*recent.shape, -1), step.positions, None)
        return ops.logits(h, self.embeddings.output_layer())

    def _hidden(
        self,
        recent: Float[Array, "batch length recent d"],
        positions: Int[Array, "batch length"],
        rng: ops.DropoutRng | None,
    ) -> States:
        """Returns tanh(d + H x). What would lie before the start of the text counts as zero."""
        c = self.config
        exists = jnp.arange(self.order - 1) <= positions[..., None]
        x = (recent * exists[..., None]).reshape(*positions.shape, -1).astype(c.dtype)
        h = jnp.tanh(self.hidden(ops.dropout(x, c.dropout, ops.rng_for(self, rng, "input"))))
        return ops.dropout(h, c.dropout, ops.rng_for(self, rng, "hidden"))
