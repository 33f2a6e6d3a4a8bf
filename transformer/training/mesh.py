"""The mesh of devices, and the one table that says how arrays are split over it.

One device is a mesh of one, so there is a single path from a laptop to a pod.
"""

from typing import Any

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from transformer.errors import require
from transformer.ops.dispatch import ROW_AXES
from transformer.training.layout import Axes

# An array's axis, by name, and the axis of the mesh that splits it. Any other stays whole.
RULES: dict[str, Any] = {
    "batch": ROW_AXES,
    "embed": "fsdp",
    "heads": "tensor",
    "hidden": "tensor",
    "vocabulary": "tensor",
}


def make_mesh(sizes: ConfigDict) -> Mesh:
    devices, rest = jax.device_count(), sizes.fsdp * sizes.tensor
    data = max(1, devices // rest) if sizes.data == -1 else sizes.data
    used = data * rest
    require(
        used == devices or (used < devices and sizes.data != -1 and jax.process_count() == 1),
        f"mesh.data * mesh.fsdp * mesh.tensor is {data} * {sizes.fsdp} * {sizes.tensor} = {used}, "
        f"but JAX sees {devices} device{'s' * (devices > 1)}. Change them to match.",
    )
    shape, names = (data, sizes.fsdp, sizes.tensor), ("data", "fsdp", "tensor")
    return jax.make_mesh(shape, names, (AxisType.Auto,) * 3, devices=jax.devices()[:used])


def sharding(mesh: Mesh, axes: Axes | None = None) -> NamedSharding:
    """By the rules, but whole along an axis that the devices do not divide. None: replicated."""
    spec = []
    for name, size in zip(axes.names, axes.shape, strict=True) if axes else ():
        target = RULES.get(name or "")
        spec.append(target if target and size % mesh.shape[target] == 0 else None)
    return NamedSharding(mesh, PartitionSpec(*spec))


def state_shardings(mesh: Mesh, state: Any, axes: Any) -> Any:
    """Whatever mirrors a parameter, as the optimiser's moments do, is split like it."""
    by_path = dict(jax.tree.leaves_with_path(axes))

    def place(path: tuple[Any, ...], _: Any) -> NamedSharding:
        tails = (path[i:] for i in range(len(path)))
        return sharding(mesh, next((by_path[tail] for tail in tails if tail in by_path), None))

    return jax.tree.map_with_path(place, state)
