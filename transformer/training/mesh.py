"""The mesh of devices, and the one table that says how arrays are split over it.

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

from transformer.errors import require
from transformer.models.weights import ParameterSpec
from transformer.ops.dispatch import ROW_AXES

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
