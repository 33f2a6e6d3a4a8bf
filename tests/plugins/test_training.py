"""A plug-in's task, optimiser and schedule in the one loop, held against NumPy."""

import json
import signal

import jax
import numpy as np
import pytest

import transformer
from tests.support import assert_trees_close, metrics_without_timings, small_config
from transformer.data.rows import rows_of_step
from transformer.errors import Interrupted
from transformer.planning.plan import plan
from transformer.plugins import TASKS
from transformer.runs.weights import restore
from transformer.sweeps import grid, seeds
from transformer.sweeps.running import run_sweep
from transformer.training.parameters import initial_params
from transformer.training.step import trainer_for


def by_hand(config, frozen=()):
    """Returns the weights after heavy-ball descent on the loss plus the sown one, and each log."""
    task = TASKS["line"]
    points = task.prepare(config, None).train
    start = initial_params(task.objective(config, None), config.seed)
    weights = {k: np.array([x["kernel"].item(), x["bias"].item()]) for k, x in start.items()}
    velocity, logs = dict.fromkeys(weights, 0), []
    for step in range(1, 7):
        rows = rows_of_step(32, 8, config.seed, step - 1)
        x, y = np.stack([points.x[rows, 0], np.ones(8)], 1), points.y[rows, 0]
        first, error = x @ weights["first"], x @ (weights["first"] + weights["second"]) - y
        logs.append([np.mean(v) for v in (error**2, 0.1 * first**2, x[:, 0], x[:, 0] ** 2)])
        gradients = {"first": (2 * error + 0.2 * first) @ x / 8, "second": 2 * error @ x / 8}
        for name in weights.keys() - set(frozen):
            velocity[name] = 0.5 * velocity[name] + gradients[name]
            weights[name] = weights[name] - 0.1 * 0.5 ** (step // 3) * velocity[name]
    params = {k: {"kernel": x[:1, None], "bias": x[1:]} for k, x in weights.items()}
    return params, np.reshape(logs, (3, 2, 4)).mean(1)


@pytest.mark.parametrize("micro_batch", [8, 3], ids=["whole", "in parts, with padding"])
def test_a_sown_loss_is_added_and_everything_sown_is_logged(line_config, tmp_path, micro_batch):
    config = line_config({"train.micro_batch_tokens": micro_batch})
    transformer.train_and_evaluate(config, "run")
    params, logs = by_hand(config)
    assert_trees_close(transformer.load("run").params, params, atol=1e-5)
    names = "loss", "size", "input/itself", "input/square"
    found = [[x[f"train/{k}"] for k in names] for x in metrics_without_timings(tmp_path / "run")]
    np.testing.assert_allclose(found, logs, atol=1e-5)


def test_what_was_sown_before_a_stop_is_in_the_next_log(line_config, tmp_path):
    transformer.train_and_evaluate(line_config(), "whole")
    with pytest.raises(Interrupted, match="step 3"):
        transformer.train_and_evaluate(
            line_config(), "run", lambda _: signal.raise_signal(signal.SIGTERM)
        )
    arrays = restore(tmp_path / "run" / "checkpoints" / "3" / "training")
    assert "sums-loss" in arrays and not [name for name in arrays if "size" in name]
    transformer.train_and_evaluate(line_config(), "run")
    assert metrics_without_timings(tmp_path / "run") == metrics_without_timings(tmp_path / "whole")


def test_frozen_weights_stay_and_have_no_moments(line_config, tmp_path):
    config = line_config({"train.freeze": "second"})
    transformer.train_and_evaluate(config, "run")
    assert_trees_close(transformer.load("run").params, by_hand(config, ["second"])[0], atol=1e-5)
    names = " ".join(restore(tmp_path / "run" / "checkpoints" / "6" / "training"))
    assert "first" in names and "second" not in names


@pytest.mark.parametrize(
    ("freeze", "message"), [("secnod", "Did you mean second?"), ("*", "Every weight is frozen")]
)
def test_a_pattern_that_freezes_nothing_or_everything_is_refused(line_config, freeze, message):
    with pytest.raises(transformer.UserError, match=message):
        transformer.train_and_evaluate(line_config({"train.freeze": freeze}), "run")


@pytest.mark.slow
def test_one_layer_of_a_stack_is_frozen_under_muon_decay_and_an_average(tmp_path):
    config = small_config(model__encoder_layers=2, train__ema_decay=0.9, train__steps=3)
    config.optimizer.update(name="muon", weight_decay=0.1)
    config.train.freeze = "embeddings, encoder/layer_0"
    transformer.train_and_evaluate(config, tmp_path)
    config.train.steps = 5
    transformer.train_and_evaluate(config, tmp_path)
    model = transformer.load(tmp_path, "last")
    start = initial_params(TASKS[config.task].objective(model.config, model.assets), config.seed)
    for path, is_same in jax.tree.leaves_with_path(
        jax.tree.map(np.array_equal, start, model.params)
    ):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        assert is_same == name.startswith(("embeddings", "encoder/layer_0")), name


def test_a_loss_over_the_whole_batch_is_never_split(line_config, tmp_path, monkeypatch):
    config = line_config({"train.micro_batch_tokens": 2})
    monkeypatch.setattr(type(TASKS["line"].objective(config, None)), "is_separable", False)
    assert plan(config, "t4", estimate=True)["micro_batches"] == 1
    transformer.train_and_evaluate(config, "run")
    assert transformer.load("run").config.train.micro_batch_tokens == 8


def test_a_sweep_over_traced_fields_compiles_once_and_ranks_by_the_tasks_metric(line_config):
    trainer_for.cache_clear()
    sweep = grid({"line.scale": [0.01, 1.0], "optimizer.momentum": [0.0, 0.5]}) * seeds(2)
    ranking = run_sweep(line_config(), sweep, "sweep").ranking
    errors = [row["error"] for row in ranking.results]
    assert errors == sorted(errors) and len(set(errors)) == 4 and "mean error" in ranking.render()
    assert ranking.results[0]["fields"]["line.scale"] == 1 and trainer_for.cache_info().misses == 1


def test_it_is_planned_fine_tuned_and_scored_on_dev_only(line_config, command):
    assert plan(line_config(), "t4", estimate=True)["flops"] == 6 * 2 * 6 * 8
    before = transformer.train_and_evaluate(line_config(), "run")["dev/error"]
    after = transformer.train_and_evaluate(line_config({"train.init_from": "run"}), "tuned")
    assert after["dev/error"] != before
    assert json.loads(command("evaluate", "tuned", "--json")[1])["parent"]["steps"] == [6]
    status, _, error = command("evaluate", "run", "--split", "test")
    assert status == 2 and "dev set only" in error
