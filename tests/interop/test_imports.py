"""Imported models, held against transformers: small random ones, and the real ones under `slow`."""

import functools
import io
import json
import shutil
import string

import jax
import numpy as np
import pytest
import sentencepiece
from huggingface_hub import errors
from safetensors.numpy import load_file, save_file
from tokenizers import implementations

import transformer
from transformer.data.packing import pad
from transformer.errors import UserError
from transformer.interop.imports import import_model

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")

ENGLISH = ["The small boat left the harbour.", "Nobody saw it again, not once!", "Is it far?"]
GERMAN = ["Das kleine Boot verließ den Hafen.", "Niemand sah es wieder, nie!", "Ist es weit?"]
CORPUS = [*ENGLISH, *GERMAN, string.ascii_letters + ": / < > [ ] | _ 0"]


def spm(lines, size, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def pieces_of(model):
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    return [(processor.id_to_piece(i), processor.get_score(i)) for i in range(len(processor))]


def gpt2(folder, **settings):
    learnt = implementations.ByteLevelBPETokenizer()
    learnt.train_from_iterator(CORPUS, 300, min_frequency=1, show_progress=False)
    learnt.save_model(str(folder))
    tokenizer = hf.GPT2Tokenizer.from_pretrained(folder)
    ids = dict.fromkeys(("bos_token_id", "eos_token_id"), tokenizer.eos_token_id)
    sizes = {"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 64}
    config = hf.GPT2Config(vocab_size=len(tokenizer), **sizes, **ids, **settings)
    return hf.GPT2LMHeadModel(config), tokenizer


def bert(folder, kind="BertForMaskedLM", **settings):
    letters = [*string.ascii_lowercase, *"[].,!?"]
    pieces = ["[PAD]", "the", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    (folder / "vocab.txt").write_text("\n".join([*pieces, *(f"##{x}" for x in letters)]))
    tokenizer = hf.BertTokenizer.from_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "max_position_embeddings": 64}
    sizes |= {"num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": len(tokenizer)}
    return getattr(hf, kind)(hf.BertConfig(**sizes, **settings)), tokenizer


def t5(folder, **settings):
    model = spm(CORPUS, 100, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    (folder / "spiece.model").write_bytes(model)
    vocab = [*pieces_of(model), ("<extra_id_0>", 0.0)]
    tokenizer = hf.T5Tokenizer(vocab=vocab, extra_ids=1)
    sizes = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_heads": 2, "num_layers": 2}
    sizes |= {"num_decoder_layers": 1, "vocab_size": len(tokenizer) + 3}
    config = hf.T5Config(decoder_start_token_id=0, **sizes, **settings)
    model = hf.T5ForConditionalGeneration(config)
    if settings.get("tie_word_embeddings") is False:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    return model, tokenizer


def marian(folder, **settings):
    pieces = set()
    for side, lines in ("source", ENGLISH), ("target", GERMAN):
        (folder / f"{side}.spm").write_bytes(model := spm(lines, 50, model_type="bpe"))
        pieces |= {piece for piece, _ in pieces_of(model)[3:]}
    in_order = ["</s>", "<unk>", ">>de<<", *sorted(pieces), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({x: i for i, x in enumerate(in_order)}))
    files = (str(folder / name) for name in ("source.spm", "target.spm", "vocab.json"))
    tokenizer, last = (
        hf.MarianTokenizer(*files, source_lang="en", target_lang="fr"),
        len(pieces) + 3,
    )
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    config = hf.MarianConfig(
        **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sizes.items()},
        **{"vocab_size": last + 1, "pad_token_id": last, "decoder_start_token_id": last},
        **{"d_model": 16, "activation_function": "swish", "scale_embedding": True, **settings},
    )
    return hf.MarianMTModel(config), tokenizer


CLASSIFIER = {"kind": "BertForSequenceClassification", "id2label": {0: "no", 1: "yes", 2: "eh"}}
SMALL = {
    "gpt2": (gpt2, {}),
    "gpt2, untied": (gpt2, {"tie_word_embeddings": False, "n_inner": 20}),
    "bert": (bert, {}),
    "bert, classifier": (bert, CLASSIFIER),
    "bert, headless": (bert, {"kind": "BertModel"}),
    "t5": (t5, {}),
    "t5, gated": (t5, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "marian": (marian, {}),
    "marian, unshared": (marian, {"share_encoder_decoder_embeddings": False}),
}
REAL = ["openai-community/gpt2", "google-bert/bert-base-uncased", "google-t5/t5-small"]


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
    return max(gaps)


def assert_same_greedy_text(ours, theirs, tokenizer, suppress=False):
    def generate(text, **options):
        ids = tokenizer(text, return_tensors="pt")
        return theirs.generate(**ids, do_sample=False, num_beams=1, **options)[0]

    for line in ENGLISH:
        if ours.config.task == "language_model":
            wanted = tokenizer.decode(generate(line, max_new_tokens=16), skip_special_tokens=True)
            assert line + ours.generate(line, 16, temperature=0) == wanted
        elif ours.config.task == "translation":
            text, v = ours.config.data.source_prefix + line, ours.vocabulary
            limit = len(tokenizer(text).input_ids) + ours.config.decode.extra_length
            # Random weights would write padding, or end at once.
            rules = {"suppress_tokens": list(v.unwritable), "min_new_tokens": 1} if suppress else {}
            wanted = generate(text, max_new_tokens=limit, forced_eos_token_id=v.eos_id, **rules)
            [[found]] = ours.n_best([line], 1, beam_size=1)
            assert found.tokens == wanted[1:-1].tolist()
            assert found.text == tokenizer.decode(wanted, skip_special_tokens=True)
        else:
            text = f"[MASK] {line} It is [MASK]."
            ids = tokenizer(text, return_tensors="pt").input_ids
            wanted = theirs(ids).logits[ids == tokenizer.mask_token_id].argmax(-1)
            found = [next(iter(blank)) for blank in ours.fill(text)]
            assert found == tokenizer.convert_ids_to_tokens(wanted)


@pytest.mark.parametrize("name", [name for name in SMALL if "headless" not in name])
def test_logits_match_transformers(name, saved, tmp_path):
    folder, theirs, tokenizer = saved(name)
    assert logit_gap(imported(folder, tmp_path / "run"), theirs, tokenizer) < 1e-4


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "marian"])
def test_greedy_text_matches_transformers(name, saved, tmp_path):
    folder, theirs, tokenizer = saved(name)
    settings = {"decode.extra_length": 0} | ({"data.source_prefix": ""} if name == "t5" else {})
    ours = imported(folder, tmp_path / "run", **settings)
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


def test_a_bert_with_no_head_is_imported_with_a_warning(saved, tmp_path, command):
    status, out, err = command("import", saved("bert, headless")[0], tmp_path / "run")
    assert status == 0 and "has no head" in err and "init_from" in out


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5", "marian"])
def test_typed_special_tokens_are_ordinary_text(name, saved, tmp_path):
    folder, _, tokenizer = saved(name)
    vocabulary = imported(folder, tmp_path / "run").vocabulary
    special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id} | {vocabulary.eos_id}
    texts = [f"{before}{x}" for x in tokenizer.all_special_tokens for before in ("", "a ", "a")]
    assert not special & {i for ids in vocabulary.encode(texts) for i in ids}
    assert vocabulary.pieces([vocabulary.eos_id]) == [tokenizer.eos_token or tokenizer.sep_token]


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5"])
def test_older_tokenizer_files_give_the_same_ids(name, saved, copy_of, tmp_path):
    (folder := copy_of(name)).joinpath("tokenizer.json").unlink()
    wanted = saved(name)[2](ENGLISH, add_special_tokens=False).input_ids
    assert imported(folder, tmp_path / "run").vocabulary.encode(ENGLISH) == wanted


