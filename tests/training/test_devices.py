"""Any mesh, and any number of processes, trains the model that one device does."""

import json
import signal
import subprocess
import sys
import time

import pytest

import transformer
from tests.support import (
    assert_trees_close,
    devices,
    metrics_without_timings,
    small_config,
    small_flags,
    spawn,
    start_pair,
)
from transformer.runs.metrics import read_metrics

MESHES = {
    "data": {},
    "fsdp": {"mesh__fsdp": 8},
    "tensor": {"mesh__tensor": 8},
    "mixed": {"mesh__fsdp": 2, "mesh__tensor": 2, "model__remat": True},
}
EIGHT_HEADS = {"model__num_heads": 8}


def train(workdir, count, **changes):
    process = spawn("train", *small_flags(**changes), "--workdir", workdir, env=devices(count))
    assert process.communicate() and process.returncode == 0


def assert_same_run(a, b):
    assert_trees_close(metrics_without_timings(a), metrics_without_timings(b), rtol=1e-4)
    assert_trees_close(*(transformer.load(run, "last").params for run in (a, b)), atol=2e-4)


def test_every_mesh_equals_one_device_and_resumes_from_another(tmp_path):
    """One run goes from one device through each mesh and back, two steps on each."""
    settings = EIGHT_HEADS | {"train__eval_every": 2}
    transformer.train_and_evaluate(small_config(train__steps=12, **settings), tmp_path / "one")
    transformer.train_and_evaluate(small_config(train__steps=2, **settings), tmp_path / "relay")
    for i, mesh in enumerate(MESHES.values()):
        train(tmp_path / "relay", 8, train__steps=4 + 2 * i, **settings, **mesh)
    transformer.train_and_evaluate(small_config(train__steps=12, **settings), tmp_path / "relay")
    assert_same_run(tmp_path / "one", tmp_path / "relay")


@pytest.mark.slow
@pytest.mark.parametrize("mesh", MESHES)
def test_a_mesh_equals_one_device_from_the_start_with_muon(tmp_path, mesh):
    settings = EIGHT_HEADS | {"optimizer__name": "muon", "train__micro_batch_tokens": 64}
    transformer.train_and_evaluate(small_config(**settings), tmp_path / "one")
    train(tmp_path / "eight", 8, **settings, **MESHES[mesh])
    assert_same_run(tmp_path / "one", tmp_path / "eight")


def test_fsdp_holds_an_eighth_of_the_state_on_each_device():
    code = """
import json, math, jax
from types import SimpleNamespace
from transformer.config import load_config, with_changes
from transformer.plugins import TASKS
from transformer.training import mesh, optimizer, step
config = with_changes(load_config("base"), {"mesh.fsdp": 8, "optimizer.learning_rate": 0.001})
objective = TASKS["translation"].objective(config, SimpleNamespace(size=36_992, bos_id=1))
trainer = step.Trainer(objective, optimizer.OptimizerSpec.of(config), mesh.make_mesh(config.mesh))
state = jax.tree.leaves(trainer.abstract_state)
print(json.dumps([[x.size, math.prod(x.sharding.shard_shape(x.shape))] for x in state]))
"""
    sizes = json.loads(subprocess.check_output([sys.executable, "-c", code], env=devices(8)))
    whole, share = map(sum, zip(*sizes, strict=True))
    assert whole > 3 * 63e6 and share / whole == pytest.approx(1 / 8, rel=0.01)


def test_two_processes_equal_one_and_a_sigterm_to_either_saves_both(tmp_path):
    settings, run = {"train__log_every": 1, "mesh__fsdp": 2}, tmp_path / "two"
    first, second = start_pair(run, **settings, train__steps=100_000)
    while not read_metrics(run / "metrics.jsonl") and second.poll() is None:
        time.sleep(0.05)
    second.send_signal(signal.SIGTERM)
    assert b"The same command resumes" in first.communicate()[1]
    assert second.communicate() and (first.returncode, second.returncode) == (130, 130)

    steps = read_metrics(run / "metrics.jsonl")[-1]["step"] + 2
    assert (run / "checkpoints" / str(steps - 2)).is_dir()
    outputs = [process.communicate() for process in start_pair(run, **settings, train__steps=steps)]
    assert b"Best dev BLEU" in outputs[0][0] and b"BLEU" not in outputs[1][0]
    transformer.train_and_evaluate(
        small_config(train__steps=steps, train__log_every=1), tmp_path / "one"
    )
    assert_same_run(tmp_path / "one", run)


def test_a_mesh_that_the_devices_do_not_fill_is_refused(tmp_path):
    with pytest.raises(transformer.UserError, match="JAX sees 1 device"):
        transformer.train_and_evaluate(small_config(mesh__fsdp=4), tmp_path / "run")
    assert not (tmp_path / "run").exists()
