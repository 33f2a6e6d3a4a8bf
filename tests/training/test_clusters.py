"""Finding hosts and laying out their devices, with stand-ins for Slurm, GPUs and TPUs."""

import dataclasses
import os

import jax
import numpy as np
import pytest

from tests.support import devices, free_port, small_config, small_flags, spawn
from transformer.errors import UserError
from transformer.training import clusters
from transformer.training.hosts import fail_together
from transformer.training.mesh import make_mesh

EIGHT = "0,1,2,3,4,5,6,7"


@pytest.fixture
def joined(monkeypatch):
    """The options of each call that would have started `jax.distributed`."""
    for name in list(os.environ):
        if name.startswith(("SLURM_", "TPU_", "MEGASCALE_", "CUDA_")):
            monkeypatch.delenv(name)
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: calls.append(options))
    return calls


def join_under_slurm(monkeypatch, visible, per_node, local_id, **more):
    fields = {"STEP_NUM_TASKS": 16, "STEP_TASKS_PER_NODE": per_node, "LOCALID": local_id} | more
    for name, value in fields.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    clusters.join(None, None, None)


SRUN = {
    "a task a node": ((EIGHT, "1(x2)", 0), {}, list(range(8))),
    "a task a GPU": ((EIGHT, "8(x2)", 5), {}, [5]),
    "two tasks a node": ((EIGHT, "2(x2)", 1), {}, [4, 5, 6, 7]),
    "--gpus-per-task=1": (("5", "8(x2)", 5), {"GPUS_PER_TASK": 1}, [0]),
    "--gpus-per-task=h100:2": (("2,3", "2(x2)", 1), {"GPUS_PER_TASK": "h100:2"}, [0, 1]),
    "--gpus-per-task=1 --gpu-bind=none": ((EIGHT, "8", 5), {"GPUS_PER_TASK": 1}, [5]),
    "--gpu-bind=single:1": (("0", "8(x2)", 5), {}, [0]),
    "--gpu-bind=per_task:2": (("0,1", "2", 1), {"TRES_BIND": "gres/gpu:per_task:2"}, [0, 1]),
    "--tres-per-task": (("0,1", "2", 1), {"TRES_PER_TASK": "cpu=8,gres/gpu=2"}, [0, 1]),
    "--gpu-bind=closest": (("0,1,2,3", "2", 1), {"GPUS_ON_NODE": 8}, [0, 1, 2, 3]),
    "a last node with fewer tasks": ((EIGHT, "8(x2),4", 3), {"NODEID": 2}, [6, 7]),
    "no list of GPUs": ((None, "1(x2)", 0), {"GPUS_ON_NODE": 4}, [0, 1, 2, 3]),
    "no GPUs": (("", "2", 1), {}, None),
    "GPUs that Slurm hides": (("NoDevFiles", "2", 1), {}, None),
    "GPUs that the user hides": (("-1", "2", 1), {}, None),
}


@pytest.mark.parametrize(("task", "more", "expected"), SRUN.values(), ids=SRUN)
def test_a_slurm_task_takes_its_share_of_the_gpus(joined, monkeypatch, task, more, expected):
    join_under_slurm(monkeypatch, *task, **more)
    assert joined == [{"local_device_ids": expected, "cluster_detection_method": "slurm"}]


@pytest.mark.parametrize("tasks", [3, 16])
def test_tasks_that_cannot_share_the_gpus_evenly_are_refused(joined, monkeypatch, tasks):
    with pytest.raises(UserError, match=f"{tasks} tasks on this node cannot share its 8 GPUs"):
        join_under_slurm(monkeypatch, EIGHT, f"{tasks}(x2)", 0)
    assert not joined


def test_two_processes_find_each_other_as_slurm_describes_them(tmp_path):
    job = {"JOB_ID": 7, "STEP_NODELIST": "127.0.0.1", "NTASKS": 2, "STEP_NUM_TASKS": 2}
    job |= {"STEP_TASKS_PER_NODE": "1(x2)", "LOCALID": 0}
    shared = devices(2) | {"JAX_COORDINATOR_PORT": str(free_port())}
    tasks = []
    for i in range(2):
        slurm = {f"SLURM_{name}": str(x) for name, x in (job | {"PROCID": i, "NODEID": i}).items()}
        flags = small_flags(train__steps=2, mesh__tensor=2)
        env = shared | slurm | {"JAX_PARTITION_INDEX": str(i)}
        tasks.append(spawn("train", *flags, "--workdir", tmp_path / "a [b]", env=env, text=True))
    logs = [task.communicate(timeout=200)[1] for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0], logs
    assert "on 4 x cpu" in logs[0]


