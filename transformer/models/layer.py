"""One layer of a stack (section 3.1): attention and a feed-forward network, each in a residual."""

from collections.abc import Callable
from functools import partial

from flax import linen as nn
from jaxtyping import Array, Float

from transformer import ops
from transformer.models.attention import Attention, AttentionInputs
from transformer.models.config import ModelConfig
from transformer.models.weights import ones, weight, xavier, zeros

States = Float[Array, "batch length d"]


class Layer(nn.Module):
    """Self-attention, attention over the source where there is one, then the feed-forward network.

    An encoder's layer and a decoder's differ only in what they are given to see.
    """

    config: ModelConfig

    @nn.compact
    def __call__(
        self,
        x: States,
        own: AttentionInputs,
        source: AttentionInputs | None,
        rng: ops.DropoutRng | None,
    ) -> States:
        def residual(sublayer: nn.Module, x: States, *args: object) -> States:
            around = Residual(self.config, name=f"{sublayer.name}_norm")
            return around(x, lambda h: sublayer(h, *args), rng)

        x = residual(Attention(self.config, name="self_attention"), x, own, rng)
        if source is not None:
            x = residual(Attention(self.config, name="cross_attention"), x, source, rng)
        return residual(FeedForward(self.config, name="feed_forward"), x)


class FeedForward(nn.Module):
    """FFN(x) = max(0, x W₁ + b₁) W₂ + b₂."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: States) -> ops.Branch:
        c = self.config
        matrix = partial(weight, self, init=xavier(c.d_model, c.d_ff))
        w1 = matrix("w1", embed=c.d_model, hidden=c.d_ff)
        w2 = matrix("w2", hidden=c.d_ff, embed=c.d_model)
        gate = matrix("gate", embed=c.d_model, hidden=c.d_ff) if c.gated else None
        b1 = weight(self, "b1", zeros, hidden=c.d_ff) if c.feed_forward_bias else None
        b2 = weight(self, "b2", zeros, embed=c.d_model) if c.feed_forward_bias else None
        return ops.Branch(ops.feed_forward(x, w1, b1, w2, c.activation, gate, c.kernels), b2)


class Residual(nn.Module):
    """Norm(x + Dropout(Sublayer(x))), or with pre-norm x + Dropout(Sublayer(Norm(x)))."""

    config: ModelConfig

    @nn.compact
    def __call__(
        self, x: States, sublayer: Callable[[States], ops.Branch], rng: ops.DropoutRng | None
    ) -> States:
        c, norm, rng = self.config, _norm(self, self.config), ops.fold_in(rng, self.path)
        x = nn.with_logical_constraint(x, ("batch", None, None))
        if c.norm == "pre":
            return ops.add(x, sublayer(ops.normalize(x, norm)), c.dropout, rng)
        return ops.add_norm(x, sublayer(x), norm, c.dropout, rng, c.kernels)


class Norm(nn.Module):
    """Layer norm or RMS norm, outside a residual."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: States) -> States:
        return ops.normalize(x, _norm(self, self.config))


def _norm(module: nn.Module, c: ModelConfig) -> ops.Norm:
    gain = weight(module, "gain", ones, embed=c.d_model)
    shift = weight(module, "shift", zeros, embed=c.d_model) if c.norm_kind == "layer" else None
    return ops.Norm(gain, shift, c.norm_epsilon)
