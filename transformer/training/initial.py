"""A model's initial weights."""

import functools
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from jax.interpreters.partial_eval import dce_jaxpr

from transformer.tasks.task import Objective


def initial_params(objective: Objective, seed: int) -> Any:
    """`objective.init`, as NumPy arrays.

    As one jitted program it takes longer to compile than the training step, since every weight
    has a generator of its own. Run an operation at a time, each shape is compiled once.
    """
    program, constants, structure = _program(objective)
    leaves = jax.core.eval_jaxpr(program, constants, jax.random.key(seed))
    return structure.unflatten(map(np.asarray, leaves))


@functools.lru_cache(maxsize=4)
def _program(objective: Objective) -> tuple[Any, Any, Any]:
    """Linen's `init` without the forward pass, whose results nothing needs."""
    trace = jax.make_jaxpr(lambda key: nn.unbox(objective.init(key)), return_shape=True)
    whole, shapes = trace(jax.random.key(0))
    needed, _ = dce_jaxpr(whole.jaxpr, [True] * len(whole.out_avals), instantiate=True)
    return needed, whole.consts, jax.tree.structure(shapes)
