"""A stack of layers, each of attention and a feed-forward network (sections 3.1 and 3.3)."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from transformer import ops
from transformer.models.attention import Attention, AttentionInputs, States
from transformer.models.config import ModelConfig
from transformer.models.weights import matrix, ones, vector, xavier, zeros
from transformer.ops import dispatch


class Layer(nn.Module):
    """Self-attention, attention over the source where there is one, then the feed-forward network.

    An encoder's layer and a decoder's differ only in what they are given to see.
    """

    config: ModelConfig
    index: int = 0  # The layer's number in its stack, from 0.

    @nn.compact
    def __call__(
        self,
        x: States,
        self_inputs: AttentionInputs,
        cross_inputs: AttentionInputs | None = None,
        rng: ops.DropoutRng | None = None,
    ) -> States:
        c = self.config
        x = self.residual(Attention(c, name="self_attention"), x, self_inputs, rng)
        if cross_inputs is not None:
            x = self.residual(Attention(c, name="cross_attention"), x, cross_inputs, rng)
        return self.residual(self.feed_forward(), x, self_inputs, rng)

    @nn.nowrap
    def feed_forward(self) -> nn.Module:
        """Returns the last sub-layer. A subclass may return another module, with its own name."""
        return FeedForward(self.config, name="feed_forward")

    @nn.nowrap
    def residual(
        self, f: nn.Module, x: States, inputs: AttentionInputs, rng: ops.DropoutRng | None
    ) -> States:
        """Returns Norm(x + Dropout(f(x))), or with pre-norm, x + Dropout(f(Norm(x)))."""
        c = self.config
        norm = Norm(c, name=f"{f.name}_norm")
        dropout_rng = ops.rng_for(norm, rng)
        x = nn.with_logical_constraint(x, ("batch", None, None))
        if c.norm == "pre":
            return x + ops.dropout(f(norm(x), inputs, rng), c.dropout, dropout_rng)
        return norm.of_sum(x, f(x, inputs, rng), dropout_rng)


class FeedForward(nn.Module):
    """FFN(x) = max(0, x W₁ + b₁) W₂ + b₂, or the same with another activation or a gate."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: States, *_: object) -> States:
        """Transforms each token alone, so it ignores the mask and the rng of a sub-layer."""
        c = self.config
        init = xavier(c.d_model, c.d_ff)
        w1 = matrix(self, "w1", init, embed=c.d_model, hidden=c.d_ff)
        w2 = matrix(self, "w2", init, hidden=c.d_ff, embed=c.d_model)
        gate = matrix(self, "gate", init, embed=c.d_model, hidden=c.d_ff) if c.gated else None
        b1 = vector(self, "b1", zeros, hidden=c.d_ff) if c.feed_forward_bias else None
        b2 = vector(self, "b2", zeros, embed=c.d_model) if c.feed_forward_bias else None

        as_in_paper = c.activation == "relu" and c.feed_forward_bias and not c.gated
        if dispatch.feed_forward(c.kernels, x, c.d_ff, biased_relu=as_in_paper) == "hopper":
            return ops.fused_feed_forward(x, w1, b1, w2, b2)  # type: ignore[arg-type]
        tokens = x.reshape(-1, c.d_model)
        hidden = ops.ACTIVATIONS[c.activation](ops.linear(tokens, w1, b1))
        if gate is not None:
            hidden *= ops.linear(tokens, gate)
        return ops.linear(hidden.reshape(*x.shape[:2], -1), w2, b2)


class Norm(nn.Module):
    """Layer norm or RMS norm over the last axis, as `model.norm_kind` says."""

    config: ModelConfig

    def __call__(self, x: Float[Array, "*tokens d"]) -> Float[Array, "*tokens d"]:
        return ops.normalize(x, *self._weights(x.shape[-1]), self.config.norm_epsilon)

    def of_sum(self, x: States, y: States, rng: ops.DropoutRng | None) -> States:
        """Returns Norm(x + Dropout(y)), in one call so that one kernel can compute it."""
        c = self.config
        gain, shift = self._weights(c.d_model)
        return ops.add_norm(x, y, gain, shift, c.norm_epsilon, c.dropout, rng, c.kernels)

    @nn.compact
    def _weights(self, d: int) -> tuple[Array, Array | None]:
        gain = vector(self, "gain", ones, embed=d)
        has_shift = self.config.norm_kind == "layer"
        return gain, vector(self, "shift", zeros, embed=d) if has_shift else None


class Stack(nn.Module):
    """N layers over any vectors, such as tokens or patches, which carry their positions already."""

    config: ModelConfig
    depth: int
    layer: Callable[..., nn.Module] = Layer  # A class, which is given the config and an index.

    @nn.compact
    def __call__(
        self,
        x: States,
        self_inputs: AttentionInputs | None = None,
        cross_inputs: AttentionInputs | None = None,
        rng: ops.DropoutRng | None = None,
        *extra: Any,
    ) -> States:
        """Passes x through the layers, each of which gets the other arguments too.

        Without `self_inputs`, every vector sees its whole row. `extra` is for a layer of your own.
        """
        c = self.config
        if self_inputs is None:
            whole_row = jnp.ones(x.shape[:2], int)
            self_inputs = AttentionInputs(ops.Segments(whole_row, whole_row))
        layer = nn.remat(self.layer) if c.remat else self.layer
        x = x.astype(c.dtype)
        for i in range(self.depth):
            x = layer(c, i, name=f"layer_{i}")(x, self_inputs, cross_inputs, rng, *extra)
        return Norm(c, name="final_norm")(x) if c.norm == "pre" else x
