"""Sweeps. A sweep file builds its `get_sweep()` from these names, which load no JAX."""

from transformer.sweeps.space import (
    Adaptive,
    LogUniform,
    Sweep,
    Uniform,
    configs,
    draws,
    grid,
    seeds,
    variants,
)

__all__ = [
    "Adaptive",
    "LogUniform",
    "Sweep",
    "Uniform",
    "configs",
    "draws",
    "grid",
    "seeds",
    "variants",
]
