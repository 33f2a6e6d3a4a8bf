"""What modules sow in a training step. All of it is logged, and the "losses" are added."""

import collections
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, Int

Totals = dict[str, Float[Array, ""]]  # Each sown value is summed over a batch's predictions.


def sown_totals(sown: Any, predictions: Int[Array, " rows"]) -> tuple[Any, Totals]:
    """Returns the sum of the sown losses, and the total of everything sown, which is logged.

    Where several modules sow one name, losses are summed and other values are averaged. A dict is
    logged as "name/key".
    """
    found = collections.defaultdict(list)
    for (collection, *_, name), values in flatten_dict(sown).items():
        for value in values if isinstance(values, tuple) else [values]:
            for path, x in jax.tree.leaves_with_path({name: value}):
                key = jax.tree_util.keystr(path, simple=True, separator="/")
                found[collection == "losses", key].append(_total(x, predictions))
    losses: dict[str, Any] = {key: sum(parts) for (is_loss, key), parts in found.items() if is_loss}
    means: dict[str, Any] = {key: sum(parts) / len(parts) for (_, key), parts in found.items()}
    return sum(losses.values()), means | losses


def _total(value: Any, predictions: Int[Array, " rows"]) -> Float[Array, ""]:
    """Weights a value for each row by that row's predictions, so that splitting changes nothing."""
    x, rows = jnp.asarray(value, jnp.float32), len(predictions)
    is_by_row = x.ndim > 0 and len(x) in (rows, 2 * rows)  # R-Drop passes each row twice.
    means = x.reshape(rows, -1).mean(1) if is_by_row else x.mean()
    return (jnp.where(predictions > 0, means, 0) * predictions).sum()
