"""The state of training, and the one jitted step that advances it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jax import lax
from jaxtyping import Array

from transformer.devices import lowering_platforms, matmul_precision
from transformer.models.weights import stack_layers, unstack_layers
from transformer.ops.dropout import STRIDE, DropoutRng, hash32
from transformer.tasks.objective import Hyperparameters, Objective
from transformer.training.mesh import RULES, AnyMesh, sharding, state_shardings
from transformer.training.optimizer import OptimizerSpec
from transformer.training.parameters import specs_of, stacked_spec, trainable_part, with_part
from transformer.training.sown import Totals, sown_totals

# cuBLAS beats XLA's own products at these shapes, and merging products only adds copies.
GPU_OPTIONS = {"xla_gpu_enable_triton_gemm": False, "xla_gpu_dot_merger_threshold_mb": 0}


class MetricSums(NamedTuple):
    """Sums since the last log. A checkpoint holds them under these names."""

    steps: Any
    tokens: Any  # These are the tokens that were predicted.
    loss: Any
    gradient_norm: Any


class State(NamedTuple):
    step: Array  # The number of steps that have been taken.
    params: Any  # The layers are stacked.
    average: Any  # The parameters have one where `train.ema_decay` asks for it.
    optimizer: Any  # It covers the trainable parameters only.
    sums: MetricSums
    diverged_at: Array  # The first step whose loss or gradient was not finite, or 0.

    @property
    def weights(self) -> Any:
        """The weights that are scored and loaded."""
        return self.params if self.average is None else self.average

    def to_parts(self) -> dict[str, Any]:
        """Returns a checkpoint's parts. Plain paths keep Optax's classes out of the format."""
        rest = self._replace(params=None) if self.average is None else self._replace(average=None)
        training = {_name(path): x for path, x in jax.tree.leaves_with_path(rest)}
        return {"weights": self.weights, "training": training}

    def from_parts(self, parts: dict[str, Any]) -> "State":
        """Returns a state of this one's structure, with the arrays of a checkpoint's parts."""
        weights = {"params" if self.average is None else "average": parts["weights"]}
        saved = {_name(path): x for path, x in jax.tree.leaves_with_path(weights)}
        saved |= parts["training"]
        return jax.tree.map_with_path(lambda path, _: saved[_name(path)], self)


class StepOutput(NamedTuple):
    """What a step hands to the host. It is no part of the state, so any names may be sown."""

    loss: Array
    tokens: Array
    predictions: Array
    sown: Totals


Step = Callable[[State, Any, Hyperparameters], tuple[State, StepOutput]]


class Trainer:
    """The programs of one objective and optimiser on one mesh."""

    def __init__(self, objective: Objective, spec: OptimizerSpec, mesh: AnyMesh) -> None:
        self.objective, self.spec, self.mesh = objective, spec, mesh
        self._layer_specs = specs_of(objective, spec.freeze)
        self.specs = stack_layers(self._layer_specs, stacked_spec, self._layer_specs)
        self._trainable = functools.partial(trainable_part, specs=self.specs)
        params = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, jnp.float32), self.specs)
        hyper = dict.fromkeys(spec.traced, np.float32(0))
        shapes = jax.eval_shape(self._start, params, hyper)
        self.shardings = state_shardings(mesh, shapes, self.specs)
        self.abstract_state = jax.tree.map(
            lambda x, where: x.update(sharding=where), shapes, self.shardings
        )
        options = GPU_OPTIONS if mesh.abstract_mesh.abstract_device.platform == "gpu" else None
        jit = functools.partial(jax.jit, compiler_options=options)
        self._begin = jit(self._start, out_shardings=self.shardings, donate_argnums=0)
        self._jitted_step = jit(
            self._step, out_shardings=(self.shardings, sharding(mesh)), donate_argnums=0
        )
        self._compiled: dict[tuple[Any, ...], Step] = {}

    def compile(self, batch: Any, hyper: Hyperparameters) -> Step:
        """Returns the step for batches of this shape."""
        shapes = tuple(x.shape for x in jax.tree.leaves(batch))
        if shapes not in self._compiled:
            self._compiled[shapes] = self.lower(batch, hyper).compile()
        return self._compiled[shapes]

    def lower(self, batch: Any, hyper: Hyperparameters) -> jax.stages.Lowered:
        """Returns the step's program for the mesh's devices, which need not be present."""
        mesh = jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh)
        with mesh, matmul_precision(self.spec.dtype):
            traced = self._jitted_step.trace(self.abstract_state, batch, hyper)
            return traced.lower(lowering_platforms=lowering_platforms())

    def begin(self, params: Any, hyper: Hyperparameters) -> State:
        """Returns the state before the first step, from NumPy weights as the modules take them."""

        def place(x: Any, where: Any) -> Array:
            return jax.make_array_from_callback(x.shape, where, x.__getitem__)

        stacked = stack_layers(params, np.stack, self._layer_specs)
        return self._begin(jax.tree.map(place, stacked, self.shardings.params), hyper)

    def _start(self, params: Any, hyper: Hyperparameters) -> State:
        zero, never = jnp.zeros((), jnp.float32), jnp.zeros((), jnp.int32)
        optimizer = self.spec.optimizer(1, hyper, self._trainable(self.specs))
        moments = optimizer.init(self._trainable(params))
        average = params if self.spec.averages else None
        return State(never, params, average, moments, MetricSums(*[zero] * 4), never)

    def _step(self, state: State, batch: Any, hyper: Hyperparameters) -> tuple[State, StepOutput]:
        step = state.step + 1
        seed = hash32(hash32(hyper["seed"]) + step.astype(jnp.uint32) * STRIDE)
        count = jax.vmap(self.objective.predictions)(batch).sum().astype(jnp.float32)
        with nn.logical_axis_rules([("batch", RULES["batch"])]):
            gradients, (loss, sown) = self._gradients(
                state.params, batch, seed, hyper, jnp.maximum(count, 1)
            )

        with jax.named_scope("optimizer"):
            norm, trained = optax.tree.norm(gradients), self._trainable(state.params)
            if self.spec.clips:
                scale = jnp.minimum(1, hyper["optimizer.clip_norm"] / norm)
                gradients = optax.tree.scale(scale, gradients)
            optimizer = self.spec.optimizer(step, hyper, self._trainable(self.specs))
            updates, moments = optimizer.update(gradients, state.optimizer, trained)
            trained, average = optax.apply_updates(trained, updates), state.average
            if self.spec.averages:
                # This is Adam's correction of bias, so the initial weights count for nothing.
                decay = hyper["train.ema_decay"]
                share = (1 - decay) / (1 - decay**step)
                moved = optax.incremental_update(trained, self._trainable(average), share)
                average = with_part(average, moved)

        sums = jax.tree.map(jnp.add, state.sums, MetricSums(1.0, count, loss * count, norm))
        first_failure = (state.diverged_at == 0) & ~jnp.isfinite(loss + norm)
        diverged_at = jnp.where(first_failure, step, state.diverged_at)
        params = with_part(state.params, trained)
        output = StepOutput(loss, jax.vmap(self.objective.tokens)(batch).sum(), count, sown)
        return State(step, params, average, moments, sums, diverged_at), output

    def _gradients(
        self, params: Any, batch: Any, seed: Array, hyper: Hyperparameters, count: Array
    ) -> tuple[Any, tuple[Array, Totals]]:
        """Returns the gradient of the whole batch's mean loss, that loss, and what was sown."""
        parts, rows = jax.tree.leaves(batch)[0].shape[:2]
        trained = self._trainable(params)

        @functools.partial(jax.grad, has_aux=True)
        def of_part(trained: Any, i: Array) -> tuple[Array, Any]:
            part = jax.tree.map(lambda x: x[i], batch)
            weights = unstack_layers(with_part(params, trained), jnp.unstack)
            rng = DropoutRng(seed, jnp.uint32(i * rows))
            loss, sown = self.objective.apply(weights, part, rng, hyper)
            sown_loss, totals = sown_totals(sown, self.objective.predictions(part))
            return (loss + sown_loss) / count, (loss / count, totals)

        def accumulate(total: Any, i: Array) -> tuple[Any, Totals]:
            gradients, (loss, totals) = of_part(trained, i)
            return optax.tree.add(total, (gradients, loss)), totals

        if parts == 1:
            return of_part(trained, 0)
        zeros = optax.tree.zeros_like(trained), jnp.zeros(())
        (gradients, loss), totals = lax.scan(accumulate, zeros, jnp.arange(parts))
        return gradients, (loss, jax.tree.map(jnp.sum, totals))


# Runs in one process that differ only in hyperparameters get the same trainer, already compiled.
trainer_for = functools.lru_cache(maxsize=4)(Trainer)


def _name(path: tuple[Any, ...]) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")
