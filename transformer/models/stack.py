"""A stack of layers over embedded tokens: an encoder or a decoder."""

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.data.rows import Packed
from transformer.models.attention import AttentionInputs
from transformer.models.cache import DecodeStep
from transformer.models.config import ModelConfig
from transformer.models.layer import Layer, Norm, States
from transformer.models.positions import RELATIVE_BUCKETS, relative_buckets, sinusoids
from transformer.models.weights import normal, weight


class Stack(nn.Module):
    """Positions, dropout, then N identical layers."""

    config: ModelConfig
    layers: int
    causal: bool

    @nn.compact
    def __call__(
        self,
        x: States,
        place: Packed | DecodeStep,
        source: AttentionInputs | None = None,
        rng: ops.DropoutRng | None = None,
    ) -> States:
        """`place` says where the tokens stand: in packed rows, or at a step of decoding."""
        c = self.config
        x = self._with_positions(x, place.positions)
        if c.embedding_norm:
            x = Norm(c, name="embedding_norm")(x)
        x = ops.dropout(x, c.dropout, ops.fold_in(rng, self.path)).astype(c.dtype)
        own, layer = self._own_view(place), nn.remat(Layer) if c.remat else Layer
        for i in range(self.layers):
            x = layer(c, name=f"layer_{i}")(x, own, source, rng)
        return Norm(c, name="final_norm")(x) if c.norm == "pre" else x

    @nn.nowrap
    def _with_positions(self, x: States, positions: Int[Array, "batch length"]) -> States:
        c = self.config
        if c.positions == "learned":
            # As large as the embeddings that they are added to.
            init = normal(1.0 if c.scale_embeddings else c.d_model**-0.5)
            table = weight(self, "positions", init, position=c.max_positions, embed=c.d_model)
            return x + table[jnp.minimum(positions, c.max_positions - 1)]
        if c.positions.startswith("sinusoidal"):
            return x + sinusoids(positions, c.d_model, interleaved=c.positions == "sinusoidal")
        return x  # Rotary and relative positions act inside attention.

    @nn.nowrap
    def _own_view(self, place: Packed | DecodeStep) -> AttentionInputs:
        if isinstance(place, DecodeStep):
            bias = self._relative_bias(place.positions, place.slot_positions)
            return AttentionInputs(place.visible, place.positions, None, bias, place)
        mask = ops.Segments(place.segments, place.segments, self.causal)
        bias = self._relative_bias(place.positions, place.positions)
        return AttentionInputs(mask, place.positions, None, bias)

    @nn.nowrap
    def _relative_bias(
        self, queries: Int[Array, "batch query"], keys: Int[Array, "batch key"]
    ) -> Float[Array, "batch heads query key"] | None:
        c = self.config
        if c.positions != "relative":
            return None
        table = weight(self, "relative", normal(1.0), bucket=RELATIVE_BUCKETS, heads=c.num_heads)
        buckets = relative_buckets(keys[:, None] - queries[:, :, None], causal=self.causal)
        return jnp.moveaxis(table[buckets], -1, 1)
