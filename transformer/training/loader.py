"""Each step's batch, cut into micro-batches and laid on the devices."""

import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from transformer.data.rows import Rows, rows_of_step
from transformer.tasks.objective import Objective
from transformer.training.mesh import RULES, AnyMesh


class BatchLoader:
    """Gives arrays of [micro-batches, rows, ...]. Rows of padding make up what does not divide."""

    def __init__(self, rows: Rows, config: ConfigDict, mesh: Mesh) -> None:
        self._rows, self._seed = rows, config.seed
        self._size = config.train.batch_tokens // config.data.max_length
        self._shape = batch_shape(config, mesh, config.train.micro_batch_tokens)
        self._sharding = _batch_sharding(mesh)
        # A host reads only the rows that its own devices hold.
        slices: Any = self._sharding.addressable_devices_indices_map(self._shape).values()
        self._own = np.unique([np.arange(self._shape[1])[index[1]] for index in slices])

    def batch(self, step: int) -> Any:
        """Returns the batch of a step, counted from 0."""
        indices = np.full(math.prod(self._shape), -1)
        indices[: self._size] = rows_of_step(len(self._rows), self._size, self._seed, step)
        own = indices.reshape(self._shape)[:, self._own]

        def place(x: np.ndarray) -> jax.Array:
            local, whole = x.reshape(*own.shape, *x.shape[1:]), (*self._shape, *x.shape[1:])
            return jax.make_array_from_process_local_data(self._sharding, local, whole)

        return jax.tree.map(place, self._rows.take(own.ravel()))


def batch_shards(mesh: AnyMesh) -> int:
    """Returns the number of ways in which the mesh splits a batch's rows."""
    return math.prod(mesh.shape[axis] for axis in RULES["batch"])


def batch_shape(config: ConfigDict, mesh: AnyMesh, micro_batch_tokens: int) -> tuple[int, int]:
    """Returns the number of micro-batches in a step, and the rows of each over all devices."""
    rows, shards = config.train.batch_tokens // config.data.max_length, batch_shards(mesh)
    most = max(1, micro_batch_tokens // config.data.max_length)
    parts = math.ceil(rows / (shards * most))
    return parts, shards * math.ceil(rows / (shards * parts))


def abstract_batch(
    objective: Objective, config: ConfigDict, mesh: AnyMesh, micro_batch_tokens: int
) -> Any:
    """Returns the shapes and shardings of what `BatchLoader.batch` gives."""
    shape, where = batch_shape(config, mesh, micro_batch_tokens), _batch_sharding(mesh)
    row = objective.abstract_row()
    return jax.tree.map(lambda x: x.update(shape=(*shape, *x.shape), sharding=where), row)


def _batch_sharding(mesh: AnyMesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(None, RULES["batch"]))
