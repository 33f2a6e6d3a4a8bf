"""Sizes past a limit, or past the machine's memory, are refused before any work."""

import dataclasses
import json
import re
from pathlib import Path

import jax
import pytest

import transformer
from tests.support import contents, small_config, small_flags, spawn
from transformer import limits, machine
from transformer.config import default_config, flatten, validate, with_changes
from transformer.decoding import generate
from transformer.decoding.strategies import Sampling
from transformer.errors import TrainingFailed, UserError
from transformer.models.weights import count_parameters
from transformer.planning.plan import setup_for
from transformer.plugins import FIELDS
from transformer.tasks import translation
from transformer.training import loop, memory
from transformer.training.mesh import make_mesh
from transformer.training.resolve import resolved

LIMITS = {k: x.valid.limit for k, x in FIELDS.items() if getattr(x.valid, "limit", None)}
SENTENCE = "el martes 3 de marzo de 2015"


@pytest.fixture
def no_corpus(monkeypatch):
    task = dataclasses.replace(translation.TASK, prepare=lambda *_: pytest.fail("It was read."))
    monkeypatch.setattr(loop, "TASKS", {"translation": task})


@pytest.mark.parametrize("name", LIMITS)
def test_a_field_past_its_limit_is_refused(command, tmp_path, no_corpus, name):
    most, run = LIMITS[name], tmp_path / "run"
    for value in most + 1, 2**31, 10**30:
        flags = "--config=tiny", f"--config.{name}={value}", "--workdir", run
        status, _, error = command("train", *flags)
        assert status == 2 and f"{name} is {value:,}, and the limit is {most:,}" in error
    assert not run.exists()


def test_the_manual_states_each_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text("utf-8")
    options = {"--beam-size": limits.BEAMS, "--batch-size": limits.BATCH_SENTENCES}
    for name, most in (LIMITS | options | {"--top-k": limits.VOCABULARY}).items():
        assert re.search(rf"`{name}`[^|]*\| {most:,} \|", page), name


def test_gpt_3_is_within_the_limits_and_counted_from_its_config():
    shape = {"d_model": 12_288, "d_ff": 49_152, "num_heads": 96, "decoder_layers": 96}
    changes = {f"model.{name}": value for name, value in shape.items()}
    changes |= {"data.max_length": 2048, "train.batch_tokens": 1600 * 2048}
    changes |= {"task": "language_model", "data.corpus": "ptb", "data.vocab_size": 50_257}
    config = resolved(with_changes(default_config(), changes))
    assert memory.least_parameters(config) == 96 * 12 * 12_288**2


def test_a_released_run_opens_whatever_its_sizes(run_copy):
    saved = json.loads((run_copy / "config.json").read_text())
    del saved["data"]["reader_version"]
    saved["data"]["dev_size"] = saved["train"]["steps"] = 10**10
    saved["decode"]["extra_length"] = 10**6
    (run_copy / "config.json").write_text(json.dumps(saved))
    opened = transformer.load(run_copy)
    assert flatten(opened.config)["train.steps"] == 10**10
    validate(opened.config)
    with pytest.raises(UserError, match=r"decode\.extra_length is 2,147,483,647"):
        transformer.load(run_copy, overrides={"decode.extra_length": 2**31 - 1}).translate(["uno"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--beam-size 100000", "The beam size is 100,000"),
        ("--config.decode.beam_size=100000", "decode.beam_size is 100,000"),
        ("--config.decode.extra_length=2147483647", "decode.extra_length is 2,147,483,647"),
        ("--n-best 10000000", "The n-best size is 10,000,000"),
        ("--n-best 10000000 --sample", "The number of samples (--n-best) is 10,000,000"),
        ("--sample --top-k 10000000000", "top-k is 10,000,000,000"),
        ("--batch-size 10000000000", "The batch size is 10,000,000,000"),
        ("--beam-size 2000", "2,000 beams times a sentence of"),
    ],
)
def test_a_search_past_a_limit_is_refused(command, trained_run, tmp_path, flags, message):
    source = tmp_path / "source"
    source.write_text(f"{SENTENCE}\n{'de ' * 300}\n")
    streams = "--input", source, "--output", tmp_path / "output"
    status, _, error = command("translate", trained_run, *streams, *flags.split())
    assert status == 2 and message in error and "the limit is" in error
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    "options",
    [
        {"beam_size": 100_000},
        {"n_best": 10**7},
        {"n_best": 10**7, "sampling": Sampling()},
        {"batch_size": 10**10},
        {"batch_size": -1},
    ],
    ids=str,
)
def test_a_search_from_python_has_the_same_limits(translator, options):
    with pytest.raises(UserError, match=r"the limit is|at least 1"):
        translator.translate([SENTENCE], **options)


