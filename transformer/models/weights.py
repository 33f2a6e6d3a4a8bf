"""Parameters: declaring each one's role, axes and first value, and stacking those of layers.

The role decides weight decay, Muon and the count of operations. The axes' names decide how
`training.mesh` shards it.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
from flax import linen as nn
from flax import struct
from jax.nn.initializers import Initializer, normal, ones, zeros
from jaxtyping import Array

__all__ = ["ParameterSpec", "matrix", "normal", "ones", "table", "vector", "xavier", "zeros"]


@dataclasses.dataclass(frozen=True)
class ParameterSpec:
    """All that is known of a float32 parameter but its values."""

    role: Literal["matrix", "table", "vector"]
    names: tuple[str | None, ...]
    shape: tuple[int, ...]
    batch_axes: int = 0  # So many leading axes, such as layers or experts, hold separate matrices.
    input_axes: int = 1  # So many of the next axes are summed over in a product.
    usage: float = 1.0  # The share of the tokens that each weight is multiplied with.
    is_trainable: bool = True

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Declared(nn.LogicallyPartitioned):
    """A parameter as `init` returns it, boxed with its spec."""

    spec: Any = struct.field(pytree_node=False, default=None)


def matrix(
    module: nn.Module,
    name: str,
    init: Initializer,
    *,
    batch_axes: int = 0,
    input_axes: int = 1,
    usage: float = 1.0,
    **axes: int,
) -> Array:
    """Declares weights that activations are multiplied by. See `ParameterSpec` for the options."""
    return _declare(module, name, init, "matrix", axes, batch_axes, input_axes, usage)


def table(module: nn.Module, name: str, init: Initializer, **axes: int) -> Array:
    """Declares weights with a row for each token, position or label."""
    return _declare(module, name, init, "table", axes)


def vector(module: nn.Module, name: str, init: Initializer, **axes: int) -> Array:
    """Declares a gain or a bias."""
    return _declare(module, name, init, "vector", axes)


def xavier(fan_in: int, fan_out: int, gain: float = 1.0) -> Initializer:
    limit = gain * math.sqrt(6 / (fan_in + fan_out))
    return lambda key, shape, *_: jax.random.uniform(key, shape, minval=-limit, maxval=limit)


def parameter_specs(boxed: Any) -> Any:
    """Returns the spec of each of `init`'s parameters. Flax's own layers are judged by shape."""

    def spec_of(path: tuple[Any, ...], x: Any) -> ParameterSpec:
        if isinstance(x, Declared):
            return x.spec
        shape, name = nn.unbox(x).shape, path[-1].key
        is_vector = len(shape) < 2 or name in ("bias", "scale")
        role: Any = "vector" if is_vector else "table" if name == "embedding" else "matrix"
        return ParameterSpec(role, tuple(getattr(x, "names", [None] * len(shape))), shape)

    return jax.tree.map_with_path(spec_of, boxed, is_leaf=lambda x: isinstance(x, nn.Partitioned))


def count_parameters(specs: Any) -> int:
    return sum(spec.size for spec in jax.tree.leaves(specs))


def count_products(specs: Any) -> float:
    """Returns how many weights a token is multiplied with, on average."""
    return sum(spec.size * spec.usage for spec in jax.tree.leaves(specs) if spec.role == "matrix")


def _declare(
    module: nn.Module, name: str, init: Initializer, role: Any, axes: dict[str, int], *options: Any
) -> Array:
    if module.has_variable("params", name):  # `param` would trace `init` again, to check a shape.
        return nn.unbox(module.get_variable("params", name))
    spec = ParameterSpec(role, tuple(axes), tuple(axes.values()), *options)
    boxed: Any = lambda key: Declared(init(key, spec.shape), spec.names, spec=spec)  # noqa: E731
    return module.param(name, boxed)


def stack_layers(tree: Any, stack: Callable[[Sequence[Any]], Any], kinds: Any = None) -> Any:
    """Replaces each run of "layer_0", "layer_1", ... that are all alike with "layers".

    Training and checkpoints hold them so, and the optimiser runs a few large operations instead of
    hundreds. Layers are alike where their parts of `kinds`, by default the shapes, are equal.
    """
    if not isinstance(tree, dict):
        return tree
    kinds = jax.tree.map(lambda x: x.shape, tree) if kinds is None else kinds
    names = [name for i in range(len(tree)) if (name := f"layer_{i}") in tree]
    are_numbered = names == [f"layer_{i}" for i in range(len(names))]
    if not are_numbered or any(kinds[name] != kinds[names[0]] for name in names):
        names = []
    rest = {key: stack_layers(x, stack, kinds[key]) for key, x in tree.items() if key not in names}
    layers = [tree[name] for name in names]
    return rest | ({"layers": jax.tree.map(lambda *xs: stack(xs), *layers)} if layers else {})


def unstack_layers(tree: Any, unstack: Callable[[Any], Sequence[Any]]) -> Any:
    """Returns the parameters as the modules take them, with each layer apart."""
    if not isinstance(tree, dict):
        return tree
    rest = {name: unstack_layers(x, unstack) for name, x in tree.items() if name != "layers"}
    leaves, structure = jax.tree.flatten(tree.get("layers"))
    layers = enumerate(zip(*map(unstack, leaves), strict=True))
    return rest | {f"layer_{i}": jax.tree.unflatten(structure, layer) for i, layer in layers}
