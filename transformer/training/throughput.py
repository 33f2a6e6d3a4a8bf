"""How fast training goes: tokens a second, the share of peak arithmetic, and memory."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from transformer.cards import peak_flops
from transformer.config.derived import attention_layers
from transformer.tasks.answers import Answers
from transformer.training.layout import output_table
from transformer.training.mesh import sharding
from transformer.training.step import Trainer

HEADS = "prediction", "classifier"  # The modules of an encoder that run only at its answers.


def training_flops(config: ConfigDict, axes: Any, tokens: float, predictions: float) -> float:
    """Returns the arithmetic of training on so many tokens, with so many predictions among them.

    A weight costs two operations forward and four back, and so does each key and value in a
    token's row. The layers run at every token, and the head and the output layer at every
    prediction. Padding and recomputation are not counted, and a source counts as long as its
    target.
    """
    m, passes = config.model, 2 if config.train.rdrop else 1
    head = _matrix_weights([axes.get(name) for name in HEADS])
    keys = attention_layers(config) * config.data.max_length * m.num_heads
    per_token = _matrix_weights(axes) - head + keys * (m.d_key + m.d_value)
    per_prediction = head + output_table(axes).size
    return 6 * passes * (tokens * per_token + predictions * per_prediction)


def _matrix_weights(axes: Any) -> int:
    return sum(a.size for a in jax.tree.leaves(axes) if a.is_matrix)


class Throughput:
    """Times the steps between two logs, with loading and checkpoints and without evaluation."""

    def __init__(self, config: ConfigDict, trainer: Trainer) -> None:
        self._config, self._axes = config, trainer.axes
        # An encoder predicts fewer tokens than it reads, and the step counts only predictions.
        self._counts_text = isinstance(trainer.objective, Answers)
        self._zero = self._tokens = jax.device_put(np.float32(0), sharding(trainer.mesh))
        peak = peak_flops(trainer.mesh.devices.flat[0].device_kind, trainer.recipe.dtype)
        self._peak = peak and peak * trainer.mesh.size
        self._step, self._since = 0, 0.0

    def start(self, step: int) -> None:
        self._step, self._since = step, time.perf_counter()
        self._tokens = self._zero

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._since += time.perf_counter() - began

    def count(self, batch: Any) -> None:
        """Notes the batch of a step, without waiting for the device."""
        if self._counts_text:
            self._tokens = _add_tokens(self._tokens, batch[0].segments)

    def lap(self, step: int, predictions_per_step: float) -> dict[str, float]:
        """Returns the figures since the last lap, and starts the next."""
        predictions = predictions_per_step * (step - self._step)
        tokens = float(self._tokens) if self._counts_text else predictions
        seconds = time.perf_counter() - self._since
        self.start(step)
        flops = training_flops(self._config, self._axes, tokens, predictions)
        share = {"share_of_peak": flops / seconds / self._peak} if self._peak else {}
        memory = jax.local_devices()[0].memory_stats()
        used = {"peak_memory_gb": memory["peak_bytes_in_use"] / 1e9} if memory else {}
        return {"tokens_per_second": tokens / seconds, **share, **used}


@jax.jit
def _add_tokens(total: jax.Array, segments: jax.Array) -> jax.Array:
    return total + (segments > 0).sum()
