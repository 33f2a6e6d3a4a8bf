"""Multi-head attention (section 3.2.2)."""

from functools import partial
from typing import NamedTuple

from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int

from transformer import ops
from transformer.models.cache import DecodeStep, append_kv, cached_cross_kv
from transformer.models.config import ModelConfig
from transformer.models.positions import rotate
from transformer.models.weights import matrix, vector, xavier, zeros

States = Float[Array, "batch length d"]


class AttentionInputs(NamedTuple):
    """What attention needs besides its queries' vectors."""

    mask: ops.Mask
    positions: Int[Array, "batch query"] | None = None  # Without them, nothing is rotated.
    source: Float[Array, "batch key d"] | None = None  # Without one, this is self-attention.
    bias: Float[Array, "batch heads query key"] | None = None  # It is added to the scores.
    step: DecodeStep | None = None  # With one, the keys and values go through the cache.

    @property
    def is_real(self) -> Bool[Array, "batch query"]:
        """Which queries are not padding. Under an array mask, padding is what sees no key."""
        return self.mask.queries > 0 if isinstance(self.mask, ops.Segments) else self.mask.any(-1)


class Attention(nn.Module):
    """MultiHead(Q, K, V) = Concat(head₁, ..., headₕ) Wᴼ.

    Each head is softmax(Q Wᵠ (K Wᴷ)ᵀ / √d_k) V Wⱽ. Where the collection "attention" is mutable, the
    softmax's weights are sown into it.
    """

    config: ModelConfig

    @nn.compact
    def __call__(
        self, x: States, inputs: AttentionInputs, rng: ops.DropoutRng | None = None
    ) -> States:
        c = self.config
        project = partial(ops.project, kernels=c.kernels)
        query = self._projection("query", c.d_key)
        key = self._projection("key", c.d_key)
        value = self._projection("value", c.d_value)

        if inputs.source is None:
            q, k, v = project(x, query, key, value)
            if c.positions == "rotary" and inputs.positions is not None:
                q, k = rotate(q, inputs.positions), rotate(k, inputs.positions)
            if inputs.step is not None:
                k, v = append_kv(self, (k, v), inputs.step)
        else:
            [q] = project(x, query)
            from_source = partial(project, inputs.source, key, value)
            k, v = from_source() if inputs.step is None else cached_cross_kv(self, from_source)

        if self.is_mutable_collection("attention") and not self.is_initializing():
            self.sow("attention", "weights", ops.attention_weights(q, k, inputs.mask, inputs.bias))
        rng = ops.rng_for(self, rng)
        heads = ops.attention(
            q, k, v, inputs.mask, inputs.bias, c.attention_dropout, rng, c.kernels
        )
        return self._output(heads)

    @nn.nowrap
    def _projection(self, name: str, size: int) -> ops.Projection:
        c = self.config
        axes = {"heads": c.num_heads, "size": size}
        init = xavier(c.d_model, c.num_heads * size, gain=2**-0.5)
        bias = vector(self, f"{name}_bias", zeros, **axes) if c.attention_bias else None
        return ops.Projection(matrix(self, name, init, embed=c.d_model, **axes), bias)

    @nn.nowrap
    def _output(self, heads: Float[Array, "batch length heads d_value"]) -> States:
        c = self.config
        init = xavier(c.num_heads * c.d_value, c.d_model)
        axes = {"heads": c.num_heads, "size": c.d_value, "embed": c.d_model}
        w = matrix(self, "output", init, input_axes=2, **axes)
        b = vector(self, "output_bias", zeros, embed=c.d_model) if c.attention_bias else None
        return ops.linear(heads.reshape(*heads.shape[:2], -1), w.reshape(-1, c.d_model), b)
