"""Helpers for running JAX from several threads."""

import contextlib
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")
SETTINGS: tuple[Any, ...] = jax.default_matmul_precision, jax.default_device, jax.debug_nans


def cores() -> int:
    """Returns the number of cores that this process may use. A job may have only some of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def with_jax_context(f: Callable[P, T]) -> Callable[P, T]:
    """Wraps f so that another thread runs it under the caller's JAX settings, such as a device."""
    values = [setting.value for setting in SETTINGS]

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with contextlib.ExitStack() as held:
            for setting, value in zip(SETTINGS, values, strict=True):
                held.enter_context(setting(value))
            return f(*args, **kwargs)

    return call
