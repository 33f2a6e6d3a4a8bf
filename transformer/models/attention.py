"""Multi-head attention (section 3.2.2)."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from transformer import ops
from transformer.models import cache
from transformer.models.config import ModelConfig
from transformer.models.positions import rotate
from transformer.models.weights import weight, xavier, zeros
from transformer.ops.attention import Mask


class AttentionInputs(NamedTuple):
    """What a layer's queries attend to."""

    mask: Mask
    positions: Int[Array, "batch query"]
    source: Float[Array, "batch key d"] | None = None  # None: to their own sequence.
    bias: Float[Array, "batch heads query key"] | None = None
    cursor: cache.DecodeStep | None = None  # Set when decoding step by step.


class Attention(nn.Module):
    """MultiHead(Q, K, V) = Concat(head₁, ..., headₕ) Wᴼ."""

    config: ModelConfig

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch query d"], view: AttentionInputs, rng: ops.DropoutRng | None
    ) -> ops.Branch:
        c = self.config
        project = partial(ops.project, kernels=c.kernels)
        query, key = self._projection("query", c.d_key), self._projection("key", c.d_key)
        value = self._projection("value", c.d_value)

        if view.source is None:
            q, k, v = project(x, query, key, value)
            if c.positions == "rotary":
                q, k = rotate(q, view.positions), rotate(k, view.positions)
            if view.cursor is not None:
                k, v = cache.appended(self, (k, v), view.cursor)
        else:
            [q], from_source = project(x, query), partial(project, view.source, key, value)
            k, v = from_source() if view.cursor is None else cache.held(self, from_source)

        if self.is_mutable_collection("attention"):
            self.sow("attention", "weights", ops.attention_weights(q, k, view.mask, view.bias))
        rng = ops.fold_in(rng, self.path)
        heads = ops.attention(q, k, v, view.mask, view.bias, c.attention_dropout, rng, c.kernels)
        return self._output(heads)

    @nn.nowrap
    def _projection(self, name: str, size: int) -> ops.Projection:
        c, axes = self.config, {"heads": self.config.num_heads, "size": size}
        init = xavier(c.d_model, c.num_heads * size, gain=2**-0.5)
        bias = weight(self, f"{name}_bias", zeros, **axes) if c.attention_bias else None
        return ops.Projection(weight(self, name, init, embed=c.d_model, **axes), bias)

    @nn.nowrap
    def _output(self, heads: Float[Array, "batch query heads d_value"]) -> ops.Branch:
        c, width = self.config, self.config.num_heads * self.config.d_value
        init = xavier(width, c.d_model)
        matrix = weight(self, "output", init, heads=c.num_heads, size=c.d_value, embed=c.d_model)
        bias = weight(self, "output_bias", zeros, embed=c.d_model) if c.attention_bias else None
        y = jnp.dot(heads.reshape(-1, width), matrix.reshape(width, -1).astype(heads.dtype))
        return ops.Branch(y.reshape(*heads.shape[:2], -1), bias)
