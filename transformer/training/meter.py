"""What the host adds up between two logs: the steps' speed, and whatever they have sown."""

import collections
import contextlib
import time
from collections.abc import Iterator, Mapping

import jax
from ml_collections import ConfigDict

from transformer.cards import peak_flops
from transformer.training.step import StepOutput, Trainer

AHEAD = 2  # So many steps are queued on the device while the host prepares the next batch.


class Meter:
    """Times steps with their loading and checkpoints, and without evaluation."""

    def __init__(
        self, config: ConfigDict, trainer: Trainer, sown: Mapping[str, list[float]]
    ) -> None:
        """`sown` is what `sown_so_far` gave when the run was last saved."""
        self._config, self._trainer = config, trainer
        self._queued: collections.deque[StepOutput] = collections.deque()
        self._sown = dict(sown)
        self._restart()

    def add(self, output: StepOutput) -> None:
        """Takes the output of a step that may still be running."""
        self._queued.append(output)
        self._collect(leaving=AHEAD)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._since += time.perf_counter() - began

    def sown_so_far(self) -> dict[str, list[float]]:
        """Returns each sown value's total since the last lap, and the predictions behind it."""
        self._collect(leaving=0)
        return dict(self._sown)

    def lap(self) -> tuple[dict[str, float], dict[str, float]]:
        """Returns the speed and the mean sown values since the last lap, and starts the next."""
        sown = {name: total / max(count, 1) for name, (total, count) in self.sown_so_far().items()}
        trainer, seconds = self._trainer, time.perf_counter() - self._since
        speed = {"tokens_per_second": self._tokens / seconds}
        if peak := peak_flops(trainer.mesh.devices.flat[0].device_kind, trainer.spec.dtype):
            work = trainer.specs, self._tokens, self._predictions
            flops = trainer.objective.flops(self._config, *work)
            speed["share_of_peak"] = flops / seconds / (peak * trainer.mesh.size)
        if memory := jax.local_devices()[0].memory_stats():
            speed["peak_memory_gb"] = memory["peak_bytes_in_use"] / 1e9
        self._sown = {}
        self._restart()
        return speed, sown

    def _restart(self) -> None:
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
