import gzip
import unicodedata

import numpy as np
import pytest

from tests.data.support import (
    prepare_pairs,
    prepare_text,
)
from transformer.config import default_config
from transformer.data import plain_text, splits
from transformer.data.plain_text import Windows
from transformer.data.text.packing import Sentences
from transformer.data.tokenizers.vocabulary import UNKNOWN, count_symbols, load_vocabulary
from transformer.errors import UserError

LINES = [f" línea {i}\t<s> </s> fin " if i % 7 else "" for i in range(1, 101)]
TEXT = "\n".join(LINES) + "\n"


def settings(path, **fields):
    data = default_config().data
    data.update({"train": str(path), "tokenizer": "characters", "max_length": 16} | fields)
    return data


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def lines_of(prepared):
    tokens, bounds = prepared.train.text
    return prepared.assets.decode([line[:-1] for line in np.split(tokens, bounds[1:-1])])


@pytest.mark.parametrize("tokenizer", ["characters", "bpe"])
def test_train_and_the_held_out_tail_are_the_whole_text(tmp_path, tokenizer):
    path = written(tmp_path / "a.txt", TEXT)
    prepared = prepare_text(settings(path, tokenizer=tokenizer, vocab_size=300))
    assert lines_of(prepared) + prepared.dev == LINES
    assert 0.08 < len("\n".join(prepared.dev)) / len(TEXT) <= 0.1
    assert splits.read_split(plain_text.RECORDS, settings(path, dev_size=3), "dev") == LINES[-3:]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeff" + TEXT.replace("\n", "\r\n")),
        ("a.txt", unicodedata.normalize("NFD", TEXT[:-1])),
        ("a.txt.gz", gzip.compress(TEXT.encode())),
    ],
    ids=["windows", "decomposed", "gzip"],
)
def test_other_forms_of_a_file_read_as_the_clean_one(tmp_path, name, content):
    clean, other = written(tmp_path / "clean.txt", TEXT), written(tmp_path / name, content)
    assert prepare_text(settings(other)).hashes == prepare_text(settings(clean)).hashes


def test_several_files_are_one_text_and_an_edit_is_noticed(tmp_path):
    a, b = written(tmp_path / "a.txt", "one\ntwo"), written(tmp_path / "b.txt", "three")
    data = settings(f"{a},{b}", dev=str(written(tmp_path / "dev.txt", "two\n\nthere")))
    assert lines_of(prepare_text(data)) == ["one", "two", "three"]
    b.write_text("thee!")
    assert lines_of(prepare_text(data))[-1] == "thee!"


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        (" \n\n", {}, "is empty"),
        ("only one line", {}, "too few lines"),
        (TEXT.encode("latin-1"), {}, "line 1, is not UTF-8"),
        (TEXT, {"dev": "nowhere.txt"}, "There is no file"),
        ("A title\n" + "one long line " * 99, {}, r"99\.4% .* last line is long.*data\.max_lost"),
        (TEXT, {"vocab_size": 15}, r"vocabulary lacks.*data\.max_lost"),
        (TEXT, {"vocab_size": 4}, "at least 5"),
        (TEXT, {"tokenizer": "imported"}, "train.init_from"),
        (TEXT, {"train": None, "corpus": "shakespear"}, "Did you mean shakespeare"),
    ],
    ids=lambda x: x if isinstance(x, str) and len(x) < 30 else "",
)
def test_bad_text_is_refused_with_the_cause(tmp_path, content, fields, message):
    with pytest.raises(UserError, match=message):
        prepare_text(settings(written(tmp_path / "a.txt", content), **fields))


def test_subwords_are_learnt_from_all_of_a_long_line(tmp_path):
    path = written(tmp_path / "a.txt", "early " * 500 + "late " * 500)
    data = settings(path, dev=str(path), max_overlap=1.0, tokenizer="bpe", vocab_size=300)
    prepared = prepare_text(data)
    assert [len(ids) for ids in prepared.assets.encode(["early", "late"])] == [1, 1]


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (8, 8), (21, 1), (21, 5), (24, 8)])
def test_windows_cover_the_text_and_know_the_token_before(size, stride):
    windows = Windows(Sentences.of([range(1, size + 1)]), 8, stride, opening_id=0)
    [rows] = windows.take(np.append(np.arange(len(windows)), -1))
    real = rows.segments > 0
    assert set(rows.tokens[real]) == set(range(1, size + 1))
    assert (rows.previous == rows.tokens - 1)[real].all()
    assert real.sum(1).tolist() == [min(size, 8)] * len(windows) + [0]


def test_a_word_vocabulary_keeps_the_commonest_and_takes_unk_as_a_word(tmp_path):
    vocabulary = count_symbols(["a <unk> a </s> rare", "</s>  <unk>"], "words", 6)
    for name, content in vocabulary.files().items():
        written(tmp_path / name, content)
    [ids] = load_vocabulary(tmp_path).encode([" a </s> rare <unk>"])
    assert vocabulary.decode([ids]) == ["a </s> <unk> <unk>"]
    assert vocabulary.eos_id not in ids and UNKNOWN not in vocabulary.unwritable


@pytest.mark.parametrize(("tokenizer", "length"), [("words", 2), ("characters", 6)])
def test_translation_takes_words_and_characters_too(tmp_path, tokenizer, length):
    table = written(tmp_path / "a.tsv", "en\tde\nmy cat\tmeine Katze\n")
    prepared = prepare_pairs(settings(table, dev=str(table), max_overlap=1.0, tokenizer=tokenizer))
    [source, _] = prepared.train.take(np.array([0]))
    assert source.segments.sum() == length + 1
    assert prepared.assets.decode(source.tokens) == ["my cat"]
