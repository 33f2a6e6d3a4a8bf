"""The mesh of devices, and how the state and each batch are split over it.

One device is a mesh of one, so there is a single path from a laptop to a pod.
"""

import collections
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from transformer.data.rows import Rows, rows_of_step
from transformer.errors import require
from transformer.models.weights import ParameterSpec
from transformer.ops.dispatch import ROW_AXES
from transformer.tasks.objective import Objective

# An array's axis, by name, and the axis of the mesh that splits it. Any other stays whole.
RULES: dict[str, Any] = {
    "batch": ROW_AXES,
    "embed": "fsdp",
    "heads": "tensor",
    "hidden": "tensor",
    "vocabulary": "tensor",
}
AXES = "data", "fsdp", "tensor"  # From the one that talks least to the one that talks most.
AXIS_TYPES = (AxisType.Auto,) * len(AXES)

AnyMesh = Any  # A `Mesh`, or an `AbstractMesh` where the devices are only described.


def make_mesh(sizes: ConfigDict, devices: Sequence[Any] | None = None) -> Mesh:
    """Returns the config's mesh, over these devices or over all that JAX sees."""
    devices = devices or jax.devices()
    shape = mesh_shape(sizes, len(devices))
    return Mesh(_arrange(shape, devices[: math.prod(shape)]), AXES, AXIS_TYPES)


def mesh_shape(sizes: ConfigDict, devices: int, counted_by: str = "JAX sees") -> tuple[int, ...]:
    """Returns the size of each axis. On one host, a given `mesh.data` may leave devices unused."""
    rest = sizes.fsdp * sizes.tensor
    data = max(1, devices // rest) if sizes.data == -1 else sizes.data
    used = data * rest
    require(
        used == devices or (used < devices and sizes.data != -1 and jax.process_count() == 1),
        f"mesh.data * mesh.fsdp * mesh.tensor is {data} * {sizes.fsdp} * {sizes.tensor} = {used}, "
        f"but {counted_by} {devices} device{'s' if devices > 1 else ''}. Change them to match.",
    )
    return data, sizes.fsdp, sizes.tensor


def _arrange(shape: tuple[int, ...], devices: Sequence[Any]) -> np.ndarray:
    """Lays the devices out so that the slow links between slices fall on the first axes.

    A slice is the GPUs of a node, or the chips of a TPU pod that share an interconnect.
    """
    slices = collections.Counter(getattr(device, "slice_index", 0) for device in devices)
    if len(slices) == 1 or len(set(slices.values())) > 1:  # Unequal nodes make no grid.
        return mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    across: list[int] = []
    for size in shape:
        across.append(math.gcd(size, len(slices) // math.prod(across)))
    within = [size // share for size, share in zip(shape, across, strict=True)]
    return mesh_utils.create_hybrid_device_mesh(
        within, across, devices, allow_split_physical_axes=True
    )


def sharding(mesh: AnyMesh, spec: ParameterSpec | None = None) -> NamedSharding:
    """Splits a parameter by the rules, except along an axis that the devices do not divide.

    With no spec, the array is replicated.
    """
    axes = []
    for name, size in zip(spec.names, spec.shape, strict=True) if spec else ():
        target = RULES.get(name or "")
        axes.append(target if target and size % mesh.shape[target] == 0 else None)
    return NamedSharding(mesh, PartitionSpec(*axes))


def state_shardings(mesh: AnyMesh, state: Any, specs: Any) -> Any:
    """Splits whatever mirrors a parameter, as the optimiser's moments do, like that parameter."""
    by_path = dict(jax.tree.leaves_with_path(specs))

    def place(path: tuple[Any, ...], _: Any) -> NamedSharding:
        tails = (path[i:] for i in range(len(path)))
        return sharding(mesh, next((by_path[tail] for tail in tails if tail in by_path), None))

    return jax.tree.map_with_path(place, state)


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
