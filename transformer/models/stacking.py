"""Parameters with a stack's layers in one array each, as training and checkpoints hold them.

The optimiser then runs a few large operations instead of hundreds of small ones.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax


def stack_layers(tree: Any, stack: Callable[[Sequence[Any]], Any]) -> Any:
    """Replaces each run of "layer_0", "layer_1", ... with "layers"."""
    if not isinstance(tree, dict):
        return tree
    layers = [tree[name] for i in range(len(tree)) if (name := f"layer_{i}") in tree]
    numbered = {f"layer_{i}" for i in range(len(layers))}
    rest = {name: stack_layers(x, stack) for name, x in tree.items() if name not in numbered}
    return rest | ({"layers": jax.tree.map(lambda *xs: stack(xs), *layers)} if layers else {})


def unstack_layers(tree: Any, unstack: Callable[[Any], Sequence[Any]]) -> Any:
    """The inverse: the parameters that the modules take."""
    if not isinstance(tree, dict):
        return tree
    rest = {name: unstack_layers(x, unstack) for name, x in tree.items() if name != "layers"}
    leaves, structure = jax.tree.flatten(tree.get("layers"))
    layers = enumerate(zip(*map(unstack, leaves), strict=True))
    return rest | {f"layer_{i}": jax.tree.unflatten(structure, layer) for i, layer in layers}
