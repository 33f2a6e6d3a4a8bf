"""The position-wise feed-forward network."""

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


def feed_forward(
    x: Float[Array, "batch length d"],
    w1: Float[Array, "d d_ff"],
    b1: Float[Array, " d_ff"] | None,
    w2: Float[Array, "d_ff d"],
    activation: str = "relu",
    gate: Float[Array, "d d_ff"] | None = None,
    kernels: str = "plain",
) -> Float[Array, "batch length d"]:
    """activation(x W₁ + b₁) W₂, the hidden units times x `gate` where there is one."""
    tokens = x.reshape(-1, x.shape[-1])
    biased_relu = activation == "relu" and b1 is not None and gate is None
    if dispatch.feed_forward(kernels, x, len(w2), biased_relu=biased_relu) == "hopper":
        from transformer.ops.hopper.feed_forward import feed_forward as kernel

        return dispatch.over_rows(kernel, (tokens,), (w1, b1, w2)).reshape(x.shape)
    hidden = tokens @ w1.astype(x.dtype)
    hidden = ACTIVATIONS[activation](hidden if b1 is None else hidden + b1.astype(x.dtype))
    if gate is not None:
        hidden *= tokens @ gate.astype(x.dtype)
    return (hidden @ w2.astype(x.dtype)).reshape(x.shape)
