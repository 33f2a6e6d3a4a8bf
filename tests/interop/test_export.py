"""Exports, run by the toolkits that they are for."""

import base64
import contextlib
import dataclasses
import json
import random
import re
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import linen as nn

import transformer
from tests.support import random_params, sentences, small_config, spawn
from transformer import plugins
from transformer.config import with_changes
from transformer.config.field import Field
from transformer.data.text.packing import pad
from transformer.data.text.preparation import RULES, CorpusProfile, Preparation, apply_rules
from transformer.data.tokenizers.imported import Imported
from transformer.errors import UserError
from transformer.interop.exports import export_ctranslate2, export_huggingface
from transformer.interop.imports import import_model
from transformer.models.transformer import Transformer
from transformer.tasks.translation.predictor import Translator

BIASES = {"attention_bias": True, "output_bias": True}
T5 = {"norm": "pre", "norm_kind": "rms", "positions": "relative", "feed_forward_bias": False}
IN_BOTH = {
    "paper": {},
    "pre-norm": {"norm": "pre", "activation": "gelu"} | BIASES,
    "marian": {"positions": "sinusoidal_halves", "activation": "swish"} | BIASES,
    "narrow heads": {"d_key": 4, "d_value": 6, "scale_embeddings": False} | BIASES,
    "untied": {"tie_embeddings": False},
    "pre-norm, learned, untied": {"norm": "pre", "positions": "learned", "tie_embeddings": False},
    "bart": {"embedding_norm": True, "positions": "learned", "activation": "gelu_tanh"},
    "mbart": {"embedding_norm": True, "norm": "pre", "tie_embeddings": False},
    "t5": T5 | {"scale_embeddings": False, "norm_epsilon": 1e-2, "d_key": 12},
    "t5, scaled": T5 | {"gated": True, "activation": "swish"},
    "t5, untied": T5 | {"gated": True, "activation": "gelu", "tie_embeddings": False},
}
# By what transformers' refusal says.
IN_CTRANSLATE2 = {
    "model.positions=rotary": {"positions": "rotary", "d_value": 12},
    "Marian drops them when it is saved": {"positions": "learned"},
    "model.norm=pre, not post": {"positions": "relative"},
    "model.norm_kind=layer, not rms": {"norm_kind": "rms"},
    "model.norm_epsilon=1e-05, not 0.01": {"norm_epsilon": 1e-2},
    "model.gated=False, not True": {"gated": True},
    "model.d_key=8, not 12": {"d_key": 12},
    "model.num_heads": {"num_heads": 3, "d_key": 4, "d_value": 4},
}


def variants(models, quick):
    return pytest.mark.parametrize(
        "fields",
        [
            pytest.param(fields, id=name, marks=() if name in quick else pytest.mark.slow)
            for name, fields in models.items()
        ],
    )


def random_translator(vocabulary, fields):
    fields = {"norm": "post", "decoder_layers": 2, "max_positions": 64} | fields
    config = small_config(**{f"model.{name}": value for name, value in fields.items()})
    config.data.source_prefix = ""
    translator, one = Translator(config, vocabulary, None), pad([[3]], 1, 1)
    translator.params = random_params(translator.model, one, one)
    return translator


def full_pass(translator):
    """Random sources and targets, and the logits at each of the targets' places."""
    v = translator.vocabulary
    sources, targets = sentences([30, 9], 200, seed=1), sentences([7, 30], 200, seed=2)
    sources, targets = ([[t + 300 for t in s[:-1]] + s[-1:] for s in x] for x in (sources, targets))
    inputs = pad(sources, 2, 30), pad([[v.bos_id, *target[:-1]] for target in targets], 2, 30)
    logits = jax.jit(translator.model.apply)({"params": translator.params}, *inputs)
    return sources, targets, inputs, np.array(logits)


