"""What is done to each token alone: linear maps, activations, norms, and kernels that fuse them."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from transformer.ops import dispatch
from transformer.ops.dropout import STRIDE, U32, DropoutRng, dropout

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "swish": jax.nn.silu,
}


def linear(
    x: Float[Array, "*tokens d"], w: Float[Array, "d n"], b: Float[Array, " n"] | None = None
) -> Float[Array, "*tokens n"]:
    """Returns x W + b, in the type of x."""
    y = (x.reshape(-1, len(w)) @ w.astype(x.dtype)).reshape(*x.shape[:-1], -1)
    return y if b is None else y + b.astype(x.dtype)


def fused_feed_forward(
    x: Float[Array, "batch length d"], w1: Array, b1: Array, w2: Array, b2: Array
) -> Float[Array, "batch length d"]:
    """Returns max(0, x W₁ + b₁) W₂ + b₂ by the Hopper kernel."""
    from transformer.ops.hopper.feed_forward import feed_forward as kernel

    y = dispatch.over_rows(kernel, (x.reshape(-1, x.shape[-1]),), (w1, b1, w2))
    return y.reshape(x.shape) + b2.astype(x.dtype)


def normalize(
    x: Float[Array, "*tokens d"],
    gain: Float[Array, " d"],
    shift: Float[Array, " d"] | None,
    epsilon: float,
) -> Float[Array, "*tokens d"]:
    """Returns the layer norm of x, or its RMS norm where there is no shift."""
    z = x.astype(jnp.float32)
    if shift is not None:
        z -= z.mean(-1, keepdims=True)
    z *= lax.rsqrt((z * z).mean(-1, keepdims=True) + epsilon) * gain
    return (z if shift is None else z + shift).astype(x.dtype)


def add_norm(
    x: Float[Array, "*tokens d"],
    y: Float[Array, "*tokens d"],
    gain: Float[Array, " d"],
    shift: Float[Array, " d"] | None,
    epsilon: float,
    rate: float,
    rng: DropoutRng | None,
    kernels: str = "plain",
) -> Float[Array, "*tokens d"]:
    """Returns Norm(x + Dropout(y))."""
    if dispatch.add_norm(kernels, x, layer_norm=shift is not None) != "hopper":
        return normalize(x + dropout(y, rate, rng), gain, shift, epsilon)
    from transformer.ops.hopper.add_norm import add_norm as kernel

    rate, seed = (0.0, jnp.uint32(0)) if rng is None else (rate, rng.seed_for(x))

    def shard(x: Array, y: Array, gain: Array, shift: Array, seed: Array) -> Array:
        seed += jnp.uint32(dispatch.shard_index()) * U32(x.size) * STRIDE
        return kernel(x, y, jnp.zeros_like(gain), gain, shift, seed, rate, epsilon)

    tokens = [a.reshape(-1, x.shape[-1]) for a in (x, y)]
    return dispatch.over_rows(shard, tokens, (gain, shift, seed)).reshape(x.shape)
