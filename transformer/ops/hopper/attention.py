"""Attention within packed rows. One program holds one head of one row, whole, in shared memory."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from transformer.ops.hopper.tiles import (
    BF16,
    F32,
    LOG2E,
    MMA,
    Gradients,
    Ref,
    Saved,
    dot,
    kernel,
    load,
    per_column,
    per_row,
    send,
    shared_tiles,
    strips_of,
    transposed,
)


def _head_blocks(refs: Sequence[Ref], rows: int, heads: int, size: int) -> list[Ref]:
    """This program's [length, size] block of each projection that `refs` hold."""
    row, head, blocks = lax.axis_index("row"), lax.axis_index("head"), []
    for ref in refs:
        length = ref.shape[0] // rows
        for start in range(0, ref.shape[1], heads * size):
            blocks.append(ref.at[pl.ds(row * length, length), pl.ds(start + head * size, size)])
    return blocks


def _segments(q_segments: Ref, k_segments: Ref) -> tuple[list[Array], Array]:
    """Returns the ids of each strip of queries, whose padding matches nothing, and of the keys."""
    row = lax.axis_index("row")
    strips = [load(q_segments.at[row, s], MMA.reduce(1)) for s in strips_of(q_segments.shape[1])]
    return [jnp.where(s == 0, -1, s) for s in strips], load(k_segments.at[row], MMA.reduce(0))


def _weights(q: Ref, k: Ref, q_ids: Array, k_ids: Array, strip: Any, causal: bool) -> Array:
    """Returns the attention weights of one strip of queries."""
    scores = dot(q.at[strip], transposed(k))
    shape, scale = scores.shape, LOG2E / math.sqrt(q.shape[1])
    sees = per_row(q_ids, shape) == per_column(k_ids, shape)
    if causal:
        i, j = (plgpu.broadcasted_iota(jnp.int32, shape, axis, layout=MMA) for axis in (0, 1))
        sees &= j <= i + strip.start
    scores = jnp.where(sees, scores, -jnp.inf)
    weights = jnp.exp2(scores * scale - per_row(jnp.maximum(scores.max(1), -1e30) * scale, shape))
    # The sum is about 1 or more, unless the query sees nothing.
    return (weights * per_row(1 / jnp.maximum(weights.sum(1), 0.5), shape)).astype(BF16)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _attention_forward(
    qkv: tuple[Array, ...], q_segments: Array, k_segments: Array, heads: int, causal: bool
) -> tuple[Array, Saved]:
    (rows, q_length), k_length = q_segments.shape, k_segments.shape[1]
    size = sum(part.shape[1] for part in qkv) // (3 * heads)

    def body(
        qkv: Ref, q_segments: Ref, k_segments: Ref, out: Ref, q: Ref, k: Ref, v: Ref, loaded: Ref
    ) -> None:
        [out] = _head_blocks([out], rows, heads, size)
        for source, buffer in zip(_head_blocks(qkv, rows, heads, size), (q, k, v), strict=True):
            plgpu.copy_gmem_to_smem(source, buffer, loaded)
        q_ids, k_ids = _segments(q_segments, k_segments)
        plgpu.barrier_wait(loaded)
        for strip, ids in zip(strips_of(q_length), q_ids, strict=True):
            weights = _weights(q, k, ids, k_ids, strip, causal)
            send(dot(weights, v), q.at[strip], out.at[strip])
        plgpu.wait_smem_to_gmem(0, wait_read_only=True)

    out = kernel(
        body,
        "attention_forward",
        {"row": rows, "head": heads},
        out_type=jax.ShapeDtypeStruct((rows * q_length, heads * size), BF16),
        scratch_types=[
            *(shared_tiles(length, size) for length in (q_length, k_length, k_length)),
            plgpu.Barrier(num_arrivals=3),
        ],
    )(qkv, q_segments, k_segments)
    return out, (qkv, q_segments, k_segments)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _attention_backward(heads: int, causal: bool, saved: Saved, d_out: Array) -> Gradients:
    qkv, q_segments, k_segments = saved
    (rows, q_length), k_length = q_segments.shape, k_segments.shape[1]
    size = d_out.shape[1] // heads

    def body(qkv: Ref, q_segments: Ref, k_segments: Ref, d_out: Ref, *refs: Ref) -> None:
        *d_qkv, q, k, v, do, square, loaded = refs
        dq, dk, dv = _head_blocks(d_qkv, rows, heads, size)
        sources = _head_blocks([*qkv, d_out], rows, heads, size)
        for source, buffer, stage in zip(sources, (q, k, v, do), (0, 0, 1, 1), strict=True):
            plgpu.copy_gmem_to_smem(source, buffer, loaded.at[stage])
        q_ids, k_ids = _segments(q_segments, k_segments)
        plgpu.barrier_wait(loaded.at[0])
        for strip, ids in zip(strips_of(q_length), q_ids, strict=True):
            square[strip] = _weights(q, k, ids, k_ids, strip, causal)
        plgpu.commit_smem()
        plgpu.barrier_wait(loaded.at[1])
        # `square` holds the weights, then the gradient of the scores.
        d_values = dot(transposed(square), do).astype(BF16)
        for strip in strips_of(q_length):
            d_weights = dot(do.at[strip], transposed(v))
            weights = load(square.at[strip], MMA, optimized=True).astype(F32)
            d_weights -= per_row((weights * d_weights).sum(1), weights.shape)
            square[strip] = (weights * d_weights * size**-0.5).astype(BF16)
        # Each gradient leaves through an input's buffer that is no longer needed.
        send(d_values, v, dv)
        send(dot(square, k), do, dq)
        send(dot(transposed(square), q), k, dk)
        plgpu.wait_smem_to_gmem(0, wait_read_only=True)

    d_qkv = kernel(
        body,
        "attention_backward",
        {"row": rows, "head": heads},
        out_type=[jax.ShapeDtypeStruct(part.shape, BF16) for part in qkv],
        scratch_types=[
            *(shared_tiles(length, size) for length in (q_length, k_length, k_length, q_length)),
            shared_tiles(q_length, k_length),
            plgpu.Barrier(num_arrivals=2, num_barriers=2),
        ],
    )(qkv, q_segments, k_segments, d_out)
    return tuple(d_qkv), None, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def attention(
    qkv: tuple[Array, ...], q_segments: Array, k_segments: Array, heads: int, causal: bool
) -> Array:
    """Computes `ops.attention` on [tokens, features] matrices, with segments of [rows, length].

    `qkv` holds the projections, fused or not: `(qkv,)`, `(q, kv)` or `(q, k, v)`. A padding
    query yields zeros.
    """
    return _attention_forward(qkv, q_segments, k_segments, heads, causal)[0]


attention.defvjp(_attention_forward, _attention_backward)
