"""Both examples, installed beside the package, through the commands that a user types."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import transformer
from transformer.cli.main import main
from transformer.config import load_config, with_changes
from transformer.errors import Interrupted
from transformer.runs.metrics import read_metrics
from transformer.sweeps import grid
from transformer.sweeps.plan import plan
from transformer.training.resolve import resolved

CONFIGS = Path(__file__).parents[1] / "configs"
SHORT = {"train.steps": 60, "train.log_every": 20, "optimizer.warmup_steps": 10}
# Each example's criterion, a field to sweep, and whatever else makes it quick.
EXAMPLES = {
    "moe": ("bleu", "model.balance_weight=0.01,1", {"decode.beam_size": 1, "model.d_ff": 64}),
    "sorting": ("sorted", "optimizer.learning_rate=0.01,0.001", {"data.max_length": 8}),
}


def losses(run):
    lines = read_metrics(run / "metrics.jsonl")
    return [{k: x for k, x in line.items() if k != "train/tokens_per_second"} for line in lines]


@pytest.fixture(scope="module", params=EXAMPLES)
def trained(request, tmp_path_factory):
    """An example's name, its flags, and a run of it."""
    name, run = request.param, tmp_path_factory.mktemp("examples") / "whole"
    fields = (SHORT | EXAMPLES[name][2]).items()
    flags = [f"--config={CONFIGS / name}.py", *(f"--config.{k}={x}" for k, x in fields)]
    main(["train", *flags, f"--workdir={run}"])
    return name, flags, run


def test_it_learns_and_resumes_bit_for_bit(trained, tmp_path):
    name, flags, whole = trained
    config = with_changes(load_config(CONFIGS / f"{name}.py"), SHORT | EXAMPLES[name][2])
    with pytest.raises(Interrupted, match="step 21"):
        transformer.train_and_evaluate(
            config, tmp_path, lambda _: signal.raise_signal(signal.SIGTERM)
        )
    main(["train", *flags, f"--workdir={tmp_path}"])
    first, *_, last = losses(tmp_path)
    assert losses(tmp_path) == losses(whole) and last["train/loss"] < 0.7 * first["train/loss"]
    weights = (transformer.load(run).params for run in (whole, tmp_path))
    jax.tree.map(np.testing.assert_array_equal, *weights)


def test_its_entry_point_lets_another_process_evaluate_it(trained, tmp_path):
    name, _, run = trained
    command = sys.executable, "-m", "transformer", "evaluate", run, "--json"
    report, criterion = (
        json.loads(subprocess.check_output(command, cwd=tmp_path)),
        EXAMPLES[name][0],
    )
    assert report[criterion] == pytest.approx(losses(run)[-1][f"dev/{criterion}"])
    assert report[f"{criterion}_interval"][0] <= report[criterion]


def test_it_is_swept_and_its_trials_are_compared(trained, tmp_path, capsys):
    name, flags, run = trained
    criterion, axis, _ = EXAMPLES[name]
    main(["sweep", *flags, "--grid", axis, "--grid", "seed=0,1", f"--workdir={tmp_path}", "--json"])
    ranked = json.loads(capsys.readouterr().out)["rows"]
    assert [len(row["runs"]) for row in ranked] == [2, 2]
    assert ranked[0][criterion] >= ranked[1][criterion]
    assert losses(run)[-1][f"dev/{criterion}"] in [x[f"{criterion}_by_seed"][0] for x in ranked]

    main(["compare", *ranked[0]["runs"], *ranked[1]["runs"], "--json"])
    compared = json.loads(capsys.readouterr().out)["rows"]
    assert [x[criterion] for x in compared] == pytest.approx([x[criterion] for x in ranked])
    assert list(compared[1]["fields"]) == [axis.partition("=")[0]]
    assert compared[1]["verdict"] in ("worse", "within noise")


def test_the_balance_loss_and_each_experts_load_are_logged(trained):
    name, _, run = trained
    for line in losses(run):
        load = [x for key, x in line.items() if key.startswith("train/load/expert_")]
        if name == "sorting":
            assert not load and "train/balance" not in line
        else:  # Each of two layers adds 0.01 when it is balanced, and at most twice that.
            assert len(load) == 4 and sum(load) == pytest.approx(1, rel=1e-4)
            assert 0.019 < line["train/balance"] < 0.04


@pytest.mark.parametrize("trained", ["moe"], indirect=True)
def test_fine_tuning_takes_the_parents_layer_and_keeps_a_field_of_it_that_was_set(trained):
    changes = {"train.init_from": str(trained[2]), "model.balance_weight": 0.5, "model.experts": 9}
    model = resolved(with_changes(load_config("tiny"), changes)).model
    assert (model.layer, model.experts, model.balance_weight) == ("moe", 4, 0.5)


def test_a_sweep_over_layers_and_experts_trains_the_standard_layer_once(tmp_path):
    sweep = grid({"model.layer": ["standard", "moe"], "model.experts": [2, 4]})
    names = [trial.name for trial in plan(load_config("tiny"), sweep, tmp_path, {})]
    assert names == ["layer=standard,experts=2", "layer=moe,experts=2", "layer=moe,experts=4"]
    with pytest.raises(transformer.UserError, match="layer=standard, nothing reads"):
        plan(load_config("tiny"), grid({"model.experts": [2, 4]}), tmp_path, {})
