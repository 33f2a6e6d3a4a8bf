"""Meshes of GPUs that are described and not present. XLA can compile for them, but run nothing."""

import dataclasses
import re
from typing import Any

import jax
from jax.experimental import topologies
from jax.extend.mlir import ir
from jax.sharding import AbstractDevice, AbstractMesh, Mesh
from ml_collections import ConfigDict

from transformer.cards import CARDS, Card
from transformer.errors import require
from transformer.training.mesh import AXES, AXIS_TYPES, make_mesh, mesh_shape

MOST_DEVICES = 4096
PER_HOST = 8
# Autotuning times each kernel's variants, which needs the card.
WITHOUT_AUTOTUNING: dict[str, Any] = {"xla_gpu_autotune_level": 0}


@dataclasses.dataclass(frozen=True)
class Hardware:
    """A number of cards of one kind."""

    name: str
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Hardware":
        """Reads a name such as "t4" or "h100x8"."""
        parts = re.fullmatch(r"(.*?)(?:(?<!rt)x([0-9]{1,9}))?", text.strip().lower(), re.DOTALL)
        assert parts  # The first group takes anything.
        name, count = parts[1], int(parts[2] or 1)
        choices = f"{', '.join(CARDS)}. For several cards, add their number, as in h100x8"
        require(name in CARDS, f"--hardware cannot be {text!r}. Choose from {choices}.")
        require(1 <= count <= MOST_DEVICES, f"--hardware takes 1 to {MOST_DEVICES:,} cards.")
        return cls(name, count)

    def __str__(self) -> str:
        return f"{self.name}x{self.count}"

    @property
    def card(self) -> Card:
        return CARDS[self.name]

    def abstract_mesh(self, sizes: ConfigDict) -> AbstractMesh:
        """Returns the config's mesh, for shapes and shardings only. This needs no CUDA."""
        shape = mesh_shape(sizes, self.count, counted_by=f"{self} has")
        device = AbstractDevice(self.card.kind, self.card.cores, "gpu")
        return AbstractMesh(shape, AXES, AXIS_TYPES, abstract_device=device)

    def compilable_mesh(self, sizes: ConfigDict) -> Mesh:
        """Returns the config's mesh, to compile for. This needs JAX's CUDA plugin."""
        jax.devices()  # This registers the plugin.
        hosts = -(-self.count // PER_HOST)
        topology = f"{hosts}x1x{min(self.count, PER_HOST)}"  # Slices, hosts in each, and cards.
        options = {"target_config": _target_config(self.card), "topology": topology}
        described: Any = topologies.get_topology_desc(platform="cuda", **options)
        return make_mesh(sizes, described.devices[: self.count])


def compiled_bytes(lowered: jax.stages.Lowered) -> int:
    """Returns the memory that XLA lays out for a program on each device of a described mesh."""
    stand_in_for_cudnn(lowered)
    memory: Any = lowered.compile(WITHOUT_AUTOTUNING).memory_analysis()
    new_outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes + new_outputs


def stand_in_for_cudnn(lowered: jax.stages.Lowered) -> None:
    """Renames cuDNN's calls, in place, to one that does nothing, with the same inputs and outputs.

    From jax 0.12 on, XLA has cuDNN build its kernels while compiling, which needs NVIDIA's driver.
    """

    def rename(operation: Any) -> Any:
        fields = operation.attributes
        if "call_target_name" in fields and fields["call_target_name"].value.startswith("__cudnn"):
            fields["call_target_name"] = ir.StringAttr.get("AllocateBuffer")
            del fields["backend_config"]
        return ir.WalkResult.ADVANCE

    module: Any = lowered.compiler_ir()
    with module.context:
        module.operation.walk(rename)


def _target_config(card: Card) -> str:
    """Returns the card as the text of XLA's `GpuTargetConfigProto`.

    The clock, the cache and the number of arithmetic units only guide XLA's fusions, and are
    typical values. So are the versions of CUDA and cuDNN, whichever are installed.
    """
    major, minor = card.capability.split(".")
    extension = "feature_extension: ACCELERATED_FEATURES" if major == "9" else ""
    reserved = 1 if int(major) >= 8 else 0  # KiB of shared memory that the driver keeps.
    return f"""
    gpu_device_info {{
      name: "{card.kind}"
      cuda_compute_capability {{ major: {major} minor: {minor} {extension} }}
      device_memory_size: {card.memory}
      memory_bandwidth: {card.bandwidth:.0f}
      core_count: {card.cores}
      threads_per_core_limit: {card.threads}
      shared_memory_per_core: {card.shared_memory * 1024}
      shared_memory_per_block_optin: {(card.shared_memory - reserved) * 1024}
      shared_memory_per_block: 49152
      threads_per_warp: 32  threads_per_block_limit: 1024
      registers_per_core_limit: 65536  registers_per_block_limit: 65536
      block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
      clock_rate_ghz: 1.7  l2_cache_size: 41943040  fpus_per_core: 128
      driver_version: "13.0.0"  runtime_version: "13.0.0"
      compile_time_toolkit_version: "13.0.0"  dnn_version: "9.19.0"
    }}
    platform_name: "CUDA"
    dnn_version_info {{ major: 9 minor: 19 }}
    device_description_str: "{card.kind}"
    """
