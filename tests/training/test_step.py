import math

import jax
import numpy as np
import pytest

import transformer
from tests.support import assert_trees_close, metrics_without_timings, small_config
from transformer.config import load_config, with_changes
from transformer.models.weights import ParameterSpec
from transformer.training.optimizer import OptimizerSpec, hyperparameters, muon
from transformer.training.resolve import resolved


def rates(steps, **changes):
    config = resolved(with_changes(load_config("base"), changes))
    return [float(OptimizerSpec.of(config).rate(step, hyperparameters(config))) for step in steps]


def test_the_default_schedule_is_the_papers_formula():
    steps = [1, 100, 3999, 4000, 4001, 100_000]
    expected = [512**-0.5 * min(step**-0.5, step * 4000**-1.5) for step in steps]
    assert rates(steps) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("schedule", "quarter"), [("linear", 0.75), ("cosine", (1 + math.sqrt(0.5)) / 2)]
)
def test_decay_runs_from_the_peak_towards_zero(schedule, quarter):
    changes = {"optimizer.schedule": schedule, "optimizer.learning_rate": 1.0, "train.steps": 7999}
    found = rates([2000, 4000, 5000, 6000, 7999], **changes)
    assert found == pytest.approx([0.5, 1, quarter, 0.5, 0], abs=3e-4)


def test_muon_orthogonalises_each_layers_matrices_and_leaves_the_rest_to_adam():
    axes = {
        "query": ParameterSpec("matrix", ("layer", "embed", "heads", "size"), (2, 16, 4, 2), 1),
        "output": ParameterSpec("matrix", ("layer", "heads", "size", "embed"), (2, 4, 2, 16), 1, 2),
        "table": ParameterSpec("table", ("vocabulary", "embed"), (20, 16)),
        "gain": ParameterSpec("vector", ("layer", "embed"), (2, 16), 1),
    }
    rng, config = np.random.default_rng(0), small_config(optimizer__name="muon")
    gradients = jax.tree.map(lambda a: rng.normal(size=a.shape).astype("f4"), axes)
    zeros = jax.tree.map(np.zeros_like, gradients)
    optimizer = muon(1.0, config.optimizer, axes)
    updates, _ = jax.jit(optimizer.update)(gradients, optimizer.init(zeros), zeros)
    for matrices in updates["query"].reshape(2, 16, 8), updates["output"].reshape(2, 8, 16):
        singular = np.linalg.svd(matrices, compute_uv=False) / (0.2 * 16**0.5)
        assert 0.6 < singular.min() <= singular.max() < 1.25
    for name in "table", "gain":
        sizes = -np.sign(gradients[name]) * np.array(updates[name])  # Adam's first step: all alike.
        assert 0 < sizes.min() == pytest.approx(sizes.max(), rel=1e-3)


def test_accumulated_gradients_equal_the_whole_batchs_with_rdrop(tmp_path):
    for name, tokens in ("whole", 512), ("parts", 192):  # 8 rows as 3 x 3, one of them padding.
        config = small_config(train__micro_batch_tokens=tokens, train__rdrop=1.0)
        transformer.train_and_evaluate(config, tmp_path / name)
    whole, parts = (metrics_without_timings(tmp_path / name) for name in ("whole", "parts"))
    assert_trees_close(whole, parts, rtol=1e-4)
    assert_trees_close(*(transformer.load(tmp_path / n).params for n in ("whole", "parts")), 1e-4)


def test_a_run_with_an_average_is_loaded_with_it(tmp_path):
    every = {"train__steps": 3, "train__checkpoint_every": 1}
    transformer.train_and_evaluate(small_config(**every), tmp_path / "plain")
    transformer.train_and_evaluate(
        small_config(**every | {"train__steps": 2}, train__ema_decay=0.5), tmp_path / "ema"
    )
    transformer.train_and_evaluate(small_config(**every, train__ema_decay=0.5), tmp_path / "ema")
    steps = [transformer.load(tmp_path / "plain", step).params for step in (1, 2, 3)]
    expected = jax.tree.map(lambda a, b, c: (a + 2 * b + 4 * c) / 7, *jax.device_get(steps))
    assert_trees_close(transformer.load(tmp_path / "ema", "last").params, expected, atol=1e-5)


def test_a_profile_names_the_models_parts(tmp_path):
    transformer.train_and_evaluate(small_config(train__steps=8, train__profile_steps=2), tmp_path)
    [trace] = (tmp_path / "tensorboard").rglob("*.xplane.pb")
    assert b"cross_attention" in trace.read_bytes()