def readme_translate(folder):
    """The function that the folder's own README.md defines."""
    code, names = re.search(r"```python\n(.*)```", (folder / "README.md").read_text(), re.S)[1], {}
    with contextlib.chdir(folder):
        exec(code, names)
    return names["translate"]


@pytest.fixture(scope="module")
def ctranslate2():
    return pytest.importorskip("ctranslate2")


@pytest.fixture(scope="module")
def transformers():
    pytest.importorskip("torch").set_num_threads(1)  # Its threads spin while they wait.
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def greedy(translator, dev_pairs):
    sources = [source for source, _ in dev_pairs[:16]]
    return sources, translator.translate(sources, beam_size=1)


@variants(IN_BOTH | IN_CTRANSLATE2, quick=["paper"])
def test_ctranslate2_gives_each_token_our_probability(ctranslate2, translator, tmp_path, fields):
    ours, v = random_translator(translator.vocabulary, fields), translator.vocabulary
    sources, targets, _, logits = full_pass(ours)
    logits[..., v.unwritable] = -np.inf
    export_ctranslate2(ours, tmp_path)
    pieces = ([v.pieces(ids[:-1]) for ids in side] for side in (sources, targets))
    results = ctranslate2.Translator(str(tmp_path)).score_batch(*pieces)
    for result, target, expected in zip(results, targets, nn.log_softmax(logits), strict=True):
        expected = np.array(expected)[range(len(target)), target]
        np.testing.assert_allclose(result.log_probs, expected, atol=1e-4)


@variants(IN_BOTH, quick=["paper"])
def test_transformers_gives_our_logits_even_once_saved_again(
    transformers, translator, tmp_path, fields
):
    import torch

    ours = random_translator(translator.vocabulary, fields)
    *_, (source, target), logits = full_pass(ours)
    export_huggingface(ours, tmp_path / "export")
    load = transformers.AutoModelForSeq2SeqLM.from_pretrained
    model, report = load(tmp_path / "export", output_loading_info=True)
    assert not any(report.values())
    model.save_pretrained(tmp_path / "again")
    models = model, load(tmp_path / "again")
    inputs = [torch.tensor(x).long() for x in (source.tokens, source.segments, target.tokens)]
    for model in models:
        theirs, real = model(*inputs).logits.detach().numpy(), target.segments > 0
        np.testing.assert_allclose(theirs[real], logits[real], atol=1e-4)


@pytest.mark.parametrize("message", IN_CTRANSLATE2)
def test_what_transformers_cannot_express_is_named(translator, tmp_path, message):
    ours = random_translator(translator.vocabulary, IN_CTRANSLATE2[message])
    with pytest.raises(UserError, match=re.escape(message)):
        export_huggingface(ours, tmp_path / "a" / "b")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("format", ["ctranslate2", "huggingface"])
def test_the_command_writes_a_folder_that_translates_as_we_do(
    request, command, trained_run, greedy, tmp_path, format
):
    request.getfixturevalue("transformers" if format == "huggingface" else format)
    folder = tmp_path / "new" / "export"
    assert command("export", trained_run, "--format", format, "--output", folder)[:2] == (0, "")
    sources, expected = greedy
    assert readme_translate(folder)(sources, beam_size=1) == expected


def test_int8_is_smaller_and_translates_much_the_same(ctranslate2, translator, greedy, tmp_path):
    before = jax.tree.map(np.array, translator.params)
    for quantization in "float32", "int8":
        export_ctranslate2(translator, tmp_path / quantization, quantization)
    full, small = ((tmp_path / name / "model.bin").stat().st_size for name in ("float32", "int8"))
    assert small < full / 2
    sources, expected = greedy
    assert np.mean(np.equal(readme_translate(tmp_path / "int8")(sources, 1), expected)) >= 0.75
    jax.tree.map(np.testing.assert_array_equal, before, translator.params)


