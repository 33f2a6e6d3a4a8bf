"""The learning rate after its warm-up, as a share of the peak (section 5.3).

A schedule takes the step, counted from 1, and the `settings` of `OptimizerSpec`.
"""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array


def inverse_sqrt(step: Array, settings: Any) -> Array:
    return jnp.sqrt(jnp.maximum(settings.warmup_steps, 1) / step)


def linear(step: Array, settings: Any) -> Array:
    return 1 - progress(step, settings)


def cosine(step: Array, settings: Any) -> Array:
    return (1 + jnp.cos(jnp.pi * progress(step, settings))) / 2


def constant(step: Array, settings: Any) -> float:
    return 1.0


def progress(step: Array, settings: Any) -> Array:
    """Returns 0 after the warm-up, and 1 after the last step, so that every step does something."""
    warmup = jnp.maximum(settings.warmup_steps, 1)
    return (step - warmup) / jnp.maximum(settings.steps + 1 - warmup, 1)
