"""Turns the machine's failures during training into messages that say what to do."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from transformer.errors import TrainingFailed, UserError, explains_memory

# TensorStore reports a full disk as text, inside a ValueError.
FULL_DISK = ("no space left on device", "disk quota exceeded", "file too large")


@contextlib.contextmanager
def explained(config: ConfigDict, workdir: Path) -> Iterator[None]:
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