@pytest.mark.parametrize("beam_size", [1, 4])
@pytest.mark.parametrize("export", [export_ctranslate2, export_huggingface])
def test_an_export_writes_no_banned_token_and_no_empty_line(
    ctranslate2, transformers, translator, tmp_path, export, beam_size
):
    ours, v = random_translator(translator.vocabulary, {"output_bias": True}), translator.vocabulary
    ours.config = with_changes(ours.config, {"decode.extra_length": 5})
    bias, [[word]] = np.zeros(v.size, np.float32), v.encode(["de"])
    bias[list(v.unwritable)], bias[v.eos_id], bias[word] = 90, 60, 30
    ours.params["embeddings"]["bias"] = bias
    export(ours, tmp_path)
    assert readme_translate(tmp_path)(["hace 12 horas"], beam_size) == ["de"]


def test_the_tokeniser_gives_our_ids_and_text(transformers, translator, dev_pairs, tmp_path):
    export_huggingface(translator, tmp_path)
    tokenizer, v = transformers.AutoTokenizer.from_pretrained(tmp_path), translator.vocabulary
    lines = [text for pair in dev_pairs for text in pair]
    lines += [
        "",
        " ",
        "  a  b ",
        "a </s> <s><pad> <unk> <0x41>",
        "猫 🙂\t.",
        "mie\u0301rcoles , 000000",
    ]
    ids = tokenizer(lines).input_ids
    lines = [apply_rules(translator.preparation.source, line) for line in lines]
    assert ids == [[*line, v.eos_id] for line in v.encode(lines)]
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == v.decode(v.encode(lines))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pieces", "tokenizer"])
@pytest.mark.parametrize("export", [export_ctranslate2, export_huggingface])
def test_an_imported_vocabulary_goes_with_the_model(
    ctranslate2, transformers, translator, greedy, tmp_path, export, kind
):
    v, (sources, expected) = translator.vocabulary, greedy
    saved = {"size": v.size, "ids": {"pad": 0, "bos": 1, "eos": 2, "unknown": 3}}
    if kind == "pieces":
        model = base64.b64encode(*v.files().values()).decode()
        saved |= {"pieces": v.pieces(range(v.size)), "source": model, "target": model}
    else:
        export_huggingface(translator, tmp_path / "own")
        saved["tokenizer"] = json.loads((tmp_path / "own" / "tokenizer.json").read_bytes())
    vocabulary = Imported(json.dumps(saved).encode())
    export(dataclasses.replace(translator, assets=vocabulary), tmp_path / "export")
    assert readme_translate(tmp_path / "export")(sources, beam_size=1) == expected


def with_rules(translator, prefix=""):
    """Returns it as if its corpus had followed every rule, with one sentence a line."""
    corpus = CorpusProfile(Preparation(list(RULES), list(RULES), single_sentences=True))
    config = with_changes(translator.config, {"data.source_prefix": prefix})
    return dataclasses.replace(translator, config=config, corpus=corpus)


@pytest.mark.parametrize("prefix", ["", pytest.param("To: ", marks=pytest.mark.slow)])
@pytest.mark.parametrize("export", [export_ctranslate2, export_huggingface])
def test_the_readme_translates_raw_text_as_we_do(
    ctranslate2, transformers, translator, greedy, tmp_path, export, prefix
):
    ours, raw = with_rules(translator, prefix), [x.capitalize() for x in greedy[0]]
    lines = [
        f"{raw[0]}! {raw[1]}?  {raw[2]}!",
        "\u200b ",
        f"\u200b {raw[3].upper()} ".replace(" ", "\xa0"),
    ]
    export(ours, tmp_path)
    translate = readme_translate(tmp_path)
    assert translate(lines, beam_size=1) == ours.translate(lines, beam_size=1)
    assert prefix or translate(lines[2:], beam_size=1) == greedy[1][3:4]
    assert translate([""]) == [""] and translate([]) == []
    with pytest.raises(ValueError, match="over 1024 tokens"):
        translate(["a b " * 1024])


