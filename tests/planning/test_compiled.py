"""The real programs, compiled for GPUs that are not here. These need the `cuda` extra."""

import collections
import re

import jax
import pytest

from tests.planning.programs import SHALLOW, base_on, lower_search
from transformer.config import load_config, with_changes
from transformer.ops.dispatch import CHECKED_JAX
from transformer.planning.described import WITHOUT_AUTOTUNING, compiled_bytes, stand_in_for_cudnn
from transformer.planning.plan import plan
from transformer.runtime import has_cuda_plugin

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not has_cuda_plugin(), reason="needs `cuda`")]
needs_kernels = pytest.mark.skipif(jax.__version__ not in CHECKED_JAX, reason="another jax")
ATTENTIONS = 3  # In one layer of each stack.
MESHES = {
    "alone": ("", {}),
    "data": ("x8", {}),
    "two nodes": ("x16", {"mesh__fsdp": 8}),
}


def compile_step(setup):
    """The step's calls to libraries and kernels by name, and its compiled text."""
    lowered = setup.lower_step(setup.hardware.compilable_mesh(setup.config.mesh))
    text = lowered.as_text()
    calls = re.findall(r'custom_call @"?(__cudnn\$\w+|mosaic_gpu)', text)
    if jax.__version_info__ >= (0, 12):  # There cuDNN's own calls cannot compile without a driver.
        stand_in_for_cudnn(lowered)
    compiled = lowered.compile(WITHOUT_AUTOTUNING).as_text()
    return collections.Counter("cudnn" if "cudnn" in x else "ours" for x in calls), compiled


@pytest.mark.parametrize("card", ["h100", "a100"])
@pytest.mark.parametrize(("count", "mesh"), MESHES.values(), ids=MESHES)
def test_attention_goes_to_cudnn_forwards_and_backwards(card, count, mesh):
    calls, compiled = compile_step(base_on(card + count, **SHALLOW, **mesh))
    assert calls.keys() == {"cudnn"}
    assert len(re.findall('target="(?:__cudnn.fmha|AllocateBuffer)', compiled)) == 2 * ATTENTIONS
    assert ("all-reduce" in compiled) == bool(count)
    assert ("all-gather" in compiled) == ("mesh__fsdp" in mesh)


@needs_kernels
@pytest.mark.parametrize(("count", "mesh"), MESHES.values(), ids=MESHES)
def test_an_h100_takes_all_four_kernels_when_asked(count, mesh):
    setup = base_on(f"h100{count}", model__kernels="hopper", **SHALLOW, **mesh)
    calls, compiled = compile_step(setup)
    assert calls.keys() == {"ours"}
    scopes = " ".join(re.findall(r'target="mosaic_gpu.*?op_name="([^"]*)"', compiled))
    for part in "self_attention/", "cross_attention/", "attention_norm", "feed_forward/", "loss":
        assert part in scopes


@pytest.mark.parametrize(
    ("hardware", "changes", "expected"),
    [
        ("a100", {"model__kernels": "hopper"}, {"cudnn"}),
        ("rtx4090", {}, {"cudnn"}),
        ("t4", {}, set()),
        ("h100", {"model__kernels": "plain"}, set()),
        ("h100", {"model__dtype": "float32"}, set()),
        ("h100x8", {"mesh__tensor": 4, "mesh__fsdp": 2, "model__kernels": "hopper"}, set()),
    ],
)
def test_other_cards_and_settings_take_the_next_best_path(hardware, changes, expected):
    assert compile_step(base_on(hardware, **SHALLOW, **changes))[0].keys() == expected


@pytest.mark.parametrize("hardware", ["h100", "a100", "h100x8", "a100x8"])
def test_the_search_compiles(hardware):
    setup = base_on(hardware, **SHALLOW)
    begin, advance = lower_search(setup.config, setup.hardware.compilable_mesh(setup.config.mesh))
    assert "bf16" in advance.as_text() and "stablehlo.while" in advance.as_text()
    assert all(0 < compiled_bytes(one) < setup.available_bytes for one in (begin, advance))


@pytest.mark.parametrize("length", [64, 256])
def test_bases_search_fits_on_a_t4_beside_the_training_state(length):
    setup = base_on("t4")
    mesh = setup.hardware.compilable_mesh(setup.config.mesh)
    needed = max(map(compiled_bytes, lower_search(setup.config, mesh, length)))
    assert needed + 12 * 63e6 < setup.available_bytes


def test_base_takes_the_memory_that_it_was_seen_to():
    figures = plan(load_config("base"), "h100")
    assert figures["memory_source"] == "compiler"
    assert figures["memory_gb"] == pytest.approx(10.4, rel=0.05)


@pytest.mark.parametrize(("name", "card"), [("base", "t4"), ("big", "t4"), ("big", "rtx4090")])
def test_the_default_micro_batch_fits_and_the_estimate_is_near(name, card):
    compiled, estimated = (plan(load_config(name), card, estimate=x) for x in (False, True))
    assert compiled["fits"] and compiled["micro_batches"] > 1
    assert estimated["memory_gb"] == pytest.approx(compiled["memory_gb"], rel=0.15)


@pytest.mark.parametrize("name", ["ptb_lstm", "multi30k_rnn_attention"])
def test_the_default_micro_batch_of_a_recurrent_model_fits(name):
    sizes = {"model.d_model": 512, "model.decoder_layers": 3, "train.batch_tokens": 65_536}
    config = with_changes(load_config(f"baselines/{name}"), sizes)
    compiled, estimated = (plan(config, "t4", estimate=x) for x in (False, True))
    assert compiled["fits"] and compiled["micro_batches"] > 1
    assert estimated["memory_gb"] == pytest.approx(compiled["memory_gb"], rel=0.25)


def test_the_named_fields_make_a_7b_decoder_fit():
    sizes = {"d_model": 4096, "d_ff": 11_008, "num_heads": 32, "decoder_layers": 32, "gated": True}
    fields = {"task": "language_model", "data.corpus": "shakespeare", "data.max_length": 2048}
    fields |= {f"model.{name}": value for name, value in sizes.items()}
    config = with_changes(load_config("base"), fields)
    refused = plan(config, "h100x8")
    assert not refused["fits"] and refused["remedy"]["fields"] == {"mesh.fsdp": 8}
    assert plan(with_changes(config, refused["remedy"]["fields"]), "h100x8")["fits"]
