"""The optimisers and the schedules (section 5.3).

What changes the program is in an `OptimizerSpec`. What is only a number is a hyperparameter, an
argument of the step, so that a sweep over numbers compiles once.
"""

import dataclasses
import types
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from ml_collections import ConfigDict

from transformer.config import flatten
from transformer.config.field import Role, has_role
from transformer.devices import arithmetic_dtype
from transformer.models.weights import ParameterSpec
from transformer.plugins import OPTIMIZERS, SCHEDULES
from transformer.tasks.objective import Hyperparameters


def adamw(rate: Array, settings: Any, specs: Any) -> optax.GradientTransformation:
    """Returns Adam, with decoupled weight decay on the matrices."""
    decayed = jax.tree.map(lambda spec: spec.role == "matrix", specs)
    moments = settings.beta1, settings.beta2, settings.epsilon
    return optax.adamw(rate, *moments, weight_decay=settings.weight_decay, mask=decayed)


def muon(rate: Array, settings: Any, specs: Any) -> optax.GradientTransformation:
    """Returns Muon for the matrices, and Adam for the rest."""
    return optax.contrib.muon(
        rate,
        weight_decay=settings.weight_decay,
        consistent_rms=0.2,  # Updates are as large as Adam's, so that one rate serves both.
        adam_b1=settings.beta1,
        adam_b2=settings.beta2,
        eps=settings.epsilon,
        muon_weight_dimension_numbers=jax.tree.map(_as_matrix, specs),
    )


def _as_matrix(spec: ParameterSpec) -> optax.contrib.MuonDimensionNumbers | None:
    """Tells Muon to see [d, heads, size] as d by heads * size, and each layer or expert apart."""
    if spec.role != "matrix":
        return None
    axes = tuple(range(spec.batch_axes, len(spec.shape)))
    return optax.contrib.MuonDimensionNumbers(axes[: spec.input_axes], axes[spec.input_axes :])


def hyperparameters(config: ConfigDict) -> Hyperparameters:
    """Returns the fields that the step takes as arrays. Those that are unset are left out."""
    traced = {name: x for name, x in flatten(config).items() if has_role(name, Role.TRACED)}
    arrays = {name: np.float32(x) for name, x in traced.items() if x is not None}
    return arrays | {"seed": np.uint32(config.seed)}


@dataclasses.dataclass(frozen=True)
class OptimizerSpec:
    build: Callable[[Array, Any, Any], optax.GradientTransformation]  # Such as `adamw`.
    schedule: Callable[[Array, Any], Any]
    static: tuple[tuple[str, Any], ...]  # The fields of `optimizer` that are not traced.
    traced: tuple[str, ...]  # The names of the hyperparameters.
    freeze: str  # The config's `train.freeze`.
    clips: bool
    averages: bool
    dtype: str  # It is the model's. With float32, Muon's products are exact too.

    @classmethod
    def of(cls, config: ConfigDict) -> "OptimizerSpec":
        traced = tuple(hyperparameters(config))
        own = flatten(config.optimizer, "optimizer.").items()
        return cls(
            OPTIMIZERS[config.optimizer.name],
            SCHEDULES[config.optimizer.schedule],
            tuple((name, x) for name, x in own if name not in traced and np.ndim(x) == 0),
            traced,
            config.train.freeze or "",
            clips=config.optimizer.clip_norm > 0,
            averages=config.train.ema_decay > 0,
            dtype=arithmetic_dtype(config.model.dtype),
        )

    def settings(self, hyper: Hyperparameters) -> Any:
        """Returns what an optimiser and a schedule read: the fields of `optimizer`, and `steps`."""
        values = {**dict(self.static), **hyper}.items()
        own = {k.removeprefix("optimizer."): x for k, x in values if k.startswith("optimizer.")}
        return types.SimpleNamespace(**own, steps=hyper["train.steps"])

    def rate(self, step: Any, hyper: Hyperparameters) -> Array:
        """Returns the rate at a step counted from 1: a linear rise, and then the schedule."""
        settings = self.settings(hyper)
        warmup = jnp.maximum(settings.warmup_steps, 1)
        share = jnp.where(step < warmup, step / warmup, self.schedule(step, settings))
        return settings.learning_rate * share

    def optimizer(self, step: Any, hyper: Hyperparameters, specs: Any) -> Any:
        """Returns the optimiser of a step, for the parameters that have these specs."""
        return self.build(self.rate(step, hyper), self.settings(hyper), specs)


def inverse_sqrt(step: Array, settings: Any) -> Array:
    """Returns the rate after the warm-up as a share of the peak, as every schedule does."""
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