def test_marian_takes_a_language_code_and_its_own_languages(saved, tmp_path, command):
    folder, _, tokenizer = saved("marian")
    ours = imported(folder, tmp_path / "run", **{"data.source_prefix": ">>de<< "})
    assert ours.encode_pairs([("Is it?", "")])[0] == [tokenizer(">>de<< Is it?").input_ids]
    assert (ours.config.data.source_lang, ours.config.data.target_lang) == ("en", "fr")
    status, _, err = command("evaluate", tmp_path / "run")
    assert status == 2 and "--data" in err


def test_the_prefix_of_t5_follows_its_languages(saved, tmp_path):
    data = import_model(saved("t5")[0], tmp_path / "de").data
    assert (data.source_prefix, data.corpus) == ("translate English to German: ", "wmt14")
    data = import_model(saved("t5")[0], tmp_path / "fr", {"data.target_lang": "fr"}).data
    assert data.source_prefix == "translate English to French: " and data.train is None


def test_shards_in_bfloat16_are_read(saved, copy_of, tmp_path):
    (folder := copy_of("bert")).joinpath("model.safetensors").unlink()
    theirs = hf.BertForMaskedLM.from_pretrained(saved("bert")[0], dtype=torch.bfloat16)
    theirs.save_pretrained(folder, max_shard_size="5KB")
    assert len(list(folder.glob("*.safetensors"))) > 1
    assert logit_gap(imported(folder, tmp_path / "run"), theirs.float(), saved("bert")[2]) < 1e-4


def edit_config(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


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


def test_a_name_that_the_hub_does_not_give_is_explained(tmp_path, monkeypatch, command):
    def offline(*args, **options):
        raise errors.LocalEntryNotFoundError("No connection.")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    status, _, err = command("import", "someone/something", tmp_path / "run")
    assert status == 2 and "No connection" in err and "give a folder" in err
