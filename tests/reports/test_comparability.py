"""Runs are compared under one measure, and on their task's own criterion."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import transformer
from tests.support import small_config
from transformer import UserError
from transformer.config import with_changes
from transformer.plugins import TASKS
from transformer.reports.compare_runs import compare
from transformer.sweeps import grid
from transformer.sweeps.running import run_sweep
from transformer.tasks import classification


def sentences(count, seed):
    words = np.random.default_rng(seed).choice(list("abcdefghijklmnop"), (count, 8))
    return [" ".join(row) for row in words]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    text = tmp_path_factory.mktemp("text") / "text.txt"
    text.write_text("\n".join(sentences(300, 0)))
    return small_config(task="language_model", data__train=str(text), data__tokenizer="words")


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm") / "run"
    transformer.train_and_evaluate(config, folder)
    return folder


def copy_with(run, folder, **data):
    copy = shutil.copytree(run, folder / "copy")
    saved = json.loads((copy / "config.json").read_text())
    saved["data"].update(data)
    (copy / "config.json").write_text(json.dumps(saved))
    return copy


@pytest.mark.parametrize("field", ["min_context", "max_length"])
def test_the_same_weights_under_another_measure_are_refused_or_scored_alike(run, tmp_path, field):
    runs = [run, copy_with(run, tmp_path, **{field: 16})]
    with pytest.raises(UserError, match=f"--config.data.{field}=VALUE"):
        compare(runs)
    alike = compare(runs, overrides={f"data.{field}": 16}).results[1]
    assert (alike["difference"], alike["verdict"]) == (0, "within noise")


def test_counts_have_no_context_to_agree_in_and_one_seed_is_not_enough_against_them(
    config, run, tmp_path
):
    for seed in 0, 1:
        counted = with_changes(config, {"model.architecture": "ngram", "seed": seed})
        transformer.train_and_evaluate(counted, tmp_path / str(seed))
    table = compare([tmp_path / "0", tmp_path / "1", copy_with(run, tmp_path, min_context=16)])
    assert [row["verdict"] for row in table.results[1:]] == ["within noise", "needs seeds"]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "ranked"), [("language_model", True), ("masked_lm", False)])
def test_a_longer_row_is_another_language_model_but_another_test_of_a_masked_one(
    config, tmp_path, task, ranked
):
    sweep = grid({"data.max_length": [16, 32]})
    ranking, trials, _ = run_sweep(with_changes(config, {"task": task}), sweep, tmp_path)
    assert (ranking.reference is not None) == ranked and "data.max_length" in str(ranking)
    if not ranked:
        with pytest.raises(UserError, match=r"data\.max_length"):
            compare([trial.folder.path for trial in trials])


def test_a_classifier_chosen_by_its_loss_has_the_interval_and_the_test_of_the_loss(
    tmp_path, monkeypatch
):
    metrics = classification.TASK.metrics
    by_loss = dataclasses.replace(classification.TASK, metrics={"loss": metrics["loss"], **metrics})
    entry = TASKS.entries["classification"]._replace(part=by_loss)
    monkeypatch.setitem(TASKS.entries, "classification", entry)
    table, run = tmp_path / "labels.tsv", tmp_path / "run"
    lines = (f"{text}\t{'yes' if 'a' in text else 'no'}\n" for text in sentences(600, 1))
    table.write_text("text\tlabel\n" + "".join(lines))
    fields = {"task": "classification", "data.train": str(table), "data.tokenizer": "words"}
    transformer.train_and_evaluate(with_changes(small_config(), fields), run)
    last, early = compare([f"{run}@6", f"{run}@3"]).results
    alone = [transformer.load(run, step).evaluate() for step in (6, 3)]
    assert last["loss"] == pytest.approx(alone[0]["loss"])
    assert last["accuracy"] == alone[0]["accuracy"]
    assert np.mean(last["interval"]) == pytest.approx(alone[0]["loss"], abs=0.02)
    assert early["difference"] == pytest.approx(alone[1]["loss"] - alone[0]["loss"], abs=1e-6)
