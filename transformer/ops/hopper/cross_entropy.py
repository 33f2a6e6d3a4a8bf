"""The loss. The product's epilogue exponentiates, so no separate pass ever reads the logits.

Softmax needs a shift, and the row's maximum is not known in the epilogue. But bfloat16 has
float32's range, so the label's logit serves. Normalising is a factor per token, which moves onto
the small operands of the two backward products.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental import pallas as pl

from transformer.ops.hopper.product import TILE, product
from transformer.ops.hopper.tiles import (
    BF16,
    F32,
    LOG2E,
    MMA,
    Gradients,
    Ref,
    Saved,
    load,
    per_row,
)

LABEL_EXPONENT, MAX_EXPONENT = -58, 72  # Powers of two: 130 bits, or 90 nats, apart.


@functools.partial(jax.jit, static_argnums=3)
def _cross_entropy_forward(
    h: Array, table: Array, labels: Array, smoothing: float
) -> tuple[Array, Saved]:
    def work(for_tiles: Callable, j: Array, offsets: Ref, sums: Ref) -> None:
        def one(i: Array, compute: Callable, store: Callable, _: None) -> None:
            rows = pl.ds(i * TILE, TILE)
            offset = per_row(load(offsets.at[rows], MMA.reduce(1)), (TILE, TILE))
            tile = jnp.exp2(jnp.minimum(compute() * LOG2E + offset, MAX_EXPONENT))
            store(tile)
            sums[j, rows] = tile.sum(1)

        for_tiles(one)

    table = table.astype(BF16)
    centre = table.mean(0, dtype=F32)
    label_logit = (h.astype(F32) * table[labels]).sum(1)
    mean_logit = (h.astype(F32) * centre).sum(1)
    offsets = LABEL_EXPONENT - label_logit * LOG2E
    sum_type = jax.ShapeDtypeStruct((len(table) // TILE, len(h)), F32)
    odds, sums = product("exp_logits", h, table, work, [offsets], [sum_type], transpose_b=True)
    total = sums.sum(0)
    loss = (jnp.log2(total) - LABEL_EXPONENT) / LOG2E + smoothing * (label_logit - mean_logit)
    return loss, (h, table, labels, centre, odds, total)


@functools.partial(jax.jit, static_argnums=0)
def _cross_entropy_backward(smoothing: float, saved: Saved, g: Array) -> Gradients:
    h, table, labels, centre, odds, total = saved
    at_label = (2.0**LABEL_EXPONENT - (1 - smoothing) * total).astype(BF16)
    odds = odds.at[jnp.arange(len(h)), labels].set(at_label, unique_indices=True)
    factor, g = (g / total)[:, None], g[:, None]
    dh = factor * jnp.dot(odds, table, preferred_element_type=F32) - smoothing * g * centre
    d_table = jnp.dot(odds.T, (factor * h).astype(BF16), preferred_element_type=F32)
    return dh.astype(BF16), d_table - smoothing / len(table) * (g * h).sum(0), None


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def cross_entropy(h: Array, table: Array, labels: Array, smoothing: float) -> Array:
    """Computes `ops.cross_entropy` under the logits h @ table.T. The table is float32.

    A logit more than 90 above the label's counts as 90 above it.
    """
    return _cross_entropy_forward(h, table, labels, smoothing)[0]


cross_entropy.defvjp(_cross_entropy_forward, _cross_entropy_backward)
