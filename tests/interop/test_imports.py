"""Imported models, held against transformers: small random ones, and the real ones under `slow`."""

import functools
import json
import shutil

import jax
import numpy as np
import pytest
from huggingface_hub import errors
from safetensors.numpy import load_file, save_file

import transformer
from tests.interop.checkpoints import ENGLISH, GERMAN, bert, edit_json, gpt2, hf, marian, t5, torch
from tests.support import small_config
from tests.tasks.encoders import encoder_config, write_table
from transformer.config import default_config, with_changes
from transformer.data.rows import Typed
from transformer.data.text.packing import pad
from transformer.data.text.preparation import CorpusProfile, Preparation
from transformer.errors import UserError
from transformer.interop.imports import import_model
from transformer.training.resolve import resolved
from transformer.training.warm_start import inherited_weights

CLASSIFIER = {"kind": "BertForSequenceClassification", "id2label": {0: "no", 1: "yes", 2: "eh"}}
SMALL = {
    "gpt2": (gpt2, {}),
    "gpt2, untied": (gpt2, {"tie_word_embeddings": False, "n_inner": 20}),
    "bert": (bert, {}),
    "bert, classifier": (bert, CLASSIFIER),
    "bert, headless": (bert, {"kind": "BertModel"}),
    "bert, unnamed": (bert, {"kind": "BertForSequenceClassification", "type_vocab_size": 1}),
    "t5": (t5, {}),
    "t5, gated": (t5, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "marian": (marian, {}),
    "marian, unshared": (marian, {"share_encoder_decoder_embeddings": False}),
}
REAL = [
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "google/flan-t5-small",
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A name of SMALL to (folder, their model, their tokenizer). No weight is left at 0 or 1."""
    made = {}

    def save(name):
        if name not in made:
            folder, (build, settings) = tmp_path_factory.mktemp("checkpoint"), SMALL[name]
            torch.manual_seed(0)
            model, tokenizer = build(folder, **settings)
            for key, x in model.state_dict().items():
                if "embed_positions" not in key:
                    is_gain = x.ndim == 1 and key.endswith("weight")
                    x.copy_(0.3 * torch.randn(x.shape) + is_gain)
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            made[name] = folder, model.eval(), tokenizer
        return made[name]

    return save


@pytest.fixture
def copy_of(saved, tmp_path):
    return lambda name: shutil.copytree(saved(name)[0], tmp_path / "checkpoint")


def imported(source, run, **overrides):
    import_model(source, run, {"model.dtype": "float32", **overrides})
    return transformer.load(run)


def logit_gap(ours, theirs, tokenizer):
    """The largest, over texts that are padded into one batch on our side and alone on theirs."""
    task, v = ours.config.task, ours.vocabulary
    apply = functools.partial(jax.jit(ours.model.apply), {"params": ours.params})
    ids = [tokenizer(line).input_ids for line in ENGLISH]
    rows, extras = pad(ids, 3, 48), [{}] * 3
    if task == "translation":
        sources, targets = ours.encode_pairs(list(zip(ENGLISH, GERMAN, strict=True)))
        prefix = ours.config.data.source_prefix
        ids = [tokenizer(prefix + line).input_ids for line in ENGLISH]
        assert (sources, targets) == (ids, tokenizer(text_target=GERMAN).input_ids)
        inputs = [[v.bos_id, *target[:-1]] for target in targets]
        extras = [{"decoder_input_ids": torch.tensor([one])} for one in inputs]
        found = apply(pad(ids, 3, 64), pad(inputs, 3, 48))
    elif task == "language_model":
        assert v.encode(ENGLISH) == ids
        found = apply(rows)
    else:
        assert [[v.bos_id, *one, v.eos_id] for one in v.encode(ENGLISH)] == ids
        found = apply(rows, np.tile(np.arange(48), (3, 1)))
    gaps = []
    for one, extra, row in zip(ids, extras, np.asarray(found), strict=True):
        with torch.no_grad():
            wanted = np.atleast_2d(theirs(torch.tensor([one]), **extra).logits[0].numpy())
        gaps.append(abs(row[: len(wanted)] - wanted).max())
    return np.max(gaps)


def assert_same_greedy_text(ours, theirs, tokenizer, suppress=False):
    def generate(text, **options):
        ids = tokenizer(text, return_tensors="pt")
        return theirs.generate(**ids, do_sample=False, num_beams=1, **options)[0]

    def printed(ids):
        dropped = tokenizer.eos_token_id, tokenizer.pad_token_id
        return tokenizer.decode([i for i in ids.tolist() if i not in dropped])

    for line in ENGLISH:
        if ours.config.task == "language_model":
            wanted = printed(generate(line, max_new_tokens=16))
            assert line + ours.generate(line, 16, temperature=0) == wanted
        elif ours.config.task == "translation":
            text, v = ours.config.data.source_prefix + line, ours.vocabulary
            limit = len(tokenizer(text).input_ids) + ours.config.decode.extra_length
            # Random weights would write padding, or end at once.
            rules = {"suppress_tokens": list(v.unwritable), "min_new_tokens": 1} if suppress else {}
            wanted = generate(text, max_new_tokens=limit, forced_eos_token_id=v.eos_id, **rules)
            [[found]] = ours.n_best([line], 1, beam_size=1)
            assert found.tokens == wanted[1:-1].tolist()
            assert found.text == printed(wanted)
        else:
            text = f"[MASK] {line} It is [MASK]."
            ids = tokenizer(text, return_tensors="pt").input_ids
            wanted = theirs(ids).logits[ids == tokenizer.mask_token_id].argmax(-1)
            found = [next(iter(blank)) for blank in ours.fill(text)]
            assert found == tokenizer.convert_ids_to_tokens(wanted)


@pytest.mark.parametrize("name", [name for name in SMALL if not name.endswith(("less", "named"))])
def test_logits_match_transformers(name, saved, tmp_path):
    folder, theirs, tokenizer = saved(name)
    assert logit_gap(imported(folder, tmp_path / "run"), theirs, tokenizer) < 1e-4


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "marian"])
def test_greedy_text_matches_transformers(name, saved, tmp_path):
    folder, theirs, tokenizer = saved(name)
    ours = imported(folder, tmp_path / "run", **{"decode.extra_length": 0})
    assert_same_greedy_text(ours, theirs, tokenizer, suppress=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_models_match_transformers(name, tmp_path):
    ours, tokenizer = imported(name, tmp_path / "run"), hf.AutoTokenizer.from_pretrained(name)
    [kind] = hf.AutoConfig.from_pretrained(name).architectures
    theirs = getattr(hf, kind).from_pretrained(name, dtype=torch.float32).eval()
    gap = logit_gap(ours, theirs, tokenizer)
    print(f"{name}: the logits differ by at most {gap:.1e}")
    assert gap < 1e-3
    assert_same_greedy_text(ours, theirs, tokenizer)
    assert json.loads((tmp_path / "run/run.json").read_text())["imported"]["name"] == name
    shutil.rmtree(tmp_path / "run")


def test_an_imported_classifier_keeps_its_labels(saved, tmp_path):
    folder, theirs, tokenizer = saved("bert, classifier")
    logits = theirs(**tokenizer(ENGLISH, padding=True, return_tensors="pt")).logits.detach()
    found = list(imported(folder, tmp_path / "run").stream(ENGLISH))
    assert [one.label for one in found] == [
        CLASSIFIER["id2label"][int(i)] for i in logits.argmax(1)
    ]
    probabilities = [list(one.probabilities.values()) for one in found]
    np.testing.assert_allclose(probabilities, logits.softmax(1), atol=1e-5)


def test_a_bert_with_no_head_is_recorded_as_such(saved, tmp_path, command):
    status, out, err = command("import", saved("bert, headless")[0], tmp_path / "run")
    assert status == 0 and "has no head" in err and "init_from" in out
    assert json.loads((tmp_path / "run/run.json").read_text())["headless"] is True
    with pytest.raises(UserError, match="imported with no head"):
        transformer.load(tmp_path / "run").fill("a [MASK]")


def test_a_pair_of_texts_gives_the_logits_of_transformers(saved, tmp_path):
    folder, theirs, tokenizer = saved("bert, classifier")
    ours, inputs = imported(folder, tmp_path / "run"), tokenizer(*ENGLISH[1:], return_tensors="pt")
    row = pad(inputs.input_ids.tolist(), 1, inputs.input_ids.shape[1])
    apply, first = jax.jit(ours.model.apply), np.zeros((1, 1), int)
    found = apply({"params": ours.params}, Typed(*row, inputs.token_type_ids.numpy()), first)
    np.testing.assert_allclose(found[:, 0], theirs(**inputs).logits.detach(), atol=1e-4)
    assert abs(found[:, 0] - theirs(inputs.input_ids).logits.detach().numpy()).max() > 0.01


def test_a_task_with_no_token_types_starts_with_the_first_in_its_positions(saved, tmp_path):
    folder, theirs, _ = saved("bert")
    imported(folder, tmp_path / "run")
    config = resolved(
        small_config(
            task="language_model",
            train__init_from=str(tmp_path / "run"),
            data__corpus="shakespeare",
        )
    )
    fresh = {"decoder": {"positions": np.zeros((64, 16))}}
    found = inherited_weights(config, fresh)[0]["decoder"]["positions"]
    tables = theirs.bert.embeddings
    wanted = tables.position_embeddings.weight + tables.token_type_embeddings.weight[0]
    np.testing.assert_allclose(found, wanted.detach(), atol=1e-6)
    assert not config.model.token_types


@pytest.mark.slow
def test_fine_tuning_keeps_each_label_its_probability_in_any_order(saved, tmp_path, capfd):
    folder, theirs, tokenizer = saved("bert, classifier")
    import_model(folder, tmp_path / "parent")
    rows = [("a " * i + "b " * j, ("no", "yes", "eh")[j]) for i in range(1, 9) for j in range(3)]
    changes = {"train__steps": 1, "optimizer__learning_rate": 1e-12, "data__dev_size": 2}
    table, parent = write_table(tmp_path / "a.tsv", rows), str(tmp_path / "parent")
    config = encoder_config("classification", table, train__init_from=parent, **changes)
    transformer.train_and_evaluate(config, tmp_path / "run")
    [found] = transformer.load(tmp_path / "run").stream(ENGLISH[2:])
    wanted = theirs(**tokenizer(ENGLISH[2], return_tensors="pt")).logits.softmax(1)[0].tolist()
    assert list(found.probabilities) == ["eh", "no", "yes"]
    assert found.probabilities == pytest.approx(
        dict(zip(("no", "yes", "eh"), wanted, strict=True)), abs=1e-5
    )
    assert "classifier: eh, no, yes." in capfd.readouterr().err


def test_unnamed_labels_can_be_named_on_import(saved, tmp_path, command):
    folder, theirs, tokenizer = saved("bert, unnamed")
    assert command("import", folder, tmp_path / "run", '--config.data.labels=["0","1"]')[0] == 0
    answers = theirs(**tokenizer(ENGLISH, padding=True, return_tensors="pt")).logits.argmax(1)
    table = write_table(
        tmp_path / "a.tsv", list(zip(ENGLISH, map(str, answers.tolist()), strict=True))
    )
    assert transformer.load(tmp_path / "run").evaluate(data=table)["accuracy"] == 1


@pytest.mark.parametrize("labels", ['["a", "b"]', '["yes", "no", "eh"]'])
def test_labels_in_another_number_or_order_are_refused(labels, saved, tmp_path):
    with pytest.raises(UserError, match=r'3 outputs, which it calls \["no", "yes", "eh"\]'):
        import_model(saved("bert, classifier")[0], tmp_path / "run", {"data.labels": labels})


@pytest.mark.parametrize("problem", [None, "regression"])
def test_a_model_with_one_output_is_refused_as_a_scorer(problem, copy_of, tmp_path, command):
    edit_config(folder := copy_of("bert, classifier"), id2label={0: "x"}, problem_type=problem)
    status, _, err = command("import", folder, tmp_path / "run")
    assert status == 2 and "has one output, so it gives a score" in err and "data.labels" not in err


def test_a_gpt2_with_its_own_start_token_keeps_line_breaks_and_special_tokens(tmp_path):
    (folder := tmp_path / "checkpoint").mkdir()
    torch.manual_seed(0)
    theirs, tokenizer = gpt2(folder, initializer_range=0.5)
    own = {"bos_token": "<|start|>", "pad_token": "<|pad|>", "extra_special_tokens": ["<bot>"]}
    tokenizer.add_special_tokens(own)
    theirs.eval().resize_token_embeddings(len(tokenizer), mean_resizing=False)
    theirs.config.bos_token_id = theirs.generation_config.bos_token_id = tokenizer.bos_token_id
    theirs.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    ours, text = imported(folder, tmp_path / "run"), "Is it?<|endoftext|>\n\n<bot> it is \nno\n"
    assert ours.encode_prompt(text) == tokenizer(text).input_ids
    assert ours.encode_prompt("") == [tokenizer.bos_token_id]
    ids = torch.tensor([[tokenizer.eos_token_id, *tokenizer(text).input_ids]])
    wanted = -theirs(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
    assert sum(ours.score(text.splitlines())) == pytest.approx(wanted, rel=1e-5)
    drawn = tokenizer("a<bot><|pad|>\nb<|start|><|endoftext|>c").input_ids
    ours.draws = lambda *_: iter(drawn)
    assert ours.generate("Is") == "a<bot>\nb<|start|>"


def test_generation_stops_at_each_end_token_of_the_checkpoint(copy_of, tmp_path):
    edit_json((folder := copy_of("gpt2")) / "generation_config.json", eos_token_id=[0, 1])
    ours = imported(folder, tmp_path / "run")
    ours.draws = lambda *_: iter(ours.vocabulary.encode(["it is!no"])[0])
    assert ours.vocabulary.pieces([1]) == ["!"] and ours.generate("Is") == "it is"


def test_a_translator_takes_its_beams_and_bans_from_the_checkpoint(copy_of, tmp_path, capfd):
    settings = {"num_beams": 6, "bad_words_ids": [[7]], "no_repeat_ngram_size": 3}
    edit_json(path := copy_of("marian") / "generation_config.json", **settings)
    ours = imported(path.parent, tmp_path / "run")
    assert ours.config.decode.beam_size == 6 and 7 in ours.vocabulary.unwritable
    assert "no_repeat_ngram_size=3" in capfd.readouterr().err
    edit_json(path, forced_bos_token_id=2)
    with pytest.raises(UserError, match="forced_bos_token_id"):
        import_model(path.parent, tmp_path / "other")


def test_an_output_layer_that_differs_is_kept_whatever_the_config_says(copy_of, tmp_path):
    tensors = load_file(path := copy_of("gpt2") / "model.safetensors")
    save_file(tensors | {"lm_head.weight": -tensors["transformer.wte.weight"]}, path)
    ours, theirs = (
        imported(path.parent, tmp_path / "run"),
        hf.GPT2LMHeadModel.from_pretrained(path.parent),
    )
    np.testing.assert_array_equal(
        ours.params["embeddings"]["output"], theirs.lm_head.weight.detach()
    )


def test_a_marian_with_learned_positions_is_refused(copy_of, tmp_path):
    tensors = load_file(path := copy_of("marian") / "model.safetensors")
    save_file(tensors | {"model.encoder.embed_positions.weight": np.ones((9, 16))}, path)
    with pytest.raises(UserError, match="learned positions"):
        import_model(path.parent, tmp_path / "run")


def test_marian_takes_a_language_code_and_its_own_languages(saved, tmp_path, command):
    folder, _, tokenizer = saved("marian")
    ours = imported(folder, tmp_path / "run", **{"data.source_prefix": ">>de<< "})
    assert ours.encode_pairs([("Is it?", "")])[0] == [tokenizer(">>de<< Is it?").input_ids]
    assert (ours.config.data.source_lang, ours.config.data.target_lang) == ("en", "fr")
    status, _, err = command("evaluate", tmp_path / "run")
    assert status == 2 and "--data" in err


TO_GERMAN = "translate English to German: "
T5_TASKS = {"task_specific_params": {"translation_en_to_de": {"prefix": TO_GERMAN}}}


@pytest.mark.parametrize(
    ("name", "settings", "asked", "prefix", "corpus"),
    [
        ("t5", T5_TASKS, {}, TO_GERMAN, "wmt14"),
        ("t5", T5_TASKS, {"data.source_prefix": ""}, "", ""),
        ("t5", {}, {}, "", ""),
        ("t5, gated", T5_TASKS, {}, "", ""),  # As Flan-T5 is.
        ("t5, gated", {}, {"data.target_lang": "fr"}, "translate English to French: ", ""),
    ],
)
def test_t5_has_a_prefix_only_where_one_is_asked_for(
    name, settings, asked, prefix, corpus, copy_of, tmp_path, capfd
):
    edit_config(folder := copy_of(name), **settings)
    data = import_model(folder, tmp_path / "run", asked).data
    assert (data.source_prefix, data.corpus) == (prefix, corpus)
    assert (f"{prefix!r} goes before" in capfd.readouterr().err) == bool(prefix)


def test_text_that_t5_cannot_spell_is_named_or_refused(saved, tmp_path, capfd):
    parent = imported(saved("t5")[0], tmp_path / "run")
    parent.translate([ENGLISH[0] + " 🙂"], beam_size=1)
    assert "'🙂'" in capfd.readouterr().err
    rows = [(f"{ENGLISH[0]} {'a ' * i}", "犬" * i) for i in range(1, 30)]
    table = write_table(tmp_path / "a.tsv", rows, ("source", "target"))
    fields = {"train.init_from": str(tmp_path / "run"), "data.train": table}
    with pytest.raises(UserError, match=r"vocabulary lacks .*'犬'.*data\.max_lost"):
        transformer.train_and_evaluate(small_config(**fields), tmp_path / "tuned")
    assert not (tmp_path / "tuned").exists()


def test_the_default_prefix_of_t5_is_handed_on_only_to_translations(copy_of, tmp_path, capfd):
    edit_config(folder := copy_of("t5"), **T5_TASKS)
    imported(folder, tmp_path / "run")
    for language, lines in ("en", ENGLISH), ("de", GERMAN):
        (tmp_path / f"train.{language}").write_text("\n".join(lines))
    table = write_table(tmp_path / "a.tsv", [("Say no.", "no")], ("input", "output"))

    def prefix(files, **changes):
        fields = {"train.init_from": str(tmp_path / "run"), "data.train": str(files)} | changes
        config = resolved(with_changes(default_config(), fields))
        capfd.readouterr()
        inherited_weights(config, {})
        return config.data.source_prefix, "Sources get no prefix" in capfd.readouterr().err

    assert prefix(tmp_path / "train") == (TO_GERMAN, False)
    assert prefix(tmp_path / "train", **{"data.source_prefix": ""}) == ("", True)
    assert prefix(table) == ("", True)
    assert prefix(table, **{"data.target_lang": "de"}) == (TO_GERMAN, False)


def test_shards_in_bfloat16_are_read(saved, copy_of, tmp_path):
    (folder := copy_of("bert")).joinpath("model.safetensors").unlink()
    theirs = hf.BertForMaskedLM.from_pretrained(saved("bert")[0], dtype=torch.bfloat16)
    theirs.save_pretrained(folder, max_shard_size="5KB")
    assert len(list(folder.glob("*.safetensors"))) > 1
    assert logit_gap(imported(folder, tmp_path / "run"), theirs.float(), saved("bert")[2]) < 1e-4


def edit_config(folder, **settings):
    edit_json(folder / "config.json", **settings)


def drop_weight(folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors["transformer.h.1.ln_2.bias"]
    save_file(tensors, folder / "model.safetensors")


LLAMA = {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
FAULTS = {
    "LlamaForCausalLM": lambda f: edit_config(f, **LLAMA),
    "GPT2ForQuestionAnswering": lambda f: edit_config(
        f, architectures=["GPT2ForQuestionAnswering"]
    ),
    "scale_attn_weights=False": lambda f: edit_config(f, scale_attn_weights=False),
    "activation_function='mish'": lambda f: edit_config(f, activation_function="mish"),
    "does not fit": lambda f: edit_config(f, n_inner=8),
    "has no n_head": lambda f: edit_config(f, n_head=None),
    "beyond the model's 100": lambda f: edit_config(f, vocab_size=100),
    "not a JSON object": lambda f: (f / "config.json").write_text("{"),
    "pickled": lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"),
    "Cannot read model.safetensors": lambda f: (f / "model.safetensors").write_text("version 1"),
    "lacks the weight h.1.ln_2.bias": drop_weight,
    "has no tokenizer": lambda f: [(f / n).unlink() for n in ("tokenizer.json", "merges.txt")],
    "Cannot read the tokenizer": lambda f: (f / "tokenizer.json").write_text("{}"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_checkpoint_at_fault_is_refused_by_name(message, copy_of, tmp_path, command):
    FAULTS[message](folder := copy_of("gpt2"))
    status, _, err = command("import", folder, tmp_path / "run")
    assert status == 2 and message in err
    assert not (tmp_path / "run").exists()


def test_nothing_is_written_over(saved, tmp_path):
    folder = saved("gpt2")[0]
    import_model(folder, tmp_path / "run")
    for run in tmp_path / "run", folder, folder / "config.json":
        with pytest.raises(UserError, match="is not empty"):
            import_model(folder, run)
    with pytest.raises(UserError, match="cannot be set on import"):
        import_model(folder, tmp_path / "other", {"model.norm": "post"})
    shutil.move(tmp_path / "run/checkpoints/1", tmp_path / "run/checkpoints/1.partial")
    assert imported(folder, tmp_path / "run").origin.steps == (1,)


def test_an_import_that_was_killed_at_its_first_file_can_be_run_again(saved, tmp_path):
    for name in ".lock", ".run.json.0a1b2c3d.partial":
        (tmp_path / name).touch()
    assert imported(saved("gpt2")[0], tmp_path).origin.steps == (1,)
    assert not list(tmp_path.glob("*.partial"))


def test_a_name_that_the_hub_does_not_give_is_explained(tmp_path, monkeypatch, command):
    def offline(*args, **options):
        raise errors.LocalEntryNotFoundError("No connection.")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    status, _, err = command("import", "someone/something", tmp_path / "run")
    assert status == 2 and "No connection" in err and "give a folder" in err


def test_a_prompt_and_scored_lines_are_prepared_as_the_corpus_was(saved, tmp_path):
    folder, _, tokenizer = saved("gpt2")
    ours = imported(folder, tmp_path / "run")
    ours.corpus = CorpusProfile(Preparation(["no-break spaces", "spaced stops", "lowercase"]))
    assert ours.encode_prompt("It\xa0is.\nNo.") == tokenizer("it is .\nno .").input_ids
    found = ours.score(["It\xa0is."])
    ours.corpus = CorpusProfile()
    assert found == ours.score(["it is ."]) != ours.score(["It\xa0is."])