def test_a_search_beyond_the_memory_is_refused_before_any_line_is_searched(translator, monkeypatch):
    monkeypatch.setattr(generate, "host_memory", lambda: 10**9)
    monkeypatch.setattr(generate.ContinuousBatch, "run", lambda *_: pytest.fail("A search began."))
    with pytest.raises(UserError, match=r"Out of memory.*500 beams.*1\.0 GB.*--beam-size"):
        translator.translate([SENTENCE, "de " * 300], beam_size=500)


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"model__d_model": 16_384, "model__encoder_layers": 1000}, "model.d_model"),
        ({"model__architecture": "lstm", "model__d_model": 65_536}, "model.d_model"),
        ({"data__max_length": 2**16, "train__batch_tokens": 2**16}, "data.max_length"),
        ({"train__batch_tokens": 2**28}, "train.batch_tokens"),
        (
            {"train__batch_tokens": 2**27, "train__micro_batch_tokens": 2**27},
            "train.micro_batch_tokens",
        ),
    ],
)
def test_a_run_beyond_the_memory_is_refused_before_its_corpus_is_read(
    tmp_path, monkeypatch, no_corpus, changes, remedy
):
    monkeypatch.setattr(memory, "host_memory", lambda: 6 * 10**9)
    with pytest.raises(TrainingFailed, match=rf"Out of memory.*there are 6\.0 GB.*{remedy}"):
        transformer.train_and_evaluate(small_config(**changes), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_vocabulary_counts_once_it_is_known(tmp_path, monkeypatch):
    """The layers have 5,120 weights, and the 512 embeddings 8,192 more."""
    monkeypatch.setattr(memory, "host_memory", lambda: 16 * 10_000)
    with pytest.raises(TrainingFailed, match=r"a model of 13,\d\d\d parameters"):
        transformer.train_and_evaluate(small_config(train__batch_tokens=64), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_compiled_step_has_the_last_word_and_a_finished_run_needs_no_room(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(memory, "host_memory", lambda: 10**6)  # The logits alone take more.
    with pytest.raises(TrainingFailed, match=r"A training step.*micro_batch_tokens \(now 2,048\)"):
        transformer.train_and_evaluate(small_config(), tmp_path)
    monkeypatch.setattr(memory, "host_memory", lambda: 10**7)
    assert transformer.train_and_evaluate(small_config(), tmp_path)["step"] == 6
    monkeypatch.setattr(memory, "host_memory", lambda: 0)
    before = contents(tmp_path)
    transformer.train_and_evaluate(small_config(), tmp_path)
    assert contents(tmp_path) == before


LANGUAGE_MODEL = {"task": "language_model", "data__corpus": "ptb"}
MODELS = {
    "translator": {"model__gated": True, "model__positions": "learned", "model__d_key": 4},
    "muon": {"optimizer__name": "muon", "train__ema_decay": 0.9, "model__remat": True},
    "masked": {"task": "masked_lm", "data__corpus": "ptb", "model__encoder_layers": 3},
    "bengio": LANGUAGE_MODEL | {"model__architecture": "bengio"},
    **{cell: LANGUAGE_MODEL | {"model__architecture": cell} for cell in ("rnn", "gru", "lstm")},
}


@pytest.mark.parametrize("changes", MODELS.values(), ids=MODELS)
def test_the_bounds_are_below_the_real_shapes_on_a_sharded_mesh(changes):
    config = small_config(mesh__fsdp=4, mesh__tensor=2, model__d_model=64, **changes)
    setup = setup_for(config, "h100x8")
    trainer, least = setup.trainer, memory.least_parameters(setup.config)
    tables = [a for a in jax.tree.leaves(trainer.specs) if "vocabulary" in a.names]
    parameters = count_parameters(trainer.specs)
    assert least <= parameters - count_parameters(tables) < 1.15 * least
    state = memory.least_state_bytes(setup.config, trainer.mesh, parameters, parameters)
    assert state <= memory.shard_bytes(trainer.abstract_state)


@pytest.mark.slow
@pytest.mark.parametrize("changes", MODELS.values(), ids=MODELS)
def test_the_bound_on_activations_is_below_xlas_figure(changes):
    sizes = {"data__max_length": 1024, "train__batch_tokens": 4096, "data__vocab_size": 300}
    setup = setup_for(small_config(train__micro_batch_tokens=2048, **sizes, **changes), "t4")
    mesh = make_mesh(setup.config.mesh)
    real = setup.lower_step(mesh).compile().memory_analysis().temp_size_in_bytes
    assert 0 < memory.least_activation_bytes(setup.config, mesh, on_cpu=True) <= real


@pytest.mark.parametrize(
    ("membership", "folder", "name", "no_limit"),
    [
        ("0::/job/step", "", "memory.max", "max"),
        ("5:cpu:/other\n4:memory:/job/step\n0::/", "memory", "memory.limit_in_bytes", 2**63),
    ],
    ids=["v2", "v1"],
)
def test_the_memory_is_that_of_the_tightest_control_group(
    tmp_path, monkeypatch, membership, folder, name, no_limit
):
    (tmp_path / folder / "job" / "step").mkdir(parents=True)
    (tmp_path / folder / "job" / name).write_text("12345\n")
    (tmp_path / folder / "job" / "step" / name).write_text(f"{no_limit}\n")
    (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "membership")
    assert machine.host_memory() == 12_345 + machine.psutil.swap_memory().total


@pytest.mark.slow
def test_a_cap_on_the_address_space_is_respected(tmp_path):
    flags = small_flags(model__d_model=4096, model__d_ff=16_384, model__encoder_layers=2)
    cap = "RLIMIT_AS", 6 * 10**9
    process = spawn("train", *flags, "--workdir", tmp_path / "run", limit=cap)
    [error] = process.communicate()[1].decode().splitlines()
    assert process.returncode == 2 and "there are 6.0 GB" in error
    assert not (tmp_path / "run").exists()
