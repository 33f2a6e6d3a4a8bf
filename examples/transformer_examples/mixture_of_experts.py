"""A layer in which every second feed-forward network is a mixture of experts.

Routing and the balance loss are the Switch Transformer's (Fedus et al., 2022), for any number of
active experts. Every expert is computed for every token, and those not chosen get a weight of 0.
That is exact and drops no token, but it takes the time of all the experts. The operations that a
run reports are those of the active ones, which is what a sparse kernel would need.
"""

import jax
import jax.numpy as jnp
from flax import linen as nn

import transformer
from transformer import Field, ops
from transformer.config.field import NOT_NEGATIVE, POSITIVE, Role
from transformer.models.attention import AttentionInputs, States
from transformer.models.config import ModelConfig
from transformer.models.layer import Layer
from transformer.models.weights import matrix, normal, xavier


class Experts(nn.Module):
    """y = Σ pₑ(x) activation(x W₁ᵉ) W₂ᵉ over the k likeliest experts. They have no bias or gate."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: States, inputs: AttentionInputs, rng: ops.DropoutRng | None) -> States:
        c = self.config
        n, k = c.experts, c.active_experts
        if k > n:
            raise transformer.UserError(f"model.active_experts is {k}, above model.experts, {n}.")
        router = matrix(self, "router", normal(c.d_model**-0.5), embed=c.d_model, expert=n)
        # Muon takes each expert's matrix apart, and the count of operations takes k in n of them.
        init, options = xavier(c.d_model, c.d_ff), {"batch_axes": 1, "usage": k / n}
        w1 = matrix(self, "w1", init, **options, expert=n, embed=c.d_model, hidden=c.d_ff)
        w2 = matrix(self, "w2", init, **options, expert=n, hidden=c.d_ff, embed=c.d_model)

        probs = jax.nn.softmax(x.astype(jnp.float32) @ router)
        chosen = jax.nn.one_hot(jax.lax.top_k(probs, k)[1], n).sum(-2)

        # Both means are over each row's real tokens, so they do not depend on the other rows.
        real = inputs.is_real[..., None]
        tokens = jnp.maximum(real.sum(1), 1)
        load = (chosen * real).sum(1) / (k * tokens)
        mean_probs = (probs * real).sum(1) / tokens
        self.sow("losses", "balance", c.balance_weight * n * (load * mean_probs).sum(-1))
        self.sow("metrics", "load", {f"expert_{e}": load[:, e] for e in range(n)})

        hidden = ops.ACTIVATIONS[c.activation](jnp.einsum("bld,edh->bleh", x, w1.astype(x.dtype)))
        hidden *= (chosen * probs).astype(x.dtype)[..., None]
        return jnp.einsum("bleh,ehd->bld", hidden, w2.astype(x.dtype))


class MixtureLayer(Layer):
    """Layers 1, 3, 5, ... have experts, counting from 0. The others are as in the paper."""

    def feed_forward(self) -> nn.Module:
        return Experts(self.config, name="experts") if self.index % 2 else super().feed_forward()


transformer.register_layer(
    "moe",
    MixtureLayer,
    fields={
        "model.experts": Field(4, POSITIVE),
        "model.active_experts": Field(2, POSITIVE),
        # It does not shape the weights, so fine-tuning may change it.
        "model.balance_weight": Field(0.01, NOT_NEGATIVE, Role.PLAIN),
    },
)
