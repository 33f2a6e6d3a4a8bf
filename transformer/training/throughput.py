"""How fast training goes: tokens a second, the share of peak arithmetic, and memory."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import jax
from jax.sharding import Mesh

# The makers' dense bfloat16 operations a second, by a part of the device's name.
PEAKS = {
    "H100 PCIe": 756e12,
    "H100 NVL": 835e12,
    "H100": 989e12,
    "H200": 989e12,
    "A100": 312e12,
    "TPU v4": 275e12,
    "TPU v5 lite": 197e12,
    "TPU v5": 459e12,
    "TPU v6 lite": 918e12,
}


class Throughput:
    """Times the steps between two logs, with loading and checkpoints and without evaluation."""

    def __init__(self, axes: Any, mesh: Mesh, passes: int) -> None:
        leaves = jax.tree.leaves(axes)
        output_layer = max((a.size for a in leaves if "vocabulary" in a.names), default=0)
        # A weight costs a token two operations forward and four back. Attention's scores, padding
        # and recomputation are not counted, and the source counts as long as the target.
        self._operations = 6 * passes * (sum(a.size for a in leaves if a.is_matrix) + output_layer)
        kind = mesh.devices.flat[0].device_kind
        self._peak = next((peak * mesh.size for name, peak in PEAKS.items() if name in kind), None)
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
