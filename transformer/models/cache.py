"""The key-value cache of incremental decoding, in Linen's "cache" collection.

It is never reordered. Each step writes its beams' keys and values into new slots, and a mask says
which slots hold each beam's ancestors. Heads come before slots, as the products read them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from transformer.ops.dispatch import cache_layouts

Heads = Float[Array, "batch _length heads _size"]


class DecodeStep(NamedTuple):
    """One step of decoding. Its queries are a row's beams, or in a prefill the prompt's tokens."""

    positions: Int[Array, "batch query"]
    slot: Int[Array, ""]  # The first of the slots that this step writes.
    visible: Bool[Array, "batch query slots"]
    slot_positions: Int[Array, "batch slots"]
    parents: Int[Array, "batch query"]  # The beam of the step before that each beam continues.

    @classmethod
    def prefill(cls, batch: int, length: int, slots: int) -> "DecodeStep":
        """Returns the step that reads whole prompts. Each token's slot is its position."""
        positions, slot_positions = (jnp.tile(jnp.arange(n), (batch, 1)) for n in (length, slots))
        visible = slot_positions[:, None] <= positions[..., None]
        return cls(positions, jnp.zeros((), int), visible, slot_positions, 0 * positions)

    def of_parents(self, state: Any) -> Any:
        """Returns, for each beam, its parent's part of a tree of [batch, beams, n] arrays."""
        return jax.tree.map(lambda x: jnp.take_along_axis(x, self.parents[..., None], 1), state)


def append_kv(module: nn.Module, new: Sequence[Heads], step: DecodeStep) -> list[Heads]:
    """Writes the new keys and values, and returns those of every slot."""
    slots = step.visible.shape[-1]
    for (name, layout), x in zip(cache_layouts().items(), new, strict=True):
        if module.has_variable("cache", name):
            old: Array = module.get_variable("cache", name)
            x = lax.dynamic_update_slice_in_dim(
                old, x.transpose(layout), step.slot, layout.index(1)
            )
        else:
            x = jnp.zeros((len(x), slots, *x.shape[2:]), x.dtype).transpose(layout)
        module.put_variable("cache", name, x)
    return _stored(module)


def cached_cross_kv(module: nn.Module, compute: Callable[[], Sequence[Heads]]) -> list[Heads]:
    """Returns the source's keys and values, which are computed once and shared by the beams."""
    if not module.has_variable("cache", "keys"):
        for (name, layout), x in zip(cache_layouts().items(), compute(), strict=True):
            module.put_variable("cache", name, x.transpose(layout))
    return _stored(module)


def _stored(module: nn.Module) -> list[Heads]:
    return [
        module.get_variable("cache", name).transpose([layout.index(axis) for axis in range(4)])
        for name, layout in cache_layouts().items()
    ]
