"""A config on described hardware: the trainer that it would get, and the memory that it needs."""

import dataclasses
import functools
import types
from typing import Any

import jax
from ml_collections import ConfigDict

from transformer.console import log
from transformer.data.corpora.named import corpus_of
from transformer.devices import current_device
from transformer.errors import require
from transformer.planning.described import Hardware, compiled_bytes
from transformer.plugins import TASKS
from transformer.tasks.objective import Fitted
from transformer.training import memory, warm_start
from transformer.training.mesh import AnyMesh, abstract_batch
from transformer.training.optimizer import OptimizerSpec, hyperparameters
from transformer.training.step import Trainer


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    """Everything here is worked out from shapes. No weight is allocated and no corpus is read."""

    config: ConfigDict  # Resolved.
    hardware: Hardware

    @functools.cached_property
    def vocabulary(self) -> Any:
        """The parent's, or a stand-in of the size that the corpus is known or allowed to fill."""
        if self.config.train.init_from:
            return warm_start.parent(self.config).assets()
        data = self.config.data
        known = corpus_of(data).vocabulary_sizes.get(data.tokenizer)
        size = min(data.vocab_size, known or data.vocab_size)
        return types.SimpleNamespace(size=size, pad_id=0, bos_id=1, eos_id=2)

    @functools.cached_property
    def trainer(self) -> Trainer:
        return self.trainer_on(self.hardware.abstract_mesh(self.config.mesh))

    @functools.cached_property
    def micro_batch_tokens(self) -> int:
        return memory.micro_batch_tokens(self.config, self.trainer)

    @property
    def available_bytes(self) -> int:
        with jax.sharding.use_abstract_mesh(self.trainer.mesh):
            return current_device().memory or 0

    @property
    def evaluation_bytes(self) -> int:
        return memory.evaluation_bytes(self.config, self.trainer)

    @property
    def estimated_step_bytes(self) -> int:
        return memory.step_bytes(self.config, self.trainer, self.micro_batch_tokens)

    @functools.cached_property
    def compiled_step_bytes(self) -> int | None:
        """XLA's own figure, which needs JAX's CUDA plugin. None if it cannot be had."""
        try:
            return compiled_bytes(self.lower_step(self.hardware.compilable_mesh(self.config.mesh)))
        except RuntimeError as error:  # XLA's errors, and a plugin that did not load.
            log.warning(f"The memory is estimated, since XLA failed: {str(error).splitlines()[0]}")
            return None

    def step_bytes(self, *, compiled: bool) -> int:
        return (compiled and self.compiled_step_bytes) or self.estimated_step_bytes

    def fits(self, *, compiled: bool) -> bool:
        peak = max(self.step_bytes(compiled=compiled), self.evaluation_bytes)
        return peak <= self.available_bytes

    def trainer_on(self, mesh: AnyMesh) -> Trainer:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            objective: Any = TASKS[self.config.task].objective(self.config, self.vocabulary)
            spec = OptimizerSpec.of(self.config)
        require(
            not isinstance(objective, Fitted),
            f"model.architecture={self.config.model.architecture} is counted on the CPU, so there "
            "is nothing to plan.",
        )
        return Trainer(objective, spec, mesh)

    def lower_step(self, mesh: AnyMesh) -> jax.stages.Lowered:
        """Returns the very step that training would compile on this mesh."""
        trainer = self.trainer_on(mesh)
        batch = abstract_batch(trainer.objective, self.config, mesh, self.micro_batch_tokens)
        return trainer.lower(batch, hyperparameters(self.config))
