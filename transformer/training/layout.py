"""The shape of each parameter and the names of its axes, without allocating any."""

import dataclasses
import math
from typing import Any

import jax
from flax import linen as nn

from transformer.models.stacking import stack_layers
from transformer.tasks.task import Objective

LOOKUPS = {"vocabulary", "position", "bucket", "type"}  # Tables with these are read by row.


@dataclasses.dataclass(frozen=True)
class Axes:
    names: tuple[str | None, ...]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_matrix(self) -> bool:
        """Whether a layer multiplies by it: not a gain, a bias or a table."""
        names = [name for name in self.names if name != "layer"]
        return len(names) >= 2 and names != ["heads", "size"] and not LOOKUPS.intersection(names)


def parameter_axes(objective: Objective) -> Any:
    """A tree of `Axes`, with the layers stacked."""
    boxed = jax.eval_shape(objective.init, jax.random.key(0))
    axes = jax.tree.map(_axes, boxed, is_leaf=lambda x: isinstance(x, nn.Partitioned))
    return stack_layers(axes, lambda xs: Axes(("layer", *xs[0].names), (len(xs), *xs[0].shape)))


def count_parameters(axes: Any) -> int:
    return sum(one.size for one in jax.tree.leaves(axes))


def output_table(axes: Any) -> Axes:
    """Returns the output layer's matrix: a classifier's labels, or else the vocabulary's table."""
    tables = [a for a in jax.tree.leaves(axes.get("classifier", axes)) if "vocabulary" in a.names]
    return max(tables, key=lambda a: a.size, default=Axes(("vocabulary", "embed"), (0, 0)))


def _axes(x: Any) -> Axes:
    if isinstance(x, nn.Partitioned):
        return Axes(tuple(x.names), x.value.shape)
    return Axes((None,) * x.ndim, x.shape)
