"""The feed-forward network, with ReLU and its gradient in the products' epilogues."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from transformer.ops.hopper.product import TILE, product, shares_of
from transformer.ops.hopper.tiles import (
    BF16,
    F32,
    MMA,
    MMA_ROWS,
    U32,
    Gradients,
    Ref,
    Saved,
    load,
    per_column,
)

# A tile's ReLU mask is a [64, 8] array of words: bit b belongs to the b-th [64, 8] piece.
PIECES = [(slice(r, r + 64), slice(c, c + 8)) for r in (0, 64) for c in range(0, TILE, 8)]


@jax.jit
def _feed_forward_forward(x: Array, w1: Array, b1: Array, w2: Array) -> tuple[Array, Saved]:
    def work(for_tiles: Callable, j: Array, b1: Ref, masks: Ref) -> None:
        bias = load(b1.at[pl.ds(j * TILE, TILE)], MMA.reduce(0))

        def one(i: Array, compute: Callable, store: Callable, _: None) -> None:
            tile = compute() + per_column(bias, (TILE, TILE))
            store(jnp.maximum(tile, 0.0))
            bits = (jnp.where(tile[at] > 0, U32(1 << b), U32(0)) for b, at in enumerate(PIECES))
            masks[i, j] = functools.reduce(jnp.bitwise_or, bits)

        for_tiles(one)

    w1, w2 = w1.astype(BF16), w2.astype(BF16)
    mask_type = jax.ShapeDtypeStruct((len(x) // TILE, len(b1) // TILE, 64, 8), U32)
    hidden, masks = product("relu_forward", x, w1, work, [b1], [mask_type], transpose_b=False)
    return hidden @ w2, (x, w1, w2, hidden, masks)


@jax.jit
def _feed_forward_backward(saved: Saved, dy: Array) -> Gradients:
    x, w1, w2, hidden, masks = saved

    def work(for_tiles: Callable, j: Array, masks: Ref, sums: Ref) -> None:
        def one(i: Array, compute: Callable, store: Callable, total: Array) -> Any:
            mask, tile = load(masks.at[i, j], MMA), compute()
            kept = [
                jnp.where(mask & U32(1 << b) != 0, tile[at], 0.0) for b, at in enumerate(PIECES)
            ]
            top, bottom = jnp.concatenate(kept[:16], 1), jnp.concatenate(kept[16:], 1)
            total += top + bottom
            store(jnp.concatenate([top, bottom]))
            return total

        total = for_tiles(one, plgpu.layout_cast(jnp.zeros((MMA_ROWS, TILE), F32), MMA))
        sums[lax.axis_index("share"), lax.axis_index("group"), pl.ds(j * TILE, TILE)] = total.sum(0)

    sum_type = jax.ShapeDtypeStruct((shares_of(*hidden.shape), 2, len(w2)), F32)
    d_hidden, sums = product("relu_backward", dy, w2, work, [masks], [sum_type], transpose_b=True)
    return (
        d_hidden @ w1.T,
        (x.T @ d_hidden).astype(F32),
        sums.sum((0, 1)),
        (hidden.T @ dy).astype(F32),
    )


@jax.custom_vjp
def feed_forward(x: Array, w1: Array, b1: Array, w2: Array) -> Array:
    """Returns relu(x @ w1 + b1) @ w2. The parameters are float32."""
    return _feed_forward_forward(x, w1, b1, w2)[0]


feed_forward.defvjp(_feed_forward_forward, _feed_forward_backward)
