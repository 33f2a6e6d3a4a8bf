"""What depends on the device, with stand-ins for GPUs and TPUs."""

import json
import re
import types

import jax
import numpy as np
import pytest

import transformer
from tests.planning.programs import SHALLOW, base_on, lower_search, tpu_mesh
from tests.support import (
    BOS,
    assert_trees_close,
    metrics_without_timings,
    random_model,
    sentences,
    small_config,
    small_flags,
)
from transformer import devices, runtime
from transformer.cards import peak_flops
from transformer.data.text.packing import PackedRows, pad
from transformer.decoding import generate
from transformer.tasks import batching
from transformer.tasks.cross_entropy import NextToken
from transformer.training import memory


def precisions(*programs):
    """Those of all the products in lowered programs."""
    lines = [line for one in programs for line in one.as_text().splitlines()]
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products
    return {"HIGHEST" if "[HIGHEST, HIGHEST]" in line else "DEFAULT" for line in products}


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 2, 2)], ids=["alone", "on a mesh"])
def test_the_step_and_the_search_lower_for_a_tpu_in_bfloat16(shape):
    setup, mesh = base_on("h100", optimizer__name="muon", **SHALLOW), tpu_mesh(*shape)
    for program in setup.lower_step(mesh), *lower_search(setup.config, mesh):
        assert "bf16" in program.as_text() and "cudnn" not in program.as_text()
        assert precisions(program) == {"DEFAULT"}


@pytest.mark.parametrize("architecture", ["transformer", "lstm"])
def test_float32_is_not_rounded_in_training_or_search(architecture):
    fields = {"model__architecture": architecture, "optimizer__name": "muon"}
    setup = base_on("a100", model__dtype="float32", **SHALLOW, **fields)
    for mesh in setup.trainer.mesh, tpu_mesh(1, 1, 1):
        assert precisions(setup.lower_step(mesh), *lower_search(setup.config, mesh)) == {"HIGHEST"}


def test_float32_is_not_rounded_in_scoring_unless_the_user_has_told_jax_to():
    (model, params), batch = random_model(), (pad(sentences([5]), 1, 8),) * 2
    objective = NextToken(model, BOS)
    assert precisions(NextToken.losses.lower(objective, params, batch)) == {"HIGHEST"}
    with jax.default_matmul_precision("tensorfloat32"):
        assert precisions(NextToken.losses.lower(objective, params, batch)) == {"DEFAULT"}


def test_scores_in_bfloat16_come_from_logits_that_are_not_rounded():
    """Like GPT-2's, these logits lie near -100, where bfloat16 has steps of a half."""
    model, params = random_model(dtype="bfloat16", output_bias=True)
    lowered = jax.tree.map_with_path(lambda path, x: x - 100 * (path[-1].key == "bias"), params)
    batch = (pad(sentences([30, 20]), 2, 32),) * 2
    usual, shifted = (NextToken(model, BOS).losses(p, batch) for p in (params, lowered))
    np.testing.assert_allclose(shifted, usual, atol=1e-4, equal_nan=False)


def gpu(monkeypatch, capability, bytes_limit):
    """Has JAX describe its first device as such a card. The CPU still does the work."""
    card = types.SimpleNamespace(
        platform="gpu",
        device_kind="cpu",
        compute_capability=capability,
        client=types.SimpleNamespace(platform_version="PJRT C API\ncuda 13000"),
        memory_stats=lambda: {"bytes_limit": bytes_limit, "bytes_in_use": 0},
    )
    present = devices._present
    monkeypatch.setattr(devices, "_present", lambda _: present(card))


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [("7.0", "float32"), ("7.5", "float32"), ("8.6", "bfloat16"), ("12.0", "bfloat16")],
)
def test_cards_that_would_emulate_bfloat16_get_float32(monkeypatch, capability, dtype):
    gpu(monkeypatch, capability, 12e9)
    assert devices.arithmetic_dtype("auto") == dtype
    assert devices.arithmetic_dtype("bfloat16") == "bfloat16"


def test_by_default_a_card_decodes_in_bfloat16_and_scores_as_a_cpu_does(
    trained_run, translator, dev_pairs, monkeypatch
):
    expected = translator.score(dev_pairs[:8])
    gpu(monkeypatch, "9.0", 60e9)
    on_the_card = transformer.load(trained_run)
    assert on_the_card.model.config.dtype == "bfloat16"
    assert on_the_card.score(dev_pairs[:8]) == pytest.approx(expected, rel=1e-5)


