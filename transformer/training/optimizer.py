"""Schedules and optimisers (section 5.3).

What changes the program is an `OptimizerSpec`. Numbers are `Hyperparameters`, an argument of the
step, so that a sweep over numbers compiles once.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from ml_collections import ConfigDict

from transformer.devices import arithmetic_dtype
from transformer.training.layout import Axes


class Hyperparameters(NamedTuple):
    seed: Any
    steps: Any
    learning_rate: Any
    warmup_steps: Any
    beta1: Any
    beta2: Any
    epsilon: Any
    weight_decay: Any
    clip_norm: Any
    ema_decay: Any

    @classmethod
    def of(cls, config: ConfigDict) -> "Hyperparameters":
        values = {**config.optimizer, **config.train}
        return cls(np.uint32(config.seed), *(np.float32(values[name]) for name in cls._fields[1:]))


@dataclasses.dataclass(frozen=True)
class OptimizerSpec:
    name: str
    schedule: str
    clips: bool
    averages: bool
    dtype: str  # Of the model's arithmetic. With float32, Muon's products are exact too.

    @classmethod
    def of(cls, config: ConfigDict) -> "OptimizerSpec":
        optimizer = config.optimizer
        return cls(
            optimizer.name,
            optimizer.schedule,
            clips=optimizer.clip_norm > 0,
            averages=config.train.ema_decay > 0,
            dtype=arithmetic_dtype(config.model.dtype),
        )

    def rate(self, step: Array | int, n: Hyperparameters) -> Array:
        """At a step counted from 1: a linear rise to the peak, then the schedule's decay."""
        warmup = jnp.maximum(n.warmup_steps, 1)
        # The step after the last would have a rate of zero, so that every step does something.
        done = (step - warmup) / jnp.maximum(n.steps + 1 - warmup, 1)
        decays: dict[str, Any] = {
            "inverse_sqrt": jnp.sqrt(warmup / step),
            "linear": 1 - done,
            "cosine": (1 + jnp.cos(jnp.pi * done)) / 2,
            "constant": 1.0,
        }
        return n.learning_rate * jnp.where(step < warmup, step / warmup, decays[self.schedule])

    def optimizer(self, rate: Array, n: Hyperparameters, axes: Any) -> optax.GradientTransformation:
        """`axes` is the tree of the parameters' `Axes`."""
        if self.name == "muon":
            optimizer = optax.contrib.muon(
                rate,
                weight_decay=n.weight_decay,
                consistent_rms=0.2,  # Updates as large as Adam's, so that one rate serves both.
                adam_b1=n.beta1,
                adam_b2=n.beta2,
                eps=n.epsilon,
                muon_weight_dimension_numbers=jax.tree.map(_as_matrix, axes),
            )
        else:  # Adam is AdamW with no decay.
            decayed = jax.tree.map(lambda a: a.is_matrix, axes)
            optimizer = optax.adamw(
                rate, n.beta1, n.beta2, n.epsilon, weight_decay=n.weight_decay, mask=decayed
            )
        return optimizer


def _as_matrix(axes: Axes) -> optax.contrib.MuonDimensionNumbers | None:
    """Muon sees [d, heads, size] as d by heads * size, and each layer of a stack apart."""
    if not axes.is_matrix:
        return None
    own = [i for i, name in enumerate(axes.names) if name != "layer"]
    inputs = 2 if axes.names[own[0]] == "heads" else 1
    return optax.contrib.MuonDimensionNumbers(tuple(own[:inputs]), tuple(own[inputs:]))
