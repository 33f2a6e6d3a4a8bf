"""Dropout from a hash of each element's index in the whole batch.

No mask is stored, and shards and micro-batches draw the mask that the whole batch would.
"""

import math
import zlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Float, Key, UInt32

U32 = np.uint32
STRIDE = U32(0x9E3779B1)  # 2^32 over the golden ratio: what one element adds to the hash's input.


class DropoutRng(NamedTuple):
    """The randomness of a training step. Layers take None in its place when not training."""

    seed: UInt32[Array, ""]
    first_row: UInt32[Array, ""]  # The rows at hand begin here in the whole batch.

    def seed_for(self, x: Array) -> UInt32[Array, ""]:
        """Returns the seed under which x, indexed from 0, draws its part of the batch's mask."""
        return self.seed + self.first_row * U32(math.prod(x.shape[1:])) * STRIDE

    def row_keys(self, rows: int) -> Key[Array, " rows"]:
        """Returns a `jax.random` key for each row at hand, the same however the batch is split."""
        numbers = self.first_row + jnp.arange(rows, dtype=U32)
        return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(self.seed), numbers)


def hash32(bits: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """Mixes the bits with MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * U32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * U32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def fold_in(rng: DropoutRng | None, path: tuple[str, ...]) -> DropoutRng | None:
    """Returns an independent rng for the use that `path` names."""
    if rng is None:
        return None
    return rng._replace(seed=hash32(rng.seed ^ U32(zlib.crc32("/".join(path).encode()))))


def rng_for(module: nn.Module, rng: DropoutRng | None, *names: str) -> DropoutRng | None:
    """Returns an independent rng for this module, and another each time that it asks again."""
    if rng is None:
        return None
    # Flax resets these counters at each `apply`, and carries them through `nn.remat`.
    counters = module.scope.rng_counters  # type: ignore[union-attr]
    use = "/".join(("DropoutRng", *names))
    call = counters[use] = counters.get(use, 0) + 1
    path = (*module.path, *names)
    return fold_in(rng, path if call == 1 else (*path, f"call {call}"))


def drop(x: Array, index: UInt32[Array, "..."], seed: Array, rate: float) -> Array:
    """Applies dropout to the elements with these indices. The kernels call this too."""
    if not rate:
        return x
    kept = hash32(index * STRIDE + seed) >= U32(int(rate * 2**32))
    return jnp.where(kept, x.astype(jnp.float32) * (1 / (1 - rate)), 0.0).astype(x.dtype)


def dropout(x: Float[Array, "rows ..."], rate: float, rng: DropoutRng | None) -> Array:
    return x if rng is None or not rate else _dropout(x, rng.seed_for(x), rate)


def _masked(x: Array, seed: Array, rate: float) -> Array:
    return drop(x, lax.iota(U32, x.size).reshape(x.shape), seed, rate)


_dropout = jax.custom_vjp(_masked, nondiff_argnums=(2,))
_dropout.defvjp(
    lambda x, seed, rate: (_masked(x, seed, rate), seed),
    # The barrier stops XLA from noticing that it has hashed this before, and storing the mask.
    lambda rate, seed, g: (_masked(g, lax.optimization_barrier(seed), rate), None),
)
