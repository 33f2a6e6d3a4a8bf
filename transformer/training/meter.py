"""Measures the steps between two logs: their loss, their speed, and whatever they have sown."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import jax
from ml_collections import ConfigDict

from transformer.cards import peak_flops
from transformer.console import log
from transformer.training.optimizer import OptimizerSpec, hyperparameters
from transformer.training.step import MetricSums, StepOutput, Trainer

AHEAD = 2  # So many steps are queued on the device while the host prepares the next batch.
Sown = Mapping[str, list[float]]  # Each value's total since the last lap, and its predictions.
_rate = jax.jit(OptimizerSpec.rate, static_argnums=0)
WARM_UP = 5  # The trace begins after so many steps.


class Meter:
    """Times steps with their loading and checkpoints, and without evaluation."""

    def __init__(self, config: ConfigDict, trainer: Trainer, sown: Sown) -> None:
        """Starts from `sown`, which `sown_so_far` gave when the run was last saved."""
        self._config, self._trainer = config, trainer
        self._queued: collections.deque[StepOutput] = collections.deque()
        self._restart(sown)

    def add(self, output: StepOutput) -> None:
        """Takes the output of a step that may still be running."""
        self._queued.append(output)
        self._collect(leaving=AHEAD)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._since += time.perf_counter() - began

    def sown_so_far(self) -> Sown:
        self._collect(leaving=0)
        return dict(self._sown)

    def lap(self, sums: MetricSums, step: int) -> dict[str, float]:
        """Returns the metrics of the steps since the last lap, and starts the next."""
        sums, sown = MetricSums(*map(float, jax.device_get(sums))), self.sown_so_far()
        trainer, seconds = self._trainer, time.perf_counter() - self._since
        record = {
            "loss": sums.loss / max(sums.tokens, 1),
            "gradient_norm": sums.gradient_norm / sums.steps,
            "learning_rate": float(_rate(trainer.spec, step, hyperparameters(self._config))),
            "tokens_per_second": self._tokens / seconds,
        }
        if peak := peak_flops(trainer.mesh.devices.flat[0].device_kind, trainer.spec.dtype):
            work = trainer.specs, self._tokens, self._predictions
            flops = trainer.objective.flops(self._config, *work)
            record["share_of_peak"] = flops / seconds / (peak * trainer.mesh.size)
        if memory := jax.local_devices()[0].memory_stats():
            record["peak_memory_gb"] = memory["peak_bytes_in_use"] / 1e9
        for name, (total, count) in sown.items():
            record[f"sown/{name}" if name in record else name] = total / max(count, 1)
        self._restart({})
        return record

    def _restart(self, sown: Sown) -> None:
        self._sown = dict(sown)
        self._tokens = self._predictions = 0.0
        self._since = time.perf_counter()

    def _collect(self, leaving: int) -> None:
        while len(self._queued) > leaving:
            output = jax.device_get(self._queued.popleft())
            self._tokens += float(output.tokens)
            self._predictions += float(output.predictions)
            for name, value in output.sown.items():
                total, count = self._sown.get(name, (0.0, 0.0))
                self._sown[name] = [total + float(value), count + float(output.predictions)]


@contextlib.contextmanager
def profiled(workdir: Path, first: int, steps: int) -> Iterator[Callable[[int, jax.Array], None]]:
    """Traces a few steps, for TensorBoard or Perfetto. Call the yielded `mark` after every step."""
    start = first + WARM_UP
    folder = workdir / "tensorboard"
    with contextlib.ExitStack() as tracing:

        def mark(step: int, result: jax.Array) -> None:
            if steps and step in (start, start + steps):
                result.block_until_ready()
                if step == start:
                    tracing.callback(log.info, f"The profiler's trace is in {folder}.")
                    tracing.enter_context(jax.profiler.trace(folder, create_perfetto_trace=True))
                else:
                    tracing.close()

        yield mark
