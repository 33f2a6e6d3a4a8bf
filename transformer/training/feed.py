"""Each step's batch, cut into micro-batches and laid on the devices."""

import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from transformer.data.rows import Rows, rows_of_step
from transformer.training.mesh import RULES


class Feed:
    """Arrays of [micro-batches, rows, ...]. Rows of padding make up what does not divide."""

    def __init__(self, rows: Rows, config: ConfigDict, mesh: Mesh) -> None:
        self._rows, self._seed = rows, config.seed
        self._size = config.train.batch_tokens // config.data.max_length
        shards = math.prod(mesh.shape[axis] for axis in RULES["batch"])
        most = max(1, config.train.micro_batch_tokens // config.data.max_length)
        parts = math.ceil(self._size / (shards * most))
        self._shape = parts, shards * math.ceil(self._size / (shards * parts))
        self._sharding = NamedSharding(mesh, PartitionSpec(None, RULES["batch"]))
        # A host reads only the rows that its own devices hold.
        slices: Any = self._sharding.addressable_devices_indices_map(self._shape).values()
        self._own = np.unique([np.arange(self._shape[1])[index[1]] for index in slices])

    def batch(self, step: int) -> Any:
        """For a step counted from 0."""
        indices = np.full(math.prod(self._shape), -1)
        indices[: self._size] = rows_of_step(len(self._rows), self._size, self._seed, step)
        own = indices.reshape(self._shape)[:, self._own]
        rows = self._rows.take(own.ravel())
        local = jax.tree.map(lambda x: x.reshape(*own.shape, *x.shape[1:]), rows)
        return jax.make_array_from_process_local_data(self._sharding, local)
