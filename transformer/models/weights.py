"""Declaring a parameter: its axes, by name and size, and how it starts."""

import math
from typing import Any

import jax
from flax import linen as nn
from jax.nn.initializers import Initializer, ones, zeros
from jaxtyping import Array

__all__ = ["normal", "ones", "weight", "xavier", "zeros"]


def weight(module: nn.Module, name: str, init: Initializer, **axes: int) -> Array:
    """A float32 parameter. The axes' names decide how `training.mesh` shards it."""
    if module.has_variable("params", name):  # `param` would trace `init` again, to check a shape.
        return nn.unbox(module.get_variable("params", name))
    named: Any = nn.with_logical_partitioning(init, tuple(axes))
    return module.param(name, named, tuple(axes.values()))


def xavier(fan_in: int, fan_out: int, gain: float = 1.0) -> Initializer:
    limit = gain * math.sqrt(6 / (fan_in + fan_out))
    return lambda key, shape, *_: jax.random.uniform(key, shape, minval=-limit, maxval=limit)


def normal(deviation: float) -> Initializer:
    return jax.nn.initializers.normal(deviation)


matrix = table = vector = weight
