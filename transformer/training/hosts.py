"""Connects the processes that train one model, and passes values between them."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from transformer.runtime import prepare_runtime
from transformer.training import clusters
from transformer.training.coordination import fail_together, wait_for_all


def connect(
    coordinator: str | None = None, num_processes: int | None = None, process_id: int | None = None
) -> None:
    """Joins the other hosts: as the arguments say, or else as Slurm or a TPU pod does."""
    prepare_runtime()
    clusters.join(coordinator, num_processes, process_id)
    with fail_together():
        wait_for_all("started")


def is_first() -> bool:
    """Whether this is the first host, which alone writes the config, the metrics and the logs."""
    return jax.process_index() == 0


def from_each(value: Any) -> list[Any]:
    """Returns every host's value, in order. It travels as JSON, so arrays come back as lists."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value, default=lambda x: x.tolist())
    mine = np.frombuffer(text.encode(), np.uint8)
    longest = multihost_utils.process_allgather(np.int32(len(mine))).max()
    padded = np.pad(mine, (0, longest - len(mine)), constant_values=ord(" "))
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def to_one_device(tree: Any) -> Any:
    """Returns whole arrays on this host's first device, however they were split."""
    if jax.process_count() > 1:
        tree = multihost_utils.process_allgather(tree, tiled=True)
    return jax.device_put(tree, jax.local_devices()[0])


def host_map(f: Callable[[Sequence[Any]], list[Any]], examples: Sequence[Any]) -> list[Any]:
    """Returns f(examples), with each host working on a share. Arrays come back as lists."""
    hosts = jax.process_count()
    if hosts == 1:
        return f(examples)
    shares = from_each(f(examples[jax.process_index() :: hosts]))
    return [shares[i % hosts][i // hosts] for i in range(len(examples))]
