"""Dropout, the residual sum and normalisation."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float

from transformer.ops import dispatch
from transformer.ops.dropout import STRIDE, U32, DropoutRng, dropout


class Branch(NamedTuple):
    """A sub-layer's output. Its last bias is added with the residual, in the same pass."""

    value: Float[Array, "batch length d"]
    bias: Float[Array, " d"] | None = None


@struct.dataclass
class Norm:
    """Layer norm, or RMS norm where there is no shift."""

    gain: Float[Array, " d"]
    shift: Float[Array, " d"] | None
    epsilon: float = struct.field(pytree_node=False)


def normalize(x: Float[Array, "... d"], norm: Norm) -> Float[Array, "... d"]:
    z = x.astype(jnp.float32)
    if norm.shift is not None:
        z -= z.mean(-1, keepdims=True)
    z *= lax.rsqrt((z * z).mean(-1, keepdims=True) + norm.epsilon) * norm.gain
    return (z if norm.shift is None else z + norm.shift).astype(x.dtype)


def add(x: Array, branch: Branch, rate: float, rng: DropoutRng | None) -> Array:
    """x + Dropout(branch)."""
    y = branch.value if branch.bias is None else branch.value + branch.bias.astype(x.dtype)
    return x + dropout(y, rate, rng)


def add_norm(
    x: Array,
    branch: Branch,
    norm: Norm,
    rate: float,
    rng: DropoutRng | None,
    kernels: str = "plain",
) -> Array:
    """Norm(x + Dropout(branch))."""
    if dispatch.add_norm(kernels, x, layer_norm=norm.shift is not None) == "hopper":
        return _hopper(x, branch, norm, rate, rng)
    return normalize(add(x, branch, rate, rng), norm)


def _hopper(x: Array, branch: Branch, norm: Norm, rate: float, rng: DropoutRng | None) -> Array:
    from transformer.ops.hopper.add_norm import add_norm as kernel

    rate, seed = (0.0, jnp.uint32(0)) if rng is None else (rate, rng.seed_for(x))
    bias = jnp.zeros_like(norm.gain) if branch.bias is None else branch.bias

    def shard(x: Array, y: Array, bias: Array, gain: Array, shift: Array, seed: Array) -> Array:
        seed += jnp.uint32(dispatch.shard_index()) * U32(x.size) * STRIDE
        return kernel(x, y, bias, gain, shift, seed, rate, norm.epsilon)

    tokens = [a.reshape(-1, x.shape[-1]) for a in (x, branch.value)]
    return dispatch.over_rows(shard, tokens, (bias, norm.gain, norm.shift, seed)).reshape(x.shape)
