"""Starts JAX with settings that make it quick, and checks that it has found the GPU."""

import ctypes
import functools
import importlib.util
import os
import platform
from pathlib import Path

import jax

from transformer.cache import cache_folder, trim_compiled
from transformer.errors import UserError, require

M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = 1, -1, -4, -8  # From glibc's malloc.h.
NVIDIA_FILES = "/dev/nvidia0", "/dev/nvidiactl", "/dev/dxg"  # Bare, in a container, under WSL.
CUDA_REMEDY = (
    "For an NVIDIA GPU, see the driver's version in `nvidia-smi`: the `cuda` extra needs 580 or "
    "later and a T4 or newer, and the `cuda12` extra needs 525. Install only one of them, and "
    "unset LD_LIBRARY_PATH if it names other CUDA libraries. To use the CPU, set JAX_PLATFORMS=cpu."
)


@functools.cache
def prepare_runtime() -> None:
    """Sets up the compilation cache and the allocator. Call it before asking JAX for devices."""
    if jax.config.values["jax_compilation_cache_dir"] is None:  # A user's own setting stands.
        trim_compiled()
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    if _has_cuda_and_no_choice() and not _has_nvidia_gpu():
        jax.config.update("jax_platforms", "cpu")  # The plugin would only print a traceback.
    has_accelerator = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    on_cpu = jax.config.values["jax_platforms"] == "cpu" or not has_accelerator
    if on_cpu and platform.libc_ver()[0] == "glibc":
        _keep_freed_memory()


def check_accelerator() -> None:
    """Starts JAX's devices, and refuses to go on with the CPU beside a GPU that failed to start."""
    try:
        backend = jax.default_backend()
    except (RuntimeError, AssertionError) as error:  # It asserts if it sees no GPU to start.
        raise UserError(f"JAX cannot start its devices. {error}\n{CUDA_REMEDY}") from None
    require(
        backend != "cpu" or not (_has_cuda_and_no_choice() and _has_nvidia_gpu()),
        f"This machine has an NVIDIA GPU, but JAX's CUDA plugin did not start. {CUDA_REMEDY}",
    )


def has_cuda_plugin() -> bool:
    return any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))


def listed_gpus(variable: str) -> int | None:
    """Returns how many GPUs a variable such as CUDA_VISIBLE_DEVICES lists, if it is set."""
    if variable not in os.environ:
        return None
    return sum(gpu not in ("", "-1", "NoDevFiles") for gpu in os.environ[variable].split(","))


def _has_cuda_and_no_choice() -> bool:
    """Whether the plugin is installed, and the user has left it to JAX to choose the platform."""
    return has_cuda_plugin() and not jax.config.values["jax_platforms"]


def _has_nvidia_gpu() -> bool:
    is_hidden = listed_gpus("CUDA_VISIBLE_DEVICES") == 0
    return not is_hidden and any(Path(file).exists() for file in NVIDIA_FILES)


def _keep_freed_memory() -> None:
    """Tells glibc to use one heap that never shrinks, so that a step reuses the last one's pages.

    XLA allocates a step's scratch space anew each time, and glibc would map and unmap it. Faulting
    those pages in again is over a third of a small model's step.
    """
    mallopt = ctypes.CDLL(None).mallopt
    for option, value in (M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, -1), (M_MXFAST, 0):
        mallopt(option, value)
