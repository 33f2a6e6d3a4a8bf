"""Imported tokenisers, held against transformers' on random text."""

import json
import random
import shutil

import huggingface_hub
import pytest
from tokenizers import Tokenizer, normalizers, processors

from tests.interop.checkpoints import ENGLISH, GERMAN, bert, edit_json, gpt2, hf, marian, t5
from transformer.data.tokenizers.imported import FILE, Imported
from transformer.errors import UserError
from transformer.interop.imports import FAMILIES
from transformer.interop.imports.checkpoint import SMALL_FILES, Checkpoint
from transformer.interop.imports.tokenizer import read_vocabulary

BUILDERS = {"gpt2": gpt2, "bert": bert, "t5": t5, "marian": marian}
ODD = [
    *" \t\n\r\xa0\u3000\u200b\xad\x00\x85\ufeff\ufffd▁éÖßİΣ猫がﬁ²🙂한.,!?'<>[]#",
    *("  ", "\n\n", "e\u0301", "o\u0308", "\u1112\u1161", "か\u3099", "👩\u200d👧", "'s", "2024"),
    *("<", "</s", ">>de<<", ">>xx<<", "<<", "<extra_id_0>", "<extra_id_", "##a", "x" * 101),
]
PUBLISHED = [
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "google-t5/t5-small",
    "google/flan-t5-small",
]


def random_texts(tokenizer, count):
    """Words, odd characters, the added tokens in any case, and any character of Unicode."""
    rng, words = random.Random(0), " ".join(ENGLISH + GERMAN).split()
    added = [x for x in tokenizer.get_added_vocab() if "extra_id" not in x]
    added += [change(x) for x in added for change in (str.upper, str.lower)]

    def part():
        anything = chr(rng.choice([rng.randrange(0x2000), rng.randrange(0xD800)]))
        return rng.choice(rng.choice([words, words, [" "], [" "], ODD, added, [anything]]))

    return ["".join(part() for _ in range(rng.randrange(12))) for _ in range(count)]


def vocabulary_of(folder):
    checkpoint = Checkpoint(str(folder))
    family = FAMILIES[checkpoint.settings["model_type"]]
    return read_vocabulary(checkpoint, family, next(iter(family.tasks.values())))


