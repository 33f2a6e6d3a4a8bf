"""Facts about accelerators, from their makers' data sheets. Imports no JAX."""

import re
from typing import NamedTuple

MIB = 2**20


class Card(NamedTuple):
    """A GPU that XLA can compile for without having it."""

    kind: str  # The name that its driver gives.
    capability: str  # CUDA's compute capability.
    memory: int  # In bytes.
    cores: int  # Streaming multiprocessors.
    threads: int  # The most threads on one core.
    shared_memory: int  # One core's, in KiB.
    bandwidth: float  # The memory's, in bytes a second.


CARDS = {
    "t4": Card("Tesla T4", "7.5", 15_360 * MIB, 40, 1024, 64, 320e9),
    "rtx4090": Card("NVIDIA GeForce RTX 4090", "8.9", 24_564 * MIB, 128, 1536, 100, 1008e9),
    "a100": Card("NVIDIA A100-SXM4-40GB", "8.0", 40_960 * MIB, 108, 2048, 164, 1555e9),
    "a100-80gb": Card("NVIDIA A100-SXM4-80GB", "8.0", 81_920 * MIB, 108, 2048, 164, 2039e9),
    "h100": Card("NVIDIA H100 80GB HBM3", "9.0", 81_559 * MIB, 132, 2048, 228, 3352e9),
    "h200": Card("NVIDIA H200", "9.0", 143_771 * MIB, 132, 2048, 228, 4800e9),
}

# Dense operations a second, by a pattern for the device's name. The first match counts.
PEAKS = {
    "H100 PCIe": {"bfloat16": 756e12, "float32": 51e12},
    "H[12]00 NVL": {"bfloat16": 835e12, "float32": 60e12},
    "H[12]00": {"bfloat16": 989e12, "float32": 67e12},
    r"A100\b": {"bfloat16": 312e12, "float32": 19.5e12},
    "RTX 4090$": {"bfloat16": 165e12, "float32": 82.6e12},
    "Tesla T4$": {"bfloat16": 8.1e12, "float32": 8.1e12},  # It emulates bfloat16 in float32.
    "TPU v4": {"bfloat16": 275e12},
    "TPU v5 lite": {"bfloat16": 197e12},
    "TPU v5": {"bfloat16": 459e12},
    "TPU v6 lite": {"bfloat16": 918e12},
}


def peak_flops(kind: str, dtype: str) -> float | None:
    """Returns a device's peak operations a second in this number type, if that is known."""
    return next((peaks for name, peaks in PEAKS.items() if re.search(name, kind)), {}).get(dtype)
