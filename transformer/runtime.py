"""Settings of the process that make JAX quick, so that users need no environment variable."""

import ctypes
import functools
import importlib.util
import platform

import jax

from transformer.cache import cache_folder

M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = 1, -1, -4, -8  # From glibc's malloc.h.


@functools.cache
def prepare_runtime() -> None:
    """Call this before anything that starts JAX's threads, such as asking for the devices."""
    if jax.config.values["jax_compilation_cache_dir"] is None:  # Else it is the user's.
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    has_accelerator = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    on_cpu = jax.config.values["jax_platforms"] == "cpu" or not has_accelerator
    if on_cpu and platform.libc_ver()[0] == "glibc":
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """XLA allocates a step's scratch space anew each time, and glibc maps and unmaps it.

    Faulting those pages in again is over a third of a small model's step. One heap that never
    shrinks serves them from what the last step freed.
    """
    mallopt = ctypes.CDLL(None).mallopt
    for option, value in (M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, -1), (M_MXFAST, 0):
        mallopt(option, value)