def test_a_small_card_takes_smaller_micro_batches_to_the_same_result(tmp_path, monkeypatch):
    transformer.train_and_evaluate(small_config(), tmp_path / "whole")
    small = devices.Device("gpu", "a small card", 7.5, memory=2_000_000)
    monkeypatch.setattr(memory, "current_device", lambda: small)
    transformer.train_and_evaluate(small_config(), tmp_path / "parts")
    saved = json.loads((tmp_path / "parts" / "config.json").read_text())["train"]
    assert 64 <= saved["micro_batch_tokens"] < saved["batch_tokens"] == 512
    assert_trees_close(
        *(metrics_without_timings(tmp_path / name) for name in ("whole", "parts")), rtol=1e-4
    )


def test_a_search_on_a_full_card_takes_fewer_sentences_at_once(translator, dev_pairs, monkeypatch):
    sources, sizes = [source for source, _ in dev_pairs[:12]], set()
    expected, run = translator.translate(sources), generate.ContinuousBatch.run
    full = devices.Device("gpu", "a full card", 8.0, memory=10**10, in_use=10**10 - 2_000_000)
    monkeypatch.setattr(generate, "current_device", lambda: full)
    monkeypatch.setattr(
        generate.ContinuousBatch, "run", lambda x, *a: sizes.add(x.rows) or run(x, *a)
    )
    assert translator.translate(sources) == expected
    assert max(sizes) <= 4


def test_scoring_on_a_full_card_takes_fewer_rows_at_once(translator, dev_pairs, monkeypatch):
    expected, sizes, take = translator.score(dev_pairs[:40]), set(), PackedRows.take
    full = devices.Device("gpu", "a full card", 8.0, memory=10**10, in_use=10**10 - 2_000_000)
    monkeypatch.setattr(batching, "current_device", lambda: full)
    monkeypatch.setattr(PackedRows, "take", lambda x, rows: sizes.add(len(rows)) or take(x, rows))
    assert translator.score(dev_pairs[:40]) == pytest.approx(expected, rel=1e-4)
    assert 3 * max(sizes) * 64 * 512 * 4 <= 2_000_000  # Rows of 64, and float32 logits over 512.


@pytest.fixture
def plugin_beside_a_gpu(monkeypatch, tmp_path):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(runtime, "NVIDIA_FILES", (tmp_path / "nvidia0",))
    monkeypatch.setattr(runtime, "has_cuda_plugin", lambda: True)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    jax.devices()
    before = jax.config.values["jax_platforms"]
    jax.config.update("jax_platforms", None)
    yield
    jax.config.update("jax_platforms", before)


def test_a_plugin_that_did_not_start_beside_a_gpu_stops_all_work(
    trained_run, plugin_beside_a_gpu, command, tmp_path
):
    train = "train", *small_flags(), "--workdir", tmp_path / "run"
    for words in train, ("evaluate", trained_run):
        status, _, error = command(*words)
        assert status == 2 and re.search("did not start.*cuda12.*JAX_PLATFORMS=cpu", error)
    assert not (tmp_path / "run").exists()


def test_the_cpu_may_be_chosen_beside_a_gpu(plugin_beside_a_gpu, monkeypatch):
    with pytest.raises(transformer.UserError):
        runtime.check_accelerator()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        runtime.check_accelerator()
    jax.config.update("jax_platforms", "cpu")
    runtime.check_accelerator()


@pytest.mark.parametrize("kind", [RuntimeError, AssertionError])
def test_a_backend_that_raises_is_one_message(monkeypatch, kind):
    def fail():
        raise kind("Unable to initialize backend 'cuda': driver too old")

    monkeypatch.setattr(jax, "default_backend", fail)
    with pytest.raises(transformer.UserError, match=r"(?s)driver too old.*cuda12"):
        runtime.check_accelerator()


def test_a_peak_is_not_taken_from_a_card_with_a_like_name():
    assert peak_flops("NVIDIA A100 80GB PCIe", "bfloat16") == 312e12
    for kind in "NVIDIA RTX A1000", "NVIDIA GeForce RTX 4090 Laptop GPU", "cpu":
        assert peak_flops(kind, "bfloat16") is None
