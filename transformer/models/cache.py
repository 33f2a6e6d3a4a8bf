"""The key-value cache of incremental decoding, in Linen's "cache" collection.

It is never reordered. Each step writes its beams' keys and values into new slots, and a mask says
which slots hold each beam's ancestors. Heads come before slots, as the products read them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from transformer.ops.dispatch import cache_layouts

Heads = Float[Array, "batch length heads size"]


class DecodeStep(NamedTuple):
    """Where a decoding step stands. Its queries are a sentence's beams, or a prompt's tokens."""

    positions: Int[Array, "batch query"]
    slot: Int[Array, ""]  # The first of the slots that this step writes.
    visible: Bool[Array, "batch query slots"]
    slot_positions: Int[Array, "batch slots"]
    parents: Int[Array, "batch query"]  # The beam of the step before that each beam continues.

    @classmethod
    def blank(cls, batch: int, queries: int, slots: int) -> "DecodeStep":
        """A cursor of the right shapes, for the step that only creates a cache."""
        zeros, visible = jnp.zeros((batch, queries), int), jnp.ones((batch, queries, slots), bool)
        return cls(zeros, jnp.zeros((), int), visible, jnp.zeros((batch, slots), int), zeros)


def appended(module: nn.Module, new: Sequence[Heads], cursor: DecodeStep) -> list[Heads]:
    """The keys and values of every slot, once the new ones are written."""
    slots = cursor.visible.shape[-1]
    for (name, layout), x in zip(cache_layouts().items(), new, strict=True):
        if module.has_variable("cache", name):
            old: Array = module.get_variable("cache", name)
            x = lax.dynamic_update_slice_in_dim(
                old, x.transpose(layout), cursor.slot, layout.index(1)
            )
        else:
            x = jnp.zeros((len(x), slots, *x.shape[2:]), x.dtype).transpose(layout)
        module.put_variable("cache", name, x)
    return _stored(module)


def held(module: nn.Module, compute: Callable[[], Sequence[Heads]]) -> list[Heads]:
    """The source's keys and values: computed once a sentence, and shared by its beams."""
    if not module.has_variable("cache", "keys"):
        for (name, layout), x in zip(cache_layouts().items(), compute(), strict=True):
            module.put_variable("cache", name, x.transpose(layout))
    return _stored(module)


def _stored(module: nn.Module) -> list[Heads]:
    return [
        module.get_variable("cache", name).transpose([layout.index(axis) for axis in range(4)])
        for name, layout in cache_layouts().items()
    ]
