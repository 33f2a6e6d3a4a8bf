"""How fast training goes: tokens a second, the share of peak arithmetic, and memory."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import jax
from ml_collections import ConfigDict

from transformer.cards import peak_flops
from transformer.config.derived import attention_layers
from transformer.training.step import Trainer


def flops_per_token(config: ConfigDict, axes: Any) -> int:
    """The arithmetic of training on one target token.

    A weight costs a token two operations forward and four back, and so does each key and value in
    its row. Padding and recomputation are not counted, and the source counts as long as the target.
    """
    leaves, passes = jax.tree.leaves(axes), 2 if config.train.rdrop else 1
    output_layer = max((a.size for a in leaves if "vocabulary" in a.names), default=0)
    weights, m = sum(a.size for a in leaves if a.is_matrix) + output_layer, config.model
    keys = attention_layers(config) * config.data.max_length * m.num_heads
    attended = keys * (m.d_key + m.d_value)
    return 6 * passes * (weights + attended)


class Throughput:
    """Times the steps between two logs, with loading and checkpoints and without evaluation."""

    def __init__(self, config: ConfigDict, trainer: Trainer) -> None:
        self._operations = flops_per_token(config, trainer.axes)
        peak = peak_flops(trainer.mesh.devices.flat[0].device_kind, trainer.recipe.dtype)
        self._peak = peak and peak * trainer.mesh.size
        self._step, self._since = 0, 0.0

    def start(self, step: int) -> None:
        self._step, self._since = step, time.perf_counter()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._since += time.perf_counter() - began

    def lap(self, step: int, tokens_per_step: float) -> dict[str, float]:
        rate = tokens_per_step * (step - self._step) / (time.perf_counter() - self._since)
        self.start(step)
        share = {"share_of_peak": rate * self._operations / self._peak} if self._peak else {}
        memory = jax.local_devices()[0].memory_stats()
        used = {"peak_memory_gb": memory["peak_bytes_in_use"] / 1e9} if memory else {}
        return {"tokens_per_second": rate, **share, **used}
