"""The one place that chooses a fast path, from the device, the jax version and the shapes.

Every operation takes `kernels`, the config's `model.kernels`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jaxtyping import Array

from transformer.console import log
from transformer.devices import current_device

Path = Literal["plain", "cudnn", "hopper"]

# Mosaic GPU's interface moves between releases, so the kernels load only where they were checked.
CHECKED_JAX = ("0.11.2", "0.12.2")
ROW_AXES = ("data", "fsdp")  # The mesh axes that split a batch's rows.


def attention(kernels: str, q: Array, k: Array, v: Array, *, simple: bool) -> Path:
    """Returns attention's path. It is `simple` with a mask by segments, no bias and no dropout."""
    size, lengths = q.shape[-1], {q.shape[1], k.shape[1]}
    simple = simple and size == v.shape[-1]
    return _choose(
        "attention",
        kernels,
        q,
        hopper=simple
        and size in (64, 128)
        and lengths <= ({64, 128, 192} if size == 64 else {64, 128}),
        cudnn=simple and size <= 128 and all(n % 8 == 0 for n in (size, *lengths)),
    )


def fused_projections(kernels: str, x: Array) -> bool:
    """Whether to project Q, K and V in one product, which pays only before our own kernel."""
    return _best(kernels, x) == "hopper"


def add_norm(kernels: str, x: Array, *, layer_norm: bool) -> Path:
    fits = layer_norm and _tokens(x) % 64 == 0 and x.shape[-1] % 128 == 0 and x.shape[-1] <= 1024
    return _choose("residual and norm", kernels, x, hopper=fits)


def feed_forward(kernels: str, x: Array, d_ff: int, *, biased_relu: bool) -> Path:
    return _choose("feed-forward", kernels, x, hopper=biased_relu and _tiles(x, d_ff))


def cross_entropy(kernels: str, h: Array, vocab_size: int, *, biased: bool) -> Path:
    return _choose("loss", kernels, h, hopper=not biased and _tiles(h, vocab_size))


def table_first(h: Array) -> bool:
    """Whether the logits are quicker as table @ hᵀ. A CPU repacks the right side at each call."""
    few_rows = h.size <= 32 * h.shape[-1]
    return few_rows and h.dtype == jnp.float32 and current_device().platform == "cpu"


def cache_layouts() -> dict[str, tuple[int, ...]]:
    """Returns the stored order of the axes [batch, slot, head, size] in a decoder's cache.

    A CPU would transpose all the keys at every step. A GPU writes a transposed key slowly.
    """
    keys = (0, 2, 3, 1) if current_device().platform == "cpu" else (0, 2, 1, 3)
    return {"keys": keys, "values": (0, 2, 1, 3)}


def over_rows(f: Callable[..., Array], split: Any, whole: Any = ()) -> Array:
    """Calls `f(*split, *whole)` on each device's own rows, as XLA cannot partition a kernel."""
    if _devices() == 1:
        return f(*split, *whole)
    rows = PartitionSpec(ROW_AXES)
    specs = (*[rows] * len(split), *[PartitionSpec()] * len(whole))
    return jax.shard_map(f, in_specs=specs, out_specs=rows, check_vma=False)(*split, *whole)


def shard_index() -> Array | int:
    """Returns which share of the rows this device has, inside `over_rows`."""
    return 0 if _devices() == 1 else jax.lax.axis_index(ROW_AXES)


def _devices() -> int:
    return math.prod(jax.sharding.get_abstract_mesh().shape.values())


def _is_batch(x: Array) -> bool:
    """Whether x is a real batch. `init` passes a single token through the model."""
    return math.prod(x.shape[:2]) >= 64


def _tokens(x: Array) -> int:
    return math.prod(x.shape[:-1]) // _devices()


def _tiles(x: Array, columns: int) -> bool:
    """Whether x times a matrix of so many columns suits the product kernel."""
    d = x.shape[-1]
    return _tokens(x) % 256 == 0 and columns % 128 == 0 and d % 64 == 0 and d <= 1024


def _best(kernels: str, x: Array) -> Path:
    """Returns the fastest path that the device, the mesh and the type allow."""
    split_features = jax.sharding.get_abstract_mesh().shape.get("tensor", 1) > 1
    if kernels == "plain" or x.dtype != jnp.bfloat16 or split_features or len(x) % _devices():
        return "plain"
    if not _is_batch(x):
        return "plain"
    offered = device_offers()
    # The kernels become the default once tests/ops/test_hopper.py has passed on a real GPU.
    return "cudnn" if offered == "hopper" and kernels != "hopper" else offered


def device_offers() -> Path:
    """Returns the fastest path that the current device and this version of JAX have."""
    capability = current_device().capability
    if capability == 9 and jax.__version__ in CHECKED_JAX:
        return "hopper"
    return "cudnn" if capability >= 8 else "plain"


def _choose(name: str, kernels: str, x: Array, *, hopper: bool, cudnn: bool = False) -> Path:
    best = _best(kernels, x)
    path: Path = "plain"
    if best != "plain":
        path = "hopper" if best == "hopper" and hopper else "cudnn" if cudnn else "plain"
    if _is_batch(x) and (best != "plain" or kernels == "hopper"):
        _announce(name, path)
    return path


@functools.cache
def _announce(name: str, path: Path) -> None:
    described = {"hopper": "the Hopper kernel", "cudnn": "cuDNN", "plain": "the plain path"}
    log.info(f"Using {described[path]} for {name}.")
