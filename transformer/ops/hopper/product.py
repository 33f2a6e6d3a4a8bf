"""A matrix product with any epilogue, for the feed-forward network and the loss."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from transformer.ops.hopper.tiles import (
    BF16,
    F32,
    Ref,
    kernel,
    send,
    shared_tiles,
    transposed,
)

TILE, STEP = 128, 64  # The side of a tile of the result, and a step along the inner dimension.
STAGES = 5  # Steps in flight: all that shared memory has room for.
RESIDENT = 512  # The longest columns of b that fit beside those.
SMS = 132  # The multiprocessors of an H100. Affects speed only.


def shares_of(m: int, n: int) -> int:
    """Returns how many programs divide the rows of one column of tiles between them."""
    most = max(1, SMS // (n // TILE))
    return max(shares for shares in range(1, most + 1) if m // (2 * TILE) % shares == 0)


def product(
    name: str,
    a: Array,
    b: Array,
    work: Callable[..., None],
    inputs: Sequence[Array],
    outputs: Sequence[jax.ShapeDtypeStruct],
    *,
    transpose_b: bool,
) -> Sequence[Array]:
    """Returns an array of the shape of a @ b, as `work` fills it, and then `outputs`.

    A program keeps TILE columns of b in shared memory while one warpgroup streams a past them;
    where they do not fit, it streams them too. Two more warpgroups take tiles in turn, so that
    one's epilogue overlaps the other's products.

    Each of the two runs `work(for_tiles, j, *inputs, *outputs)` for tile column j. There,
    `for_tiles(f, carry)` folds `f(i, compute, store, carry)` over the group's tiles: `compute()`
    gives tile (i, j) of a @ b, and `store(tile)` writes that tile of the result.
    """
    (m, k), n = a.shape, b.shape[0 if transpose_b else 1]
    steps, shares = k // STEP, shares_of(m, n)
    tiles, streams_b = m // TILE // shares, k > RESIDENT
    held = (STAGES,) if streams_b else ()
    depth = STEP if streams_b else k

    def body(a: Ref, b: Ref, *refs: Ref) -> None:
        *arrays, resident, ring, staging, ready, done, full, free = refs
        out = arrays.pop(len(inputs))
        j, share, group = (lax.axis_index(axis) for axis in ("column", "share", "group"))
        columns = b.at[pl.ds(j * TILE, TILE)] if transpose_b else b.at[:, pl.ds(j * TILE, TILE)]

        def of_b(ref: Ref, step: Any) -> Ref:
            inner = pl.ds(step * STEP, STEP)
            return ref.at[:, inner] if transpose_b else ref.at[inner]

        def block(tile: Array, step: Any) -> Ref:
            return a.at[pl.ds((tile * shares + share) * TILE, TILE), pl.ds(step * STEP, STEP)]

        def fetch(count: Array, _: None) -> None:
            tile, step, slot = lax.div(count, steps), lax.rem(count, steps), lax.rem(count, STAGES)
            pl.when(count >= STAGES)(lambda: plgpu.barrier_wait(free.at[slot]))
            arrived = full.at[lax.rem(tile, 2) * STAGES + slot]
            plgpu.copy_gmem_to_smem(block(tile, step), ring.at[slot], arrived)
            if streams_b:
                plgpu.copy_gmem_to_smem(of_b(columns, step), resident.at[slot], arrived)
            # Every column's program reads the same rows, so each warms the cache with one step.
            mine = (j == step) & (tile + 1 < tiles)
            plgpu.async_prefetch(block(tile + 1, step), predicate=mine)  # type: ignore[call-arg]

        def accumulate(tile: Array, acc: Ref) -> Array:
            slots = [lax.rem(tile * steps + step, STAGES) for step in range(steps)]
            for step, slot in enumerate(slots):
                rhs = resident.at[slot] if streams_b else of_b(resident, step)
                plgpu.barrier_wait(full.at[group * STAGES + slot])
                plgpu.wgmma(acc, ring.at[slot], transposed(rhs) if transpose_b else rhs)
                if step:
                    plgpu.wgmma_wait(1)
                    plgpu.barrier_arrive(free.at[slots[step - 1]])
            result = acc[...]
            plgpu.barrier_arrive(free.at[slots[-1]])
            return result

        def store(i: Array, value: Array) -> None:
            for r in range(0, TILE, 64):
                for c in range(0, TILE, 64):
                    place = out.at[pl.ds(i * TILE + r, 64), pl.ds(j * TILE + c, 64)]
                    plgpu.wait_smem_to_gmem(0, wait_read_only=True)
                    send(value[r : r + 64, c : c + 64], staging.at[group], place)

        def for_tiles(f: Callable, carry: Any = None) -> Any:
            def one(pair: Array, carry: Any) -> Any:
                tile = 2 * pair + group
                i = tile * shares + share
                acc = plgpu.ACC((TILE, TILE), F32)
                compute = functools.partial(pl.run_scoped, functools.partial(accumulate, tile), acc)
                return f(i, compute, functools.partial(store, i), carry)

            if not streams_b:
                plgpu.barrier_wait(ready)
            carry = lax.fori_loop(0, tiles // 2, one, carry)
            # A sum over rows uses scratch space that the groups share, so they may not run one at
            # once. Hence `f` has none, and the groups run what follows the loop one by one.
            pl.when(group == 1)(lambda: plgpu.barrier_wait(done))
            return carry

        @pl.when(group == 2)
        def produce() -> None:
            plgpu.set_max_registers(24, action="decrease")
            if not streams_b:
                plgpu.copy_gmem_to_smem(columns, resident, ready)
            lax.fori_loop(0, tiles * steps, fetch, None)
            for slot in range(min(STAGES, tiles * steps)):
                plgpu.barrier_wait(free.at[slot])

        @pl.when(group < 2)
        def consume() -> None:
            plgpu.set_max_registers(240, action="increase")
            work(for_tiles, j, *arrays)
            pl.when(group == 0)(lambda: plgpu.barrier_arrive(done))
            plgpu.wait_smem_to_gmem(0, wait_read_only=True)

    return kernel(
        body,
        name,
        {"share": shares, "column": n // TILE},
        num_threads=3,
        thread_name="group",
        out_type=[jax.ShapeDtypeStruct((m, n), BF16), *outputs],
        scratch_types=[
            shared_tiles(*held, *((TILE, depth) if transpose_b else (depth, TILE))),
            shared_tiles(STAGES, TILE, STEP),
            shared_tiles(2, 64, 64),
            plgpu.Barrier(),
            plgpu.Barrier(),
            plgpu.Barrier(num_arrivals=1 + streams_b, num_barriers=2 * STAGES),
            plgpu.Barrier(num_barriers=STAGES),
        ],
    )(a, b, *inputs)
