"""The ways of telling a model where its tokens stand (section 3.5, and what came after)."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

RELATIVE_BUCKETS, RELATIVE_REACH = 32, 128  # These are T5's.


def _angles(positions: Int[Array, "..."], d: int) -> Float[Array, "... half"]:
    return positions[..., None] * (10_000.0 ** -(np.arange(0, d, 2) / d)).astype(np.float32)


def sinusoids(
    positions: Int[Array, "..."], d: int, *, interleaved: bool = True
) -> Float[Array, "... d"]:
    """Returns PE(pos, 2i) = sin(pos / 10000^(2i/d)), and the cosine as PE(pos, 2i+1)."""
    angles = _angles(positions, d)
    waves = jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=-1 if interleaved else -2)
    return waves.reshape(*positions.shape, d)


def rotate(
    x: Float[Array, "batch length heads size"], positions: Int[Array, "batch length"]
) -> Float[Array, "batch length heads size"]:
    """Applies rotary positions (Su et al., 2021), so that q · k depends on distance alone."""
    angles = _angles(positions, x.shape[-1])[:, :, None]
    a, b = jnp.split(x, 2, axis=-1)
    sin, cos = jnp.sin(angles), jnp.cos(angles)
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1).astype(x.dtype)


def relative_buckets(offsets: Int[Array, "..."], *, causal: bool) -> Int[Array, "..."]:
    """Returns T5's bucket of a key's position minus a query's: exact nearby, then logarithmic."""
    buckets = RELATIVE_BUCKETS if causal else RELATIVE_BUCKETS // 2
    exact = buckets // 2
    distances = np.arange(RELATIVE_REACH + 1)
    far = np.log(np.maximum(distances, exact) / exact) / math.log(RELATIVE_REACH / exact)
    table = np.where(distances < exact, distances, exact + (far * exact + 1e-9).astype(int))
    distance = jnp.maximum(-offsets, 0) if causal else abs(offsets)
    bucket = jnp.asarray(np.minimum(table, buckets - 1))[jnp.minimum(distance, RELATIVE_REACH)]
    return bucket if causal else bucket + buckets * (offsets > 0)