TPUS = {
    "no libtpu": (None, {"TPU_WORKER_HOSTNAMES": "a,b"}, False),
    "one host": ("tpu,cpu", {"TPU_WORKER_HOSTNAMES": "localhost"}, False),
    "a notebook": ("tpu,cpu", {"TPU_PROCESS_ADDRESSES": "local"}, False),
    "a pod": ("tpu,cpu", {"TPU_WORKER_HOSTNAMES": "a,b"}, True),
    "two slices": ("tpu,cpu", {"TPU_WORKER_HOSTNAMES": "a", "MEGASCALE_NUM_SLICES": "2"}, True),
    "only the metadata can tell": ("tpu,cpu", {}, True),
}


@pytest.fixture
def platforms():
    before = jax.config.values["jax_platforms"]
    yield lambda names: jax.config.update("jax_platforms", names)
    jax.config.update("jax_platforms", before)


@pytest.mark.parametrize(("names", "variables", "joins"), TPUS.values(), ids=TPUS)
def test_only_a_tpu_pod_is_joined(joined, platforms, monkeypatch, names, variables, joins):
    platforms(names)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    clusters.join(None, None, None)
    assert bool(joined) == joins


def test_a_tpu_host_for_which_jax_finds_no_pod_goes_on_alone(joined, platforms, monkeypatch):
    def no_pod():
        joined.append("asked")
        raise ValueError("coordinator_address should be defined.")

    platforms("tpu,cpu")
    monkeypatch.setattr(jax.distributed, "initialize", no_pod)
    clusters.join(None, None, None)
    assert joined == ["asked"]


def test_a_host_of_a_pod_that_was_not_joined_is_refused(monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 4)
    with pytest.raises(UserError, match=r"one of 4 hosts.*--coordinator"), fail_together():
        pass


@dataclasses.dataclass(frozen=True)
class Chip:
    id: int
    slice_index: int
    platform: str = "gpu"
    device_kind: str = "NVIDIA H100 80GB HBM3"
    coords: tuple[int, ...] = ()
    core_on_chip: int = 0
    process_index: int = 0


def slices_of(chips, **sizes):
    """The slice of each place in the mesh, which must hold every chip once."""
    mesh = make_mesh(small_config(**{f"mesh__{k}": v for k, v in sizes.items()}).mesh, chips)
    assert sorted(chip.id for chip in mesh.devices.flat) == list(range(len(chips)))
    return np.vectorize(lambda chip: chip.slice_index)(mesh.devices)


def crosses_slices(slices):
    """For data, fsdp and tensor: whether some group along that axis spans several slices."""
    return [bool(np.ptp(slices, axis=axis).any()) for axis in range(3)]


@pytest.mark.parametrize("node_of", [lambda i: i // 8, lambda i: i % 2], ids=["block", "cyclic"])
@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({}, [True, False, False]),
        ({"fsdp": 4, "tensor": 2}, [True, False, False]),
        ({"fsdp": 4, "tensor": 4}, [False, True, False]),
    ],
)
def test_two_gpu_nodes_are_crossed_by_the_quietest_axis(node_of, sizes, expected):
    chips = [Chip(i, node_of(i)) for i in range(16)]
    assert crosses_slices(slices_of(chips, **sizes)) == expected


def test_nodes_with_unequal_numbers_of_gpus_and_a_process_for_each():
    assert slices_of([Chip(i, i // 8) for i in range(12)], tensor=4).shape == (3, 1, 4)


def test_two_tpu_slices():
    chips = [Chip(i, i // 8, "tpu", "TPU v4", (i % 2, i // 2 % 2, i // 4 % 2)) for i in range(16)]
    assert crosses_slices(slices_of(chips, fsdp=4, tensor=2)) == [True, False, False]
