"""Finds the other hosts of a job: under Slurm, on a TPU pod, or where the user says."""

import os
import re
from pathlib import Path

import jax

from transformer.errors import require
from transformer.runtime import listed_gpus


def join(coordinator: str | None, num_processes: int | None, process_id: int | None) -> None:
    """Starts `jax.distributed` if this process is one of several."""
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
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        jax.distributed.initialize(local_device_ids=_slurm_gpus(), cluster_detection_method="slurm")
    elif _may_be_a_tpu_pod():
        try:
            jax.distributed.initialize()
        except (ValueError, OSError):
            # JAX found no pod. If there is one after all, `fail_together` refuses to go on.
            return


def _slurm_gpus() -> list[int] | None:
    """Returns this task's share of the GPUs that it sees. JAX would take only SLURM_LOCALID's."""
    visible = _visible_gpus()
    if not visible or os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    tasks = _tasks_on_this_node()
    per_task = _gpus_per_task()
    binding = os.environ.get("SLURM_GPU_BIND", "") + os.environ.get("SLURM_TRES_BIND", "")
    sees_only_its_own = (
        visible <= max(1, per_task)
        or re.search("(per_task|single|map_gpu|mask_gpu):", binding)
        or str(visible * tasks) == os.environ.get("SLURM_GPUS_ON_NODE")
    )
    if sees_only_its_own:
        return list(range(visible))
    require(
        bool(per_task) or visible % tasks == 0,
        f"The {tasks} tasks on this node cannot share its {visible} GPUs evenly. Ask Slurm for one "
        "task a node, or one task a GPU.",
    )
    share = per_task or visible // tasks
    first = int(os.environ["SLURM_LOCALID"]) * share % visible
    return list(range(first, first + share))


def _gpus_per_task() -> int:
    """Reads the count in "2", "h100:2" or "cpu=8,gres/gpu=2". Returns 0 if the job gives none."""
    resources = os.environ.get("SLURM_TRES_PER_TASK", "").split(",")
    said = os.environ.get("SLURM_GPUS_PER_TASK") or next((x for x in resources if "gpu" in x), "")
    count = re.search(r"(?:^|[:=])(\d+)$", said)
    return int(count[1]) if count else 0


def _visible_gpus() -> int:
    for name in "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES":
        if (count := listed_gpus(name)) is not None:
            return count
    return int(os.environ.get("SLURM_GPUS_ON_NODE") or len(list(Path("/dev").glob("nvidia[0-9]*"))))


def _tasks_on_this_node() -> int:
    """Reads this node's number of tasks from Slurm's list, in which "8(x2),4" is 8, 8 and 4."""
    listed = os.environ.get("SLURM_STEP_TASKS_PER_NODE") or os.environ.get("SLURM_TASKS_PER_NODE")
    if not listed:
        nodes = os.environ.get("SLURM_STEP_NUM_NODES") or os.environ.get("SLURM_NNODES") or 1
        return max(1, int(os.environ["SLURM_STEP_NUM_TASKS"]) // int(nodes))
    found = re.findall(r"(\d+)(?:\(x(\d+)\))?", listed)
    counts = [int(count) for count, nodes in found for _ in range(int(nodes or 1))]
    return counts[int(os.environ.get("SLURM_NODEID", 0))]


def _may_be_a_tpu_pod() -> bool:
    """Whether the environment suggests a pod. Once JAX has its devices, it is too late to join."""
    # On being imported, JAX names the TPU platform if it finds both the chips and libtpu.
    if "tpu" not in (jax.config.values["jax_platforms"] or ""):
        return False
    listed = os.environ.get("TPU_PROCESS_ADDRESSES") or os.environ.get("TPU_WORKER_HOSTNAMES")
    return not listed or "," in listed or int(os.environ.get("MEGASCALE_NUM_SLICES") or 1) > 1
