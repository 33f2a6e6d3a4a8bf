"""Parameters with a stack's layers in one array each, as training and checkpoints hold them.

The optimiser then runs a few large operations instead of hundreds of small ones. The layers of a
stack in which they differ stay apart.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax


def stack_layers(tree: Any, stack: Callable[[Sequence[Any]], Any], kinds: Any = None) -> Any:
    """Replaces each run of "layer_0", "layer_1", ... that are all alike with "layers".

    Layers are alike where their parts of `kinds` are equal. By default, that holds the shapes.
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
