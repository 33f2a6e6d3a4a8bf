"""Turns Ctrl-C and SIGTERM into a request to stop at the end of a step."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

import jax
from jax.experimental import multihost_utils

is_deferred = threading.Event()  # It is set while a request to stop waits for the end of a step.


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
