"""The state of training, and the one jitted step that advances it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from jax import lax
from jaxtyping import Array

from transformer.devices import lowering_platforms, matmul_precision
from transformer.models.stacking import unstack_layers
from transformer.ops.dropout import STRIDE, DropoutRng, hash32
from transformer.tasks.task import Objective
from transformer.training.layout import parameter_axes
from transformer.training.mesh import RULES, AnyMesh, sharding, state_shardings
from transformer.training.optimizer import Hyperparameters, OptimizerSpec

# cuBLAS beats XLA's own products at these shapes, and merging products only adds copies.
GPU_OPTIONS = {"xla_gpu_enable_triton_gemm": False, "xla_gpu_dot_merger_threshold_mb": 0}


class MetricSums(NamedTuple):
    """Since the last log. They stay on the device, so that no step waits for the host."""

    steps: Any
    tokens: Any
    loss: Any
    gradient_norm: Any


class State(NamedTuple):
    step: Array  # Steps taken.
    params: Any  # With the layers stacked.
    average: Any  # Of the parameters, where the recipe keeps one.
    optimizer: Any
    sums: MetricSums
    diverged_at: Array  # The first step whose loss or gradient was not finite, or 0.

    @property
    def weights(self) -> Any:
        """What is scored and loaded."""
        return self.params if self.average is None else self.average


class Trainer:
    """The programs of one objective and recipe on one mesh."""

    def __init__(self, objective: Objective, recipe: OptimizerSpec, mesh: AnyMesh) -> None:
        self.objective, self.recipe, self.mesh = objective, recipe, mesh
        self.axes = parameter_axes(objective)
        params = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, jnp.float32), self.axes)
        shapes = jax.eval_shape(self._start, params)
        self.shardings = state_shardings(mesh, shapes, self.axes)
        self.abstract_state = jax.tree.map(
            lambda x, where: x.update(sharding=where), shapes, self.shardings
        )
        options = GPU_OPTIONS if mesh.abstract_mesh.abstract_device.platform == "gpu" else None
        jit = functools.partial(jax.jit, compiler_options=options)
        self._begin = jit(self._start, out_shardings=self.shardings, donate_argnums=0)
        self._jitted_step = jit(
            self._step, out_shardings=(self.shardings, sharding(mesh)), donate_argnums=0
        )
        self._compiled: dict[tuple[Any, ...], Callable[..., tuple[State, Array]]] = {}

    def compile(self, batch: Any, numbers: Hyperparameters) -> Callable[..., tuple[State, Array]]:
        """`step(state, batch, numbers)` for batches of this shape. It gives the state and loss."""
        shapes = tuple(x.shape for x in jax.tree.leaves(batch))
        if shapes not in self._compiled:
            self._compiled[shapes] = self.lower(batch, numbers).compile()
        return self._compiled[shapes]

    def lower(self, batch: Any, numbers: Hyperparameters) -> jax.stages.Lowered:
        """The step's program, for the mesh's devices. They need not be present."""
        mesh = jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh)
        with mesh, matmul_precision(self.recipe.dtype):
            traced = self._jitted_step.trace(self.abstract_state, batch, numbers)
            return traced.lower(lowering_platforms=lowering_platforms())

    def begin(self, params: Any) -> State:
        """The state before the first step, from NumPy weights with their layers stacked."""

        def place(x: Any, where: Any) -> Array:
            return jax.make_array_from_callback(x.shape, where, x.__getitem__)

        return self._begin(jax.tree.map(place, params, self.shardings.params))

    def _start(self, params: Any) -> State:
        zero, never = jnp.zeros((), jnp.float32), jnp.zeros((), jnp.int32)
        optimizer = self.recipe.optimizer(
            zero, Hyperparameters(*[zero] * len(Hyperparameters._fields)), self.axes
        )
        average = params if self.recipe.averages else None
        return State(never, params, average, optimizer.init(params), MetricSums(*[zero] * 4), never)

    def _step(self, state: State, batch: Any, numbers: Hyperparameters) -> tuple[State, Array]:
        step = state.step + 1
        seed = hash32(hash32(numbers.seed) + step.astype(jnp.uint32) * STRIDE)
        tokens = jax.vmap(self.objective.count)(batch).sum().astype(jnp.float32)
        with nn.logical_axis_rules([("batch", RULES["batch"])]):
            loss, gradients = self._gradients(state.params, batch, seed, jnp.maximum(tokens, 1))

        with jax.named_scope("optimizer"):
            norm = optax.tree.norm(gradients)
            if self.recipe.clips:
                gradients = optax.tree.scale(jnp.minimum(1, numbers.clip_norm / norm), gradients)
            optimizer = self.recipe.optimizer(self.recipe.rate(step, numbers), numbers, self.axes)
            updates, moments = optimizer.update(gradients, state.optimizer, state.params)
            params, average = optax.apply_updates(state.params, updates), None
            if self.recipe.averages:
                # With Adam's correction of bias, so that the initial weights count for nothing.
                share = (1 - numbers.ema_decay) / (1 - numbers.ema_decay**step)
                average = optax.incremental_update(params, state.average, share)

        sums = jax.tree.map(jnp.add, state.sums, MetricSums(1.0, tokens, loss * tokens, norm))
        first_failure = (state.diverged_at == 0) & ~jnp.isfinite(loss + norm)
        diverged_at = jnp.where(first_failure, step, state.diverged_at)
        return State(step, params, average, moments, sums, diverged_at), loss

    def _gradients(self, params: Any, batch: Any, seed: Array, tokens: Array) -> tuple[Array, Any]:
        """The mean loss over the whole batch's predictions, and its gradient."""
        parts, rows = jax.tree.leaves(batch)[0].shape[:2]

        @jax.value_and_grad
        def of_part(params: Any, i: Array) -> Array:
            part, rng = jax.tree.map(lambda x: x[i], batch), DropoutRng(seed, jnp.uint32(i * rows))
            return self.objective.loss(unstack_layers(params, jnp.unstack), part, rng) / tokens

        if parts == 1:
            return of_part(params, 0)
        zeros = jnp.zeros(()), optax.tree.zeros_like(params)
        return lax.fori_loop(0, parts, lambda i, x: optax.tree.add(x, of_part(params, i)), zeros)


# Runs in one process that differ only in numbers get the same trainer, already compiled.
trainer_for = functools.lru_cache(maxsize=4)(Trainer)
