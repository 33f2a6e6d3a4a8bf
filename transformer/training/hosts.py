"""Several processes training one model, through `jax.distributed`."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from transformer.errors import require
from transformer.runtime import prepare_runtime


def connect(
    coordinator: str | None = None, num_processes: int | None = None, process_id: int | None = None
) -> None:
    """Joins the other hosts: as the arguments say, or else as Slurm or a TPU pod does."""
    prepare_runtime()
    given = [value is not None for value in (coordinator, num_processes, process_id)]
    if any(given):
        require(all(given), "Give --coordinator, --num-processes and --process-id together.")
        require(
            0 <= (process_id or 0) < (num_processes or 0),
            f"--process-id counts from 0, so it must be below --num-processes ({num_processes}).",
        )
        jax.distributed.initialize(
            coordinator, num_processes, process_id, cluster_detection_method="deactivate"
        )
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1 or _has_tpus():
        jax.distributed.initialize()


def is_first() -> bool:
    """The first host alone writes the config, the metrics and the logs."""
    return jax.process_index() == 0


def wait_for_all(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def to_one_device(tree: Any) -> Any:
    """Whole arrays on this host's first device, however they were split."""
    if jax.process_count() > 1:
        tree = multihost_utils.process_allgather(tree, tiled=True)
    return jax.device_put(tree, jax.local_devices()[0])


def spread(f: Callable[[Sequence[Any]], list[Any]], examples: Sequence[Any]) -> list[Any]:
    """f(examples), with each host working on a share. Arrays come back as lists."""
    hosts = jax.process_count()
    if hosts == 1:
        return f(examples)
    results = json.dumps(f(examples[jax.process_index() :: hosts]), default=lambda x: x.tolist())
    mine = np.frombuffer(results.encode(), np.uint8)
    longest = multihost_utils.process_allgather(np.int32(len(mine))).max()
    padded = np.pad(mine, (0, longest - len(mine)), constant_values=ord(" "))
    shares = [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]
    return [shares[i % hosts][i // hosts] for i in range(len(examples))]


def _has_tpus() -> bool:
    """By the chips on the bus: asking JAX for its devices would be too late to join the others."""
    from jax._src import hardware_utils

    return hardware_utils.num_available_tpu_chips_and_device_id()[0] > 0
