"""The machine's failures during training, as messages that say what to do."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from transformer.errors import TrainingFailed, UserError

# TensorStore and XLA report these as text, inside exceptions of general types.
FULL_DISK = ("no space left on device", "disk quota exceeded", "file too large")
NO_MEMORY = ("out of memory", "resource_exhausted")


@contextlib.contextmanager
def explained(config: ConfigDict, workdir: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, MemoryError) as error:
        text = f"{error} {error.__cause__}".lower()
        if any(sign in text for sign in FULL_DISK):
            raise UserError(
                f"The disk is full: there is no space left for {workdir} or for the cache. Earlier "
                "checkpoints are whole. Free some space, and run the same command to resume."
            ) from error
        if isinstance(error, MemoryError) or any(sign in text for sign in NO_MEMORY):
            raise TrainingFailed(
                "Out of memory. Lower train.micro_batch_tokens (now "
                f"{config.train.micro_batch_tokens:,}), which leaves the result as it is, or set "
                "model.remat=true. If the weights do not fit, raise mesh.fsdp or shrink the model."
            ) from error
        raise


def diverged(step: int) -> TrainingFailed:
    return TrainingFailed(
        f"Training diverged at step {step:,}: the loss or the weights are not finite. They were "
        "not saved. Lower optimizer.learning_rate, lengthen optimizer.warmup_steps or set "
        "optimizer.clip_norm, in a new --workdir."
    )
