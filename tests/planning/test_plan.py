"""`transformer plan`, by its estimate, which needs no CUDA."""

import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from tests.support import small_config
from transformer.config import load_config, with_changes
from transformer.planning import plan as planning
from transformer.planning.plan import plan
from transformer.plugins import TASKS
from transformer.training.resolve import resolved


def test_bases_figures_equal_a_count_by_hand(command):
    flags = "--hardware=h100x8", "--share-of-peak=0.5", "--estimate", "--json"
    status, output, _ = command("plan", "--config=configs/base.py", *flags)
    figures, table = json.loads(output), 36_992 * 512
    matrices = 18 * 4 * 512**2 + 12 * 2 * 512 * 2048
    assert status == 0 and figures["fits"] and figures["remedy"] is None
    assert figures["parameters"] == matrices + table + 12 * (2048 + 512) + 30 * 2 * 512
    assert figures["flops"] == 6 * (matrices + table + 18 * 128 * 2 * 512) * 24_576 * 100_000
    assert figures["hours"] == pytest.approx(figures["flops"] / (0.5 * 8 * 989e12) / 3600)


@pytest.mark.parametrize(
    ("task", "answers", "choices"), [("masked_lm", 0.15, 36_992), ("classification", 1 / 128, 2)]
)
def test_an_encoders_head_is_counted_only_at_its_answers(task, answers, choices):
    changes = {"task": task, "data.train": "absent.tsv", "model.encoder_layers": 1}
    figures = plan(with_changes(load_config("base"), changes), "h100", estimate=True)
    layer, head = 4 * 512**2 + 2 * 512 * 2048 + 128 * 2 * 512, 512**2 + choices * 512
    assert figures["flops"] == pytest.approx(6 * (layer + answers * head) * 24_576 * 100_000)
    assert figures["memory_gb"] < 2 * 2 * 24_576 * 36_992 / 1e9  # The logits of every token.


def test_cards_that_get_no_row_save_no_hours():
    config = small_config()  # Its batch has 8 rows.
    four, eight, many = (plan(config, f"h100x{n}", estimate=True)["hours"] for n in (4, 8, 64))
    assert four / 2 == pytest.approx(eight) == many


def test_without_cuda_the_memory_is_an_estimate_and_says_so(command, monkeypatch):
    monkeypatch.setattr(planning, "has_cuda_plugin", lambda: False)
    _, output, _ = command("plan", "--config=base", "--hardware=H100")
    [line] = [line for line in output.splitlines() if line.startswith("Memory")]
    assert "an estimate" in line and float(line.split()[1]) == pytest.approx(10.4, rel=0.15)


@pytest.mark.parametrize(
    ("card", "dtype", "parts"),
    [("t4", "float32", 3), ("rtx4090", "bfloat16", 1), ("h100", "bfloat16", 1)],
)
def test_the_type_and_the_micro_batch_follow_the_card_and_the_batch_does_not(card, dtype, parts):
    figures = plan(load_config("base"), card, estimate=True)
    assert (figures["dtype"], figures["micro_batches"], figures["fits"]) == (dtype, parts, True)
    assert figures["tokens"] == 24_576 * 100_000


TOO_LARGE = {
    "a micro-batch": ("t4", {"train.micro_batch_tokens": 32_768}, "train.micro_batch_tokens"),
    "a row": ("t4", {"data.max_length": 4096}, "model.remat"),
    "the state": ("rtx4090x8", {"model.d_model": 4096, "model.d_ff": 4096}, "mesh.fsdp"),
}


@pytest.mark.parametrize(("hardware", "changes", "field"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_the_fields_that_it_names_make_the_run_fit(command, hardware, changes, field):
    flags = [f"--config.{name}={value}" for name, value in changes.items()]
    words = "plan", "--config=base", f"--hardware={hardware}", "--estimate", *flags
    status, output, _ = command(*words)
    advice = output.splitlines()[-1].split()
    assert status == 0 and "Fits           no" in output and field in " ".join(advice)
    assert json.loads(command(*words, *advice, "--json")[1])["fits"]


def test_a_model_of_175b_parameters_allocates_nothing_and_reads_no_corpus(tmp_path):
    code = """
import json, re, sys
from transformer.cli.main import main
main()
print(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
"""
    fields = {"task": "language_model", "data.train": tmp_path / "absent.txt"}
    fields |= {"model.d_model": 12_288, "model.d_ff": 49_152, "model.decoder_layers": 96}
    flags = [f"--config.{name}={value}" for name, value in fields.items()]
    words = "plan", "--config=base", "--hardware=a100x64", "--estimate", *flags
    output = subprocess.check_output([sys.executable, "-c", code, *words], text=True)
    assert "Parameters     174," in output and "model.d_model" in output
    assert int(output.split()[-1]) < 2e6


@pytest.mark.parametrize("task", ["translation", "language_model", "masked_lm", "classification"])
def test_the_planned_batch_has_the_shapes_of_a_real_one(task, tmp_path):
    path = tmp_path / "train.txt"
    path.write_text("".join(f"line {i}\t{'ab'[i % 2]}\n" for i in range(200)))
    files = {"data__train": str(path), "data__columns": "1,2"} if task != "translation" else {}
    config = resolved(small_config(task=task, **files))
    examples = TASKS[task].prepare(config, None)
    real = jax.tree.map(lambda x: (x.shape[1:], x.dtype), examples.train.take(np.arange(1)))
    row = TASKS[task].objective(config, examples.assets).abstract_row()
    assert jax.tree.map(lambda x: (x.shape, x.dtype), row) == real
    path.unlink()
    assert plan(with_changes(config, {"data.labels": None}), "t4", estimate=True)["fits"]


@pytest.mark.parametrize("name", ["shakespeare", "baselines/ptb_lstm"])
def test_a_named_corpus_is_planned_with_the_symbols_that_it_has(name):
    if not os.environ.get("TRANSFORMER_DATA_DIR"):
        pytest.skip("TRANSFORMER_DATA_DIR does not name a folder of public corpora")
    config = resolved(load_config(name))
    real = TASKS[config.task].prepare(config, None).assets.size
    assert plan(config, "t4", estimate=True)["vocab_size"] == real


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--hardware=v100"], "Choose from t4, rtx4090"),
        (["--hardware=h100x0"], "1 to 4,096 cards"),
        (["--hardware=h100x8", "--config.mesh.fsdp=3"], "h100x8 has 8 devices"),
        (["--hardware=h100", "--share-of-peak=40"], "a fraction"),
        (["--hardware=h100", "--config.model.encoder_layers=1000"], "at most 256 layers"),
        (["--hardware=h100", "--config.model.encoder_layers=1000000"], "the limit is 1,024"),
        (["--hardware=h100", "--config=baselines/ptb_ngram"], "nothing to plan"),
    ],
)
def test_a_mistake_is_one_message(command, flags, message):
    status, _, error = command("plan", "--config=base", *flags)
    assert status == 2 and message in error
