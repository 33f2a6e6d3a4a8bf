"""The parts of a feed-forward network: a linear map, the activations, and a kernel for both."""

import functools
from collections.abc import Callable

import jax
from jaxtyping import Array, Float

from transformer.ops import dispatch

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
