"""Every registered task goes the whole way round, an installed plug-in's too."""

import itertools
import json
import math
import signal

import pytest

import transformer
from tests.support import assert_trees_close, metrics_without_timings, small_config
from transformer import plugins
from transformer.errors import Interrupted

plugins.load_installed()

TEXTS = list(map(" ".join, itertools.product(("red", "green", "blue", "grey", "pink"), repeat=4)))
RUNNING = "train.txt", "".join(f"{text}\n" for text in TEXTS)
LABELLED = "train.tsv", "text\tlabel\n" + "".join(f"{x}\t{x.split()[0]}\n" for x in TEXTS)
# A task's training file, if it needs one, and an input. A new task must add its line.
CASES = {
    "translation": (None, "el martes 3 de marzo de 2015"),
    "language_model": (RUNNING, "red green"),
    "masked_lm": (RUNNING, "red [MASK] blue"),
    "classification": (LABELLED, "red green blue grey"),
    "sorting": (None, "3 1 4 1 5"),
}


def stop_at_step_two(record):
    if record["step"] == 2:
        signal.raise_signal(signal.SIGTERM)  # It is noticed at step 3, inside a logging window.


@pytest.mark.parametrize("name", plugins.TASKS)
def test_a_task_trains_stops_resumes_evaluates_predicts_and_compares(name, tmp_path, command):
    (file, line), task = CASES[name], plugins.TASKS[name]
    config = small_config(task=name, train__checkpoint_every=100)
    if file:
        (tmp_path / file[0]).write_text(file[1])
        config.data.update(train=str(tmp_path / file[0]), tokenizer="words", max_overlap=1.0)
    whole, stopped, other = (tmp_path / folder for folder in ("whole", "stopped", "other"))

    last = transformer.train_and_evaluate(config, whole)
    with pytest.raises(Interrupted, match="step 3"):
        transformer.train_and_evaluate(config, stopped, stop_at_step_two)
    transformer.train_and_evaluate(config, stopped)
    assert metrics_without_timings(stopped) == metrics_without_timings(whole)
    model = transformer.load(stopped)
    assert_trees_close(model.params, transformer.load(whole).params)

    status, output, _ = command("evaluate", stopped, "--json")
    report = json.loads(output)
    assert status == 0 and all(math.isfinite(report[metric]) for metric in task.metrics)
    assert report[task.criterion] == pytest.approx(last[f"dev/{task.criterion}"], rel=1e-5)
    assert task.metrics[task.criterion].label in command("evaluate", stopped)[1]

    (tmp_path / "input.txt").write_text(f"{line}\n{line}\n")
    status, output, _ = command("predict", stopped, "--input", tmp_path / "input.txt")
    assert status == 0 and list(map(json.loads, output.splitlines())) == model.predict([line]) * 2

    config.optimizer.learning_rate *= 3
    faster = transformer.train_and_evaluate(config, other)[f"dev/{task.criterion}"]
    first, same, third = transformer.compare([whole, stopped, other]).results
    assert first[task.criterion] == report[task.criterion] and same["difference"] == 0
    assert third[task.criterion] == pytest.approx(faster, rel=1e-5)
    assert list(third["fields"]) == ["optimizer.learning_rate"]
