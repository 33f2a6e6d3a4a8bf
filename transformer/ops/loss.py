"""The output layer and its losses. Their gradients need no one-hot and no stored softmax."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from transformer.ops import dispatch


class OutputLayer(NamedTuple):
    table: Float[Array, "vocabulary d"]
    bias: Float[Array, " vocabulary"] | None = None


def logits(h: Float[Array, "... d"], layer: OutputLayer) -> Float[Array, "... vocabulary"]:
    """Returns the logits in float32, whatever the type of h."""
    rows = h.reshape(-1, h.shape[-1])
    shape = (*h.shape[:-1], -1)
    if not dispatch.table_first(h):
        # The barrier keeps the softmax out of the product's loop, which it slows.
        return lax.optimization_barrier(_logits(rows, layer, jnp.float32)).reshape(shape)
    z = lax.optimization_barrier(layer.table @ lax.optimization_barrier(rows.T)).T.reshape(shape)
    return z if layer.bias is None else z + layer.bias


def cross_entropy(
    h: Float[Array, "batch length d"],
    layer: OutputLayer,
    labels: Int[Array, "batch length"],
    smoothing: float = 0.0,
    kernels: str = "plain",
    *,
    exact: bool = False,
) -> Float[Array, "batch length"]:
    """Returns each token's -(1 - ε) log p(label) - ε mean(log p), in nats.

    Training holds the logits in the type of h, to save memory. A score that is reported must be
    `exact`, with float32 logits: bfloat16 rounds one of 100 by up to 0.25.
    """
    tokens = h.reshape(-1, h.shape[-1]), labels.ravel()
    biased = layer.bias is not None
    if exact:
        losses = _cross_entropy(_logits(tokens[0], layer, jnp.float32), tokens[1], smoothing)
    elif dispatch.cross_entropy(kernels, h, len(layer.table), biased=biased) == "hopper":
        from transformer.ops.hopper.cross_entropy import cross_entropy as kernel

        losses = dispatch.over_rows(
            lambda h, labels, table: kernel(h, table, labels, smoothing), tokens, (layer.table,)
        )
    else:
        losses = _cross_entropy(_logits(tokens[0], layer, h.dtype), tokens[1], smoothing)
    return losses.reshape(labels.shape)


def rdrop_loss(
    h: Float[Array, "batch 2 length d"],
    layer: OutputLayer,
    labels: Int[Array, "batch length"],
    smoothing: float,
    weight: float,
) -> Float[Array, "batch length"]:
    """Returns two passes' mean cross-entropy, plus `weight` times (KL(p‖q) + KL(q‖p)) / 2."""
    a, b = (_logits(h[:, i].reshape(-1, h.shape[-1]), layer, h.dtype) for i in (0, 1))
    entropies = (_cross_entropy(z, labels.ravel(), smoothing) for z in (a, b))
    return (sum(entropies) / 2 + weight * _divergence(a, b)).reshape(labels.shape)


def _logits(h: Array, layer: OutputLayer, dtype: jax.typing.DTypeLike) -> Array:
    table = layer.table.astype(h.dtype)
    z = jnp.einsum("...d,vd->...v", h, table, preferred_element_type=dtype)
    return z if layer.bias is None else z + layer.bias.astype(dtype)


def _log_total(z: Array) -> Array:
    z = z.astype(jnp.float32)
    top = z.max(-1, keepdims=True)
    return top + jnp.log(jnp.exp(z - top).sum(-1, keepdims=True))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _cross_entropy(z: Array, labels: Array, smoothing: float) -> Array:
    return _cross_entropy_forward(z, labels, smoothing)[0]


def _cross_entropy_forward(z: Array, labels: Array, smoothing: float) -> tuple[Array, tuple]:
    log_total = _log_total(z)
    picked = jnp.take_along_axis(z, labels[:, None], 1)[:, 0].astype(jnp.float32)
    loss = log_total[:, 0] - (1 - smoothing) * picked
    if smoothing:
        loss -= smoothing * z.mean(-1, dtype=jnp.float32)
    return loss, (z, labels, log_total)


def _cross_entropy_backward(smoothing: float, saved: tuple, g: Array) -> tuple[Array, None]:
    z, labels, log_total = saved
    is_label = lax.broadcasted_iota(labels.dtype, z.shape, 1) == labels[:, None]
    wanted = jnp.where(is_label, 1 - smoothing, 0.0) + smoothing / z.shape[1]
    return (g[:, None] * (jnp.exp(z - log_total) - wanted)).astype(z.dtype), None


_cross_entropy.defvjp(_cross_entropy_forward, _cross_entropy_backward)


@jax.custom_vjp
def _divergence(a: Array, b: Array) -> Array:
    """Returns (KL(p‖q) + KL(q‖p)) / 2 = (E_p[a - b] - E_q[a - b]) / 2, for the logits a and b."""
    return _divergence_forward(a, b)[0]


def _divergence_forward(a: Array, b: Array) -> tuple[Array, tuple]:
    gap, totals = a.astype(jnp.float32) - b, (_log_total(a), _log_total(b))
    under_p = (jnp.exp(a - totals[0]) * gap).sum(-1, keepdims=True)
    under_q = (jnp.exp(b - totals[1]) * gap).sum(-1, keepdims=True)
    return (under_p - under_q)[:, 0] / 2, (a, b, totals, under_p, under_q)


def _divergence_backward(saved: tuple, g: Array) -> tuple[Array, Array]:
    a, b, totals, under_p, under_q = saved
    gap, p, q = a.astype(jnp.float32) - b, jnp.exp(a - totals[0]), jnp.exp(b - totals[1])
    da, db = p * (gap - under_p) + p - q, q * (under_q - gap) + q - p
    return (g[:, None] / 2 * da).astype(a.dtype), (g[:, None] / 2 * db).astype(b.dtype)


_divergence.defvjp(_divergence_forward, _divergence_backward)