def test_the_tokeniser_prepares_random_text_as_we_do(transformers, translator, tmp_path):
    export_huggingface(with_rules(translator), tmp_path)
    parts = ["Mr", "Dog", "don't", "l'été", "ΟΔΟΣ", "3", "e\u0301", "&amp;", " ", " "]
    parts += ".,;:?!()&'\"“’İ猫²_\xa0\u200b\t\x1c"
    rng, v = random.Random(0), translator.vocabulary
    lines = ["".join(rng.choices(parts, k=rng.randint(1, 9))).strip() for _ in range(1000)]
    found = transformers.AutoTokenizer.from_pretrained(tmp_path)(lines).input_ids
    wanted = v.encode([apply_rules(list(RULES), line) for line in lines])
    assert [x for x, a, b in zip(lines, found, wanted, strict=True) if a[:-1] != b] == []


@pytest.mark.slow
@pytest.mark.parametrize("family", ["t5", "marian"])
@pytest.mark.parametrize("export", [export_ctranslate2, export_huggingface])
def test_an_imported_model_keeps_its_added_tokens(
    ctranslate2, transformers, tmp_path, export, family
):
    from tests.interop import checkpoints

    checkpoints.torch.manual_seed(0)
    model, tokenizer = getattr(checkpoints, family)(tmp_path)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<b>"]}, False)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    import_model(tmp_path, tmp_path / "run", {"decode.extra_length": 3})
    ours, text = transformer.load(tmp_path / "run"), "Is <b>it</s> <extra_id_0> e\u0301?"
    table = ours.params["embeddings"]["shared"]
    [[added]] = ours.vocabulary.encode(["<b>"])
    ours.params["embeddings"]["shared"] = table.at[added].set(5 * table[ours.vocabulary.bos_id])
    if family == "marian":
        ours.params["embeddings"]["bias"] = ours.params["embeddings"]["bias"].at[added].set(9)
    export(ours, tmp_path / "export")
    exported = transformers.AutoTokenizer.from_pretrained(tmp_path / "export")
    assert exported(text).input_ids == tokenizer(text).input_ids
    [wanted] = ours.translate([text], beam_size=1)
    assert "<b>" in wanted and readme_translate(tmp_path / "export")([text], 1) == [wanted]


def with_field(ours, name, value):
    with ours.config.unlocked():
        ours.config.model[name] = value


def with_model(ours, name):
    ours.model = type(name, (Transformer,), {})(ours.model.config)


UNKNOWN = {
    "model.positions=alibi": lambda ours: with_field(ours, "positions", "alibi"),
    "model.norm=sandwich": lambda ours: with_field(ours, "norm", "sandwich"),
    "model.norm_kind=scale": lambda ours: with_field(ours, "norm_kind", "scale"),
    "model.activation=mish": lambda ours: with_field(ours, "activation", "mish"),
    "model.layer=experts": lambda ours: with_field(ours, "layer", "experts"),
    "model.window=16": lambda ours: with_field(ours, "window", 16),
    "not the Universal": lambda ours: with_model(ours, "Universal"),
    "weight encoder/gate": lambda ours: ours.params["encoder"].update(gate=np.ones(1)),
}


