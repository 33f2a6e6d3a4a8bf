"""A profiler trace of a few steps, for TensorBoard's profile tab or for Perfetto."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import jax

from transformer.console import log

WARM_UP = 5  # The trace begins after so many steps.


@contextlib.contextmanager
def profiled(workdir: Path, first: int, steps: int) -> Iterator[Callable[[int, jax.Array], None]]:
    """Yields `mark(step, its result)`, to be called after every step."""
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
