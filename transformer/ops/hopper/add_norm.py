"""Bias, dropout, residual and layer norm: a warp a token, four features a lane at a time."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from transformer.ops.dropout import drop
from transformer.ops.hopper.tiles import (
    BF16,
    F32,
    U32,
    Gradients,
    Ref,
    Saved,
    kernel,
    load,
    per_column,
    per_row,
)

WARPS = 4
BY_WARP = plgpu.Layout.TILED(
    plgpu.Tiling(((WARPS, 128), (4,))), warp_dims=(-3,), lane_dims=(-2,), vector_dim=-1
)
NORM_BLOCK = 64  # Tokens over which one backward program sums the parameters' gradients.


def _standardize(z: Array, epsilon: float) -> tuple[Array, Array]:
    centred = z - per_row(z.sum(1) * (1 / z.shape[1]), z.shape)
    scale = lax.rsqrt((centred * centred).sum(1) * (1 / z.shape[1]) + epsilon)
    return centred * per_row(scale, z.shape), scale


def _indices(first_row: Any, shape: tuple[int, int]) -> Array:
    i, j = (plgpu.broadcasted_iota(U32, shape, axis, layout=BY_WARP) for axis in (0, 1))
    return (i + first_row.astype(U32)) * U32(shape[1]) + j


def _feature_vector(ref: Ref, shape: tuple[int, int]) -> Array:
    vector = load(ref, BY_WARP.reduce(0)).astype(F32)
    return plgpu.layout_cast(per_column(vector, shape), BY_WARP)


@functools.partial(jax.jit, static_argnums=(6, 7))
def _add_norm_forward(
    x: Array,
    y: Array,
    bias: Array,
    gain: Array,
    shift: Array,
    seed: Array,
    rate: float,
    epsilon: float,
) -> tuple[Array, Saved]:
    tokens, d = x.shape
    shape = WARPS, d

    def body(
        x: Ref,
        y: Ref,
        bias: Ref,
        gain: Ref,
        shift: Ref,
        seed: Ref,
        out: Ref,
        units: Ref,
        scales: Ref,
        by_warp: Ref,
    ) -> None:
        rows = pl.ds(lax.axis_index("block") * WARPS, WARPS)
        x, y = (load(ref.at[rows], BY_WARP).astype(F32) for ref in (x, y))
        bias, gain, shift = (_feature_vector(ref, shape) for ref in (bias, gain, shift))
        dropped = drop(y + bias, _indices(rows.start, shape), seed[0], rate)
        unit, scale = _standardize(x + dropped, epsilon)
        out[rows] = (unit * gain + shift).astype(BF16)
        units[rows], by_warp[...] = unit.astype(BF16), scale
        for warp in range(WARPS):  # One by one: jax 0.12 refuses so short a vector store.
            scales[rows.start + warp] = by_warp[warp]

    out, units, scales = kernel(
        body,
        "add_norm_forward",
        {"block": tokens // WARPS},
        out_type=[*[jax.ShapeDtypeStruct(x.shape, BF16)] * 2, jax.ShapeDtypeStruct((tokens,), F32)],
        scratch_types=[plgpu.SMEM((WARPS,), F32)],
    )(x, y, bias, gain, shift, seed[None])
    return out, (units, scales, gain, seed)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _add_norm_backward(rate: float, epsilon: float, saved: Saved, d_out: Array) -> Gradients:
    units, scales, gain, seed = saved
    tokens, d = units.shape
    shape, steps = (WARPS, d), NORM_BLOCK // WARPS

    def body(
        units: Ref, scales: Ref, gain: Ref, seed: Ref, d_out: Ref, dx: Ref, dy: Ref, sums: Ref
    ) -> None:
        program = lax.axis_index("block")
        gain, seed = _feature_vector(gain, shape), seed[0]

        def step(index: Any, unit: Ref, g: Ref, carry: Any) -> Any:
            rows = pl.ds((program * steps + index[0]) * WARPS, WARPS)
            scale = per_row(load(scales.at[rows], BY_WARP.reduce(1)), shape)
            unit, g = (load(ref, BY_WARP).astype(F32) for ref in (unit, g))
            plgpu.commit_smem()  # Orders these reads before the pipeline refills their buffers.
            u = g * gain
            mean, along = (per_row(a.sum(1) * (1 / d), shape) for a in (u, u * unit))
            dz = plgpu.layout_cast(scale, BY_WARP) * (u - mean - unit * along)
            dropped = drop(dz, _indices(rows.start, shape), seed, rate)
            dx[rows], dy[rows] = dz.astype(BF16), dropped.astype(BF16)
            return carry[0] + dropped, carry[1] + g * unit, carry[2] + g

        zeros = plgpu.layout_cast(jnp.zeros(shape, F32), BY_WARP)
        tiling = plgpu.TilingTransform((WARPS, 128))  # A copy may be at most 256 wide.
        spec = plgpu.BlockSpec(shape, lambda i: (program * steps + i, 0), transforms=(tiling,))
        totals = plgpu.emit_pipeline(
            step,
            grid=(steps,),
            in_specs=[spec] * 2,
            max_concurrent_steps=8,
            init_carry=(zeros,) * 3,
        )(units, d_out)
        for i, value in enumerate(totals):
            sums[program, i] = value.sum(0)

    dx, dy, sums = kernel(
        body,
        "add_norm_backward",
        {"block": tokens // NORM_BLOCK},
        out_type=[
            *[jax.ShapeDtypeStruct(units.shape, BF16)] * 2,
            jax.ShapeDtypeStruct((tokens // NORM_BLOCK, 3, d), F32),
        ],
    )(units, scales, gain, seed[None], d_out)
    return dx, dy, *sums.sum(0), None


@functools.partial(jax.custom_vjp, nondiff_argnums=(6, 7))
def add_norm(
    x: Array,
    y: Array,
    bias: Array,
    gain: Array,
    shift: Array,
    seed: Array,
    rate: float,
    epsilon: float,
) -> Array:
    """Returns LayerNorm(x + dropout(y + bias)). The three vectors are float32."""
    return _add_norm_forward(x, y, bias, gain, shift, seed, rate, epsilon)[0]


add_norm.defvjp(_add_norm_forward, _add_norm_backward)
