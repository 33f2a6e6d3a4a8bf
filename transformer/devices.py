"""The device that a program is being traced for, and the arithmetic that suits it.

Under a mesh that is the mesh's device, which may be described and not present, as it is for
`transformer plan`. Code that depends on the device asks `current_device`, and never JAX's backend.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax

from transformer.cards import CARDS

T = TypeVar("T")
SETTINGS: tuple[Any, ...] = jax.default_matmul_precision, jax.default_device, jax.debug_nans


class Device(NamedTuple):
    platform: str  # cpu, gpu or tpu.
    kind: str
    capability: float = 0.0  # CUDA's compute capability, and 0 on anything else.
    memory: int | None = None  # The bytes that JAX may use, where it sets a limit.
    in_use: int = 0

    @property
    def has_bfloat16(self) -> bool:
        """Whether bfloat16 is faster than float32. NVIDIA's cards before Ampere emulate it."""
        return self.platform != "cpu" and not 0 < self.capability < 8

    def rows_that_fit(self, rows: int, bytes_per_row: Callable[[], int]) -> int:
        """Halves the rows of a batch until it takes at most a third of the free memory.

        The rest is for copies of it. Halving keeps the shapes few as the free memory moves.
        """
        if self.memory is None:
            return rows
        room = (self.memory - self.in_use) // 3 // bytes_per_row()
        while rows > max(1, room):
            rows //= 2
        return rows


def current_device() -> Device:
    """Returns the device of the mesh that is in force, or else this host's first."""
    meshed = jax.sharding.get_abstract_mesh().abstract_device
    present = jax.local_devices()[0]
    if meshed is None or meshed.device_kind == present.device_kind:
        return _present(present)
    for card in CARDS.values():
        if card.kind == meshed.device_kind:
            usable = int(card.memory * memory_fraction())
            return Device("gpu", card.kind, float(card.capability), usable)
    return Device(meshed.platform, meshed.device_kind)


def lowering_platforms() -> tuple[str] | None:
    """Returns the platform to lower for, or None where the device is present and JAX can tell."""
    device = current_device()
    if device.kind == jax.local_devices()[0].device_kind:
        return None
    return ("cuda" if device.capability else device.platform,)


def memory_fraction() -> float:
    """Returns the share of a GPU's memory that JAX takes."""
    names = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
    return float(next(filter(None, map(os.environ.get, names)), 0.75))


def arithmetic_dtype(dtype: str) -> str:
    """Returns the type that `model.dtype` stands for on the current device."""
    if dtype != "auto":
        return dtype
    return "bfloat16" if current_device().has_bfloat16 else "float32"


def matmul_precision(dtype: str) -> contextlib.AbstractContextManager[Any]:
    """Returns the context to trace a model in, so that float32 means float32 on every device.

    Left alone, XLA rounds the factors of a float32 product: to 10 bits on an A100 or H100, and to
    7 on a TPU. A precision that the user has given to JAX stands.
    """
    if dtype == "float32" and jax.default_matmul_precision.value is None:
        return jax.default_matmul_precision("highest")
    return contextlib.nullcontext()


def with_jax_context(f: Callable[..., T]) -> Callable[..., T]:
    """Wraps f so that another thread runs it under the caller's JAX settings, such as a device."""
    values = [setting.value for setting in SETTINGS]

    def call(*args: Any) -> T:
        with contextlib.ExitStack() as held:
            for setting, value in zip(SETTINGS, values, strict=True):
                held.enter_context(setting(value))
            return f(*args)

    return call


def _present(device: Any) -> Device:
    is_nvidia = "cuda" in device.client.platform_version.lower()
    stats = device.memory_stats() or {}
    return Device(
        device.platform,
        device.device_kind,
        float(device.compute_capability) if is_nvidia else 0.0,
        stats.get("bytes_limit"),
        stats.get("bytes_in_use", 0),
    )
