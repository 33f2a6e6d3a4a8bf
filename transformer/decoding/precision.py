"""Weights as a decoding loop wants them."""

import functools
from typing import Any

import jax


def for_decoding(params: Any, dtype: str) -> Any:
    """Casts the matrices to the type of the arithmetic, so that the loop need not at each step."""
    return params if dtype == "float32" else _cast(params, dtype)


@functools.partial(jax.jit, static_argnums=1)
def _cast(params: Any, dtype: str) -> Any:
    return jax.tree.map(lambda x: x.astype(dtype) if x.ndim > 1 else x, params)
