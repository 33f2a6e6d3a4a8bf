"""A model's parameters before training: their specs, which are frozen, and their first values."""

import dataclasses
import fnmatch
import functools
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.interpreters.partial_eval import dce_jaxpr

from transformer.errors import nearest, require
from transformer.models.weights import ParameterSpec, parameter_specs
from transformer.tasks.objective import Objective


def specs_of(objective: Objective, freeze: str = "") -> Any:
    """Returns the spec of each parameter, without allocating any.

    `freeze` is `train.freeze`: patterns joined by commas, each for a parameter or a module.
    """
    specs = flatten_dict(parameter_specs(jax.eval_shape(objective.init, jax.random.key(0))))
    names = {path: ["/".join(path[: i + 1]) for i in range(len(path))] for path in specs}
    frozen = {path for path in specs if not objective.is_trainable(names[path][-1])}
    for pattern in filter(None, (part.strip().strip("/") for part in freeze.split(","))):
        matched = {path for path in specs if fnmatch.filter(names[path], pattern)}
        modules = sorted({name for path in specs for name in names[path][:2]})
        require(
            bool(matched),
            f"train.freeze has {pattern!r}, which matches no weight. {nearest(pattern, modules)}",
        )
        frozen |= matched
    require(len(frozen) < len(specs), "Every weight is frozen. Leave some out of train.freeze.")
    for path in frozen:
        specs[path] = dataclasses.replace(specs[path], is_trainable=False)
    return unflatten_dict(specs)


def stacked_spec(layers: Any) -> ParameterSpec:
    """Returns the spec of an array that holds one parameter of each of these layers."""
    one = layers[0]
    shape, names = (len(layers), *one.shape), ("layer", *one.names)
    return dataclasses.replace(one, names=names, shape=shape, batch_axes=one.batch_axes + 1)


def trainable_part(tree: Any, specs: Any) -> Any:
    """Returns a tree of the parameters' structure without its frozen leaves."""
    leaves = flatten_dict(tree)
    return unflatten_dict({k: leaves[k] for k, x in flatten_dict(specs).items() if x.is_trainable})


def with_part(tree: Any, part: Any) -> Any:
    """Returns the tree with the leaves of `part` in place of its own."""
    return unflatten_dict(flatten_dict(tree) | flatten_dict(part))


def initial_params(objective: Objective, seed: int) -> Any:
    """Returns what `objective.init` gives, as NumPy arrays.

    As one jitted program it takes longer to compile than the training step, since every weight
    has a generator of its own. Run an operation at a time, each shape is compiled once.
    """
    program, constants, structure = _program(objective)
    leaves = jax.core.eval_jaxpr(program, constants, jax.random.key(seed))
    return structure.unflatten(map(np.asarray, leaves))


@functools.lru_cache(maxsize=4)
def _program(objective: Objective) -> tuple[Any, Any, Any]:
    """Returns Linen's `init` without the forward pass, whose results nothing needs."""
    trace = jax.make_jaxpr(lambda key: nn.unbox(objective.init(key)), return_shape=True)
    whole, shapes = trace(jax.random.key(0))
    needed, _ = dce_jaxpr(whole.jaxpr, [True] * len(whole.out_avals), instantiate=True)
    return needed, whole.consts, jax.tree.structure(shapes)
