"""Scaled dot-product attention, and the projections into its heads."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from transformer.ops import dispatch
from transformer.ops.dropout import DropoutRng, dropout


@struct.dataclass
class Segments:
    """The mask of packed rows: a query sees the keys of its own sentence, earlier if causal."""

    queries: Int[Array, "batch query"]
    keys: Int[Array, "batch key"]
    causal: bool = struct.field(pytree_node=False, default=False)

    def visible(self) -> Bool[Array, "batch query key"]:
        # Nothing reads a padding query's result. It sees every key, so that no softmax is empty.
        queries = self.queries[:, :, None]
        visible = (queries == self.keys[:, None]) | (queries == 0)
        return jnp.tril(visible) if self.causal else visible


Mask = Segments | Bool[Array, "batch query key"]


class Projection(NamedTuple):
    matrix: Float[Array, "d heads size"]
    bias: Float[Array, "heads size"] | None = None


def project(
    x: Float[Array, "batch length d"], *projections: Projection, kernels: str = "plain"
) -> list[Float[Array, "batch length heads size"]]:
    """Returns x W + b for each projection."""
    matrices = [p.matrix.reshape(len(p.matrix), -1).astype(x.dtype) for p in projections]
    if len(matrices) > 1 and dispatch.fused_projections(kernels, x):
        ends = list(itertools.accumulate(matrix.shape[1] for matrix in matrices))
        products = jnp.split(_flat(x) @ jnp.concatenate(matrices, 1), ends[:-1], 1)
    else:
        products = [_flat(x) @ matrix for matrix in matrices]
    return [
        _plus(y.reshape(*x.shape[:2], *p.matrix.shape[1:]), p.bias)
        for y, p in zip(products, projections, strict=True)
    ]


def attention_weights(
    q: Float[Array, "batch query heads d_key"],
    k: Float[Array, "batch key heads d_key"],
    mask: Mask,
    bias: Float[Array, "batch heads query key"] | None = None,
) -> Float[Array, "batch heads query key"]:
    """Returns softmax(Q Kᵀ / √d_k), in float32."""
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=jnp.float32)
    scores = _plus(scores / math.sqrt(q.shape[-1]), bias)
    visible = mask.visible() if isinstance(mask, Segments) else mask
    return _softmax(jnp.where(visible[:, None], scores, -1e30))


def attention(
    q: Float[Array, "batch query heads d_key"],
    k: Float[Array, "batch key heads d_key"],
    v: Float[Array, "batch key heads d_value"],
    mask: Mask,
    bias: Float[Array, "batch heads query key"] | None = None,
    rate: float = 0.0,
    rng: DropoutRng | None = None,
    kernels: str = "plain",
) -> Float[Array, "batch query heads d_value"]:
    """Returns softmax(Q Kᵀ / √d_k) V, with dropout on the weights."""
    simple = isinstance(mask, Segments) and bias is None and (rng is None or not rate)
    path = dispatch.attention(kernels, q, k, v, simple=simple)
    if path == "hopper" and isinstance(mask, Segments):
        return _hopper(q, k, v, mask)
    if path == "cudnn":
        return dispatch.over_rows(_cudnn, (q, k, v, mask))
    weights = dropout(attention_weights(q, k, mask, bias), rate, rng)
    return jnp.einsum("bhqk,bkhd->bhqd", weights.astype(v.dtype), v).swapaxes(1, 2)


@jax.custom_jvp
def _softmax(scores: Array) -> Array:
    """A softmax whose gradient needs only its result. JAX's keeps the exponentials too."""
    return jax.nn.softmax(scores)


_softmax.defjvps(lambda t, weights, _: weights * (t - (weights * t).sum(-1, keepdims=True)))


def _cudnn(q: Array, k: Array, v: Array, mask: Segments) -> Array:
    visible = mask.visible()[:, None]
    return jax.nn.dot_product_attention(q, k, v, mask=visible, implementation="cudnn")


def _hopper(q: Array, k: Array, v: Array, mask: Segments) -> Array:
    from transformer.ops.hopper.attention import attention as kernel

    # Joining what `project` split costs nothing: XLA hands the kernel the fused product.
    groups = [(q, k, v)] if mask.queries is mask.keys else [(q,), (k, v)]
    qkv = tuple(jnp.concatenate([_flat(x) for x in group], 1) for group in groups)
    return dispatch.over_rows(
        lambda *arrays: kernel(*arrays, q.shape[2], mask.causal), (qkv, mask.queries, mask.keys)
    ).reshape(q.shape)


def _flat(x: Array) -> Array:
    return x.reshape(x.shape[0] * x.shape[1], -1)


def _plus(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias.astype(x.dtype)