@pytest.mark.parametrize("message", UNKNOWN)
@pytest.mark.parametrize("export", [export_ctranslate2, export_huggingface])
def test_what_the_exporters_do_not_know_is_refused(
    ctranslate2, translator, tmp_path, monkeypatch, export, message
):
    monkeypatch.setitem(plugins.LAYERS.entries, "experts", plugins.LAYERS.entries["standard"])
    config, params = with_changes(translator.config, {}), jax.tree.map(np.array, translator.params)
    UNKNOWN[message](ours := dataclasses.replace(translator, config=config, params=params))
    with pytest.raises(UserError, match=message):
        export(ours, tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_plugins_field_is_refused_only_once_it_is_changed(translator, tmp_path, monkeypatch):
    entry = plugins.Entry(Field(4), plugins.Plugin("experts", None), ())
    monkeypatch.setitem(plugins.FIELDS.entries, "model.experts", entry)

    def with_experts(count):
        ours = dataclasses.replace(translator, config=with_changes(translator.config, {}))
        with_field(ours, "experts", count)
        return ours

    export_huggingface(with_experts(4), tmp_path / "unused")
    assert (tmp_path / "unused" / "model.safetensors").is_file()
    with pytest.raises(UserError, match=r"model\.experts=8"):
        export_huggingface(with_experts(8), tmp_path / "used")


def test_weights_that_were_frozen_are_exported_like_any_others(translator, tmp_path):
    config = with_changes(translator.config, {"train.freeze": "embeddings"})
    export_huggingface(dataclasses.replace(translator, config=config), tmp_path / "frozen")
    export_huggingface(translator, tmp_path / "plain")
    frozen, plain = (tmp_path / name / "model.safetensors" for name in ("frozen", "plain"))
    assert frozen.read_bytes() == plain.read_bytes()


@pytest.mark.parametrize("renames", [0, 1, 3])
@pytest.mark.parametrize("export", [export_ctranslate2, export_huggingface])
def test_an_export_that_was_killed_can_be_run_again(
    ctranslate2, translator, tmp_path, export, renames, monkeypatch
):
    def files(folder):
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    export(translator, tmp_path / "whole")
    steps = iter([Path.rename] * renames)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "rename", lambda *paths: next(steps, lambda *_: sys.exit())(*paths))
        export(translator, tmp_path / "killed")
    assert list((tmp_path / "killed").glob(".*"))
    export(translator, tmp_path / "killed")
    assert files(tmp_path / "killed") == files(tmp_path / "whole")


def test_the_search_settings_and_the_prefix_go_with_the_model(translator, tmp_path, capfd):
    changes = {"decode.beam_size": 3, "decode.length_penalty": 0.9, "data.source_prefix": "it's: "}
    config = with_changes(translator.config, changes)
    export_huggingface(dataclasses.replace(translator, config=config), tmp_path)
    search = json.loads((tmp_path / "generation_config.json").read_text())
    assert (search["num_beams"], search["length_penalty"]) == (3, 0.9)
    assert """"it's: " + sentence""" in (tmp_path / "README.md").read_text()
    assert "before every source" in capfd.readouterr().err


def test_a_used_folder_or_a_file_is_left_alone(command, trained_run, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    for output in tmp_path, tmp_path / "config.json":
        status, _, err = command("export", trained_run, "--format=huggingface", "--output", output)
        assert status == 2 and "already exists" in err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_what_cannot_be_exported_is_refused(
    command, trained_run, translator, tmp_path, monkeypatch
):
    flags = "--format=huggingface", "--quantization=int8", "--output", tmp_path
    assert "needs --format ctranslate2" in command("export", trained_run, *flags)[2]
    with pytest.raises(UserError, match="ensemble"):
        export_huggingface(dataclasses.replace(translator, others=[translator]), tmp_path)
    config = with_changes(translator.config, {"model.architecture": "rnn"})
    other = dataclasses.replace(translator, config=config)
    with pytest.raises(UserError, match=r"model\.architecture=rnn"):
        export_huggingface(other, tmp_path)
    with pytest.raises(UserError, match="Did you mean int8"):
        export_ctranslate2(translator, tmp_path, "int4")
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(UserError, match="pip install ctranslate2"):
        export_ctranslate2(translator, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["ctranslate2", "huggingface"])
def test_exporting_needs_no_torch(ctranslate2, trained_run, tmp_path, format):
    for name in "torch", "transformers":
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    argv = "export", trained_run, "--format", format, "--output", tmp_path / "export"
    process = spawn(*argv, env={"PYTHONPATH": str(tmp_path)})
    assert b"Exported" in process.communicate()[1]
