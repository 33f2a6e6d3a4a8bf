"""A config on described hardware: the trainer that it would get, and the memory that it needs."""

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
from transformer.training.loader import abstract_batch
from transformer.training.mesh import AnyMesh
from transformer.training.optimizer import OptimizerSpec, hyperparameters
from transformer.training.step import Trainer


class Setup:
    """Everything here is worked out from shapes. No weight is allocated and no corpus is read."""

    def __init__(self, config: ConfigDict, hardware: Hardware) -> None:
        self.config = config  # Resolved.
        self.hardware = hardware
        self.vocabulary = _vocabulary(config)
        self.trainer = self.trainer_on(hardware.abstract_mesh(config.mesh))
        self.micro_batch_tokens = memory.micro_batch_tokens(config, self.trainer)
        self.evaluation_bytes = memory.evaluation_bytes(config, self.trainer)
        with jax.sharding.use_abstract_mesh(self.trainer.mesh):
            self.available_bytes = current_device().memory or 0

    @functools.cached_property
    def compiled_step_bytes(self) -> int | None:
        """XLA's own figure, which needs JAX's CUDA plugin. None if it cannot be had."""
        log.info(f"Compiling the training step for {self.hardware}.")
        try:
            return compiled_bytes(self.lower_step(self.hardware.compilable_mesh(self.config.mesh)))
        except RuntimeError as error:  # XLA's errors, and a plugin that did not load.
            log.warning(f"The memory is estimated, since XLA failed: {str(error).splitlines()[0]}")
            return None

    def step_bytes(self, *, compiled: bool) -> int:
        figure = self.compiled_step_bytes if compiled else None
        return figure or memory.step_bytes(self.config, self.trainer, self.micro_batch_tokens)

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


def _vocabulary(config: ConfigDict) -> Any:
    """Returns the parent's vocabulary, or a stand-in of the size that the corpus would fill."""
    if config.train.init_from:
        return warm_start.parent(config).assets()
    known = corpus_of(config.data).vocabulary_sizes.get(config.data.tokenizer)
    size = min(config.data.vocab_size, known or config.data.vocab_size)
    return types.SimpleNamespace(size=size, pad_id=0, bos_id=1, eos_id=2)