def assert_as_transformers(folder, count=300):
    ours, theirs = vocabulary_of(folder), hf.AutoTokenizer.from_pretrained(folder)
    texts = random_texts(theirs, count)
    for side in "text", "text_target":
        found = ours.encode(texts, is_target=side == "text_target")
        wanted = theirs(**{side: texts}, add_special_tokens=False).input_ids
        assert [x for x, a, b in zip(texts, found, wanted, strict=True) if a != b] == []
    is_marian = isinstance(theirs, hf.MarianTokenizer)
    dropped = theirs.pad_token_id, theirs.eos_token_id, theirs.sep_token_id
    for ids in wanted:
        kept = [i for i in ids if i not in dropped]
        [found], text = ours.decode([ids]), theirs.decode(kept, clean_up_tokenization_spaces=False)
        # MarianTokenizer decodes with the source's model, and spaces special tokens unevenly.
        assert found == text or (is_marian and found.replace(" ", "") == text.replace(" ", ""))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A folder for each family, with the files of every release, and rows for added tokens."""
    folders = {}
    for name, build in BUILDERS.items():
        model, tokenizer = build(folder := tmp_path_factory.mktemp(name))
        model.config.vocab_size = 1000
        if name == "marian":
            model.config.eos_token_id = tokenizer.eos_token_id
        model.config.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        folders[name] = folder
    return folders


@pytest.fixture
def copy_of(originals, tmp_path):
    return lambda name: shutil.copytree(originals[name], tmp_path / name)


def as_saved(folder):
    """Leaves the files as transformers saved them."""


def with_added_tokens(folder):
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    word = hf.AddedToken("it", single_word="marian" not in folder.name)
    tokenizer.add_tokens(["Covid19", "Covid", word, hf.AddedToken("<l>", lstrip=True)])
    further = ["[E1]", hf.AddedToken("<r>", rstrip=True, special=True)]
    tokenizer.add_special_tokens({"extra_special_tokens": further}, False)
    tokenizer.save_pretrained(folder)


def with_older_files(folder):
    (folder / "tokenizer.json").unlink(missing_ok=True)
    (folder / "tokenizer_config.json").write_text("{}")


def with_older_added_tokens(folder):
    with_older_files(folder)
    size = len(hf.AutoTokenizer.from_pretrained(folder))
    edit_json(folder / "added_tokens.json", **{"Covid19": size, "[E1]": size + 1})
    mask = {"content": "<m>", "lstrip": True, "normalized": False}
    edit_json(
        folder / "special_tokens_map.json",
        mask_token=mask,
        additional_special_tokens=["[E1]", "<x>"],
    )


def with_tokens_in_the_config(folder):
    with_older_files(folder)
    size = len(hf.AutoTokenizer.from_pretrained(folder))
    listed = {
        size: {"content": "Covid19"},
        size + 1: {"content": "<r>", "rstrip": True, "special": True},
    }
    edit_json(
        folder / "tokenizer_config.json",
        added_tokens_decoder=listed,
        image_token="<image>",
        additional_special_tokens=["<r>", "[E1]"],
    )
    edit_json(folder / "added_tokens.json", boat=size + 2)  # Such a config replaces this file.


def with_special_tokens_split(folder):
    with_added_tokens(folder)
    edit_json(folder / "tokenizer_config.json", split_special_tokens=True)


CHANGES = [
    as_saved,
    with_added_tokens,
    with_older_files,
    with_older_added_tokens,
    with_tokens_in_the_config,
    with_special_tokens_split,
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", BUILDERS)
def test_random_text_has_the_ids_of_transformers(name, change, copy_of):
    change(folder := copy_of(name))
    assert_as_transformers(folder)


@pytest.mark.parametrize("change", [as_saved, with_older_files])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bert", {"do_lower_case": False}),
        ("bert", {"do_lower_case": False, "strip_accents": True}),
        ("bert", {"strip_accents": False, "tokenize_chinese_chars": False}),
        ("bert", {"unk_token": "the", "never_split": ["it!"], "do_basic_tokenize": False}),
        ("bert", {"tokenizer_class": "DistilBertTokenizerFast"}),
        ("bert", {"tokenizer_class": "ElectraTokenizer"}),
        ("gpt2", {"add_prefix_space": True}),
        ("t5", {"extra_ids": 1, "legacy": False}),
    ],
)
def test_the_settings_of_a_tokenizer_are_honoured(name, settings, change, copy_of):
    change(folder := copy_of(name))
    edit_json(folder / "tokenizer_config.json", **settings)
    assert_as_transformers(folder)


@pytest.mark.parametrize("kind", ["PreTrainedTokenizerFast", "GPT2TokenizerFast"])
def test_only_the_generic_class_follows_the_normaliser_in_its_file(kind, copy_of):
    tokenizer = Tokenizer.from_file(path := str((folder := copy_of("gpt2")) / "tokenizer.json"))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.save(path)
    edit_json(folder / "tokenizer_config.json", tokenizer_class=kind)
    assert_as_transformers(folder)


@pytest.mark.slow
@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tokenizers_give_the_ids_of_transformers(name, older, tmp_path):
    source = huggingface_hub.snapshot_download(name, allow_patterns=SMALL_FILES)
    left_out = shutil.ignore_patterns("*.safetensors", *(["tokenizer.json"] if older else []))
    assert_as_transformers(shutil.copytree(source, tmp_path / "a", ignore=left_out), 5000)


def frame(folder, single):
    tokenizer = Tokenizer.from_file(path := str(folder / "tokenizer.json"))
    special = [(x, tokenizer.token_to_id(x)) for x in single.split() if x != "$A"]
    tokenizer.post_processor = processors.TemplateProcessing(single, special_tokens=special)
    tokenizer.save(path)


@pytest.mark.parametrize("older", [False, True])
def test_a_start_token_that_the_tokenizer_adds_goes_before_a_prompt(older, copy_of):
    frame(folder := copy_of("gpt2"), "<|endoftext|> $A")
    if older:
        with_older_files(folder)
        edit_json(folder / "tokenizer_config.json", add_bos_token=True)
    ours, wanted = vocabulary_of(folder), hf.AutoTokenizer.from_pretrained(folder)("it").input_ids
    assert [*ours.prompt_start, *ours.encode(["it"])[0]] == wanted and len(ours.prompt_start) == 1


@pytest.mark.parametrize(
    ("name", "settings", "single", "message"),
    [
        ("bert", {"tokenizer_class": "BertJapaneseTokenizer"}, None, "BertJapaneseTokenizer"),
        ("t5", {"tokenizer_class": "ByT5Tokenizer"}, None, "ByT5Tokenizer"),
        ("marian", {"sp_model_kwargs": {"enable_sampling": True}}, None, "sp_model_kwargs"),
        ("marian", {"separate_vocabs": True}, None, "separate_vocabs"),
        ("gpt2", {}, "$A <|endoftext|>", r"makes `TEXT <\|endoftext\|>`"),
        ("bert", {"tokenizer_class": "TokenizersBackend"}, "[CLS] $A", r"makes `\[CLS\] TEXT`"),
    ],
)
def test_what_cannot_be_honoured_is_refused(name, settings, single, message, copy_of):
    edit_json((folder := copy_of(name)) / "tokenizer_config.json", **settings)
    if single:
        frame(folder, single)
    with pytest.raises(UserError, match=message):
        vocabulary_of(folder)


@pytest.mark.parametrize(
    ("name", "lost"),
    [("gpt2", []), ("bert", ["猫", "it🙂"]), ("t5", ["猫", "🙂"]), ("marian", ["猫", "🙂"])],
)
def test_unknown_text_is_named_unless_it_was_typed_as_unknown(name, lost, originals):
    ours, theirs = vocabulary_of(originals[name]), hf.AutoTokenizer.from_pretrained(originals[name])
    assert ours.unknown([f"it 猫 it {theirs.unk_token}", "", "it🙂"]) == lost
    assert ours.unknown_id == (theirs.unk_token_id if lost else None)


@pytest.mark.parametrize("name", BUILDERS)
def test_a_file_with_no_version_reads_special_tokens_as_text(name, originals):
    new, theirs = vocabulary_of(originals[name]), hf.AutoTokenizer.from_pretrained(originals[name])
    saved = json.loads(new.files()[FILE])
    kept = {"size", "ids", "tokenizer", "pieces", "source", "target"} & set(saved)
    saved["ids"].pop("line_end", None)
    old = Imported(json.dumps({key: saved[key] for key in kept}).encode())
    special = set(theirs.all_special_ids) - {theirs.unk_token_id} | {old.eos_id}
    texts = [f"{before}{x}" for x in theirs.all_special_tokens for before in ("", "a ", "a")]
    assert not special & {i for ids in old.encode(texts) for i in ids}
    assert old.encode(["e\u0301 it"]) == theirs(["é it"], add_special_tokens=False).input_ids
    assert old.decode([theirs.all_special_ids]) == [""]
    assert old.pieces([old.line_end_id]) == ["Ċ" if name == "gpt2" else theirs.eos_token or "[SEP]"]
