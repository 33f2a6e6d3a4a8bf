"""What the kernels share: launching, shared memory and tensor-core products."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

Ref = Any
Saved = tuple[Any, ...]
Gradients = tuple[Any, ...]
BF16, F32, U32 = jnp.bfloat16, jnp.float32, jnp.uint32
LOG2E = math.log2(math.e)
MMA = plgpu.Layout.WGMMA
MMA_ROWS = 64  # The height of one tensor-core instruction.


def kernel(body: Callable[..., None], name: str, grid: dict[str, int], **kwargs: Any) -> Any:
    return plgpu.kernel(
        body,
        kernel_name=name,
        grid=tuple(grid.values()),
        grid_names=tuple(grid),
        compiler_params=plgpu.CompilerParams(approx_math=True),
        **kwargs,
    )


def shared_tiles(*shape: int) -> Any:
    """Declares shared memory, laid out as the tensor cores read it."""
    layout = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)
    return plgpu.SMEM(shape, BF16, transforms=layout)


def load(ref: Ref, layout: Any, optimized: bool = False) -> Array:
    # Types are checked against the oldest supported jax, whose `load` needs an index.
    return plgpu.load(ref, layout=layout, optimized=optimized)  # type: ignore[call-arg]


def per_row(x: Array, shape: Sequence[int]) -> Array:
    return lax.broadcast_in_dim(x, shape, (0,))


def per_column(x: Array, shape: Sequence[int]) -> Array:
    return lax.broadcast_in_dim(x, shape, (1,))


def dot(a: Ref | Array, b: Ref) -> Array:
    def product(acc: Ref) -> Array:
        plgpu.wgmma(acc, a, b)
        return acc[...]

    return pl.run_scoped(product, plgpu.ACC((a.shape[0], b.shape[1]), F32))


def transposed(ref: Ref) -> Ref:
    return ref.transpose((1, 0))


def send(value: Array, staging: Ref, destination: Ref) -> None:
    """Starts writing `value` to device memory, by way of shared memory."""
    staging[...] = value.astype(BF16)
    plgpu.commit_smem()
    plgpu.copy_smem_to_gmem(staging, destination)


def strips_of(length: int) -> list[Any]:
    return [pl.ds(start, MMA_ROWS) for start in range(0, length, MMA_ROWS)]
