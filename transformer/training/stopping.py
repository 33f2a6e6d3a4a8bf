"""What stops training early: Ctrl-C or SIGTERM, a lack of memory or disk, and divergence."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

import jax
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from transformer.errors import TrainingFailed, UserError, explains_memory

is_deferred = threading.Event()  # It is set while a request to stop waits for the end of a step.
# TensorStore reports a full disk as text, inside a ValueError.
FULL_DISK = ("no space left on device", "disk quota exceeded", "file too large")


@contextlib.contextmanager
def stop_requests() -> Iterator[Callable[[int], bool]]:
    """Yields `should_stop(step)`, to be asked at every step. A second Ctrl-C stops at once."""
    requested = False
    several = jax.process_count() > 1

    def request(number: int, _: FrameType | None) -> None:
        nonlocal requested
        if requested and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested = True
        if several:
            signal.raise_signal(signal.SIGTERM)

    # With several hosts, JAX takes a SIGTERM to any of them and agrees on a step with the rest.
    signals = [signal.SIGINT] if several else [signal.SIGINT, signal.SIGTERM]
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, request) for number in signals if in_main_thread}
    is_deferred.set()
    try:
        yield multihost_utils.reached_preemption_sync_point if several else lambda _: requested
    finally:
        is_deferred.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def explained(config: ConfigDict, workdir: Path) -> Iterator[None]:
    """Turns the machine's failures into messages that say what to do."""
    with explains_memory(lambda: memory_remedy(config)):
        try:
            yield
        except (OSError, ValueError, RuntimeError) as error:
            if not any(sign in f"{error} {error.__cause__}".lower() for sign in FULL_DISK):
                raise
            raise UserError(
                f"The disk is full: there is no space left for {workdir} or for the cache. Earlier "
                "checkpoints are whole. Free some space, and run the same command to resume."
            ) from error


def memory_remedy(config: ConfigDict) -> str:
    tokens = config.train.micro_batch_tokens  # Training fills it in once it knows the model.
    now = f" (now {tokens:,})" if tokens else ""
    return (
        f"Lower train.micro_batch_tokens{now}, which leaves the result as it is, or set "
        "model.remat=true. If one row does not fit, lower data.max_length. If the weights do not, "
        "raise mesh.fsdp or shrink the model. `transformer plan` says what fits on a GPU."
    )


def diverged(step: int) -> TrainingFailed:
    return TrainingFailed(
        f"Training diverged at step {step:,}: the loss or the weights are not finite. They were "
        "not saved. Lower optimizer.learning_rate, lengthen optimizer.warmup_steps or set "
        "optimizer.clip_norm, in a new --workdir."
    )
