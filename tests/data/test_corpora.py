import gzip
import re
from pathlib import Path

import pytest

from tests.data.support import (
    config_with,
    read_pairs,
    read_split,
    training_pairs,
)
from transformer.errors import UserError
from transformer.tasks.translation.data import resolve

PAIRS = [(f"house {i}", f"Haus {i}") for i in range(200)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"corpus": "phrases"}, ("es", "en", False)),
        ({"corpus": "multi30k"}, ("en", "de", True)),
        ({"corpus": "multi30k", "source_lang": "de"}, ("de", "en", True)),
        ({"corpus": "tatoeba", "target_lang": "zh"}, ("en", "zh", False)),
        ({"corpus": "tfds:wmt14_translate/fr-en"}, ("fr", "en", False)),
        ({"corpus": "multi30k", "train": "mine", "target_lang": "fr"}, ("en", "fr", False)),
    ],
)
def test_resolving_fills_in_what_is_unset_once(make_data, fields, expected):
    data = make_data(**fields)
    assert (data.source_lang, data.target_lang, data.tokenized) == expected
    before = data.to_dict()
    resolve(config_with(data))
    assert data.to_dict() == before


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"corpus": "multi30"}, "Did you mean multi30k"),
        ({"corpus": "multi30k", "target_lang": "fr"}, "has en and de"),
        ({"corpus": "tfds:opus"}, "Set data.source_lang"),
        ({"train": "a", "source_lang": "en", "target_lang": "en"}, "both 'en'"),
    ],
)
def test_an_unknown_corpus_or_language_is_refused(make_data, fields, message):
    with pytest.raises(UserError, match=message):
        make_data(**fields)


def test_a_spec_joins_files_and_holds_from_any_folder(
    make_data, write_pairs, tmp_path, monkeypatch
):
    write_pairs("a.v1", PAIRS[:2])
    (tmp_path / "b.tsv").write_text("house 2\tHaus 2\n")
    monkeypatch.chdir(tmp_path)
    data = make_data(train="a.v1, b.tsv")
    monkeypatch.chdir(tmp_path.parent)
    assert list(read_pairs(data, data.train)) == PAIRS[:3]


@pytest.mark.parametrize(
    ("english", "german", "message"),
    [
        ("a\nb\nc\n", "a\nb\n", r"a\.de has 2 lines but .*a\.en has 3"),
        ("a\nb\n\n", "b\n\n", r"a\.de has 2 lines but .*a\.en has 3"),
        ("", "", "is empty"),
    ],
)
def test_sides_that_do_not_match_are_refused(make_data, tmp_path, english, german, message):
    (tmp_path / "a.en").write_text(english)
    (tmp_path / "a.de").write_text(german)
    with pytest.raises(UserError, match=message):
        list(read_pairs(make_data(), str(tmp_path / "a")))


def test_blank_lines_after_one_side_do_no_harm(make_data, tmp_path):
    (tmp_path / "a.en").write_text("a\tb\n\n \n")
    (tmp_path / "a.de").write_text("c\n")
    assert list(read_pairs(make_data(), str(tmp_path / "a"))) == [("a\tb", "c")]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("none", "There is no file"),
        (".", "neither a table nor one of a.en and a.fr"),
        ("a", "has a.de, a.en, but a.en and a.fr"),
    ],
)
def test_files_that_are_not_there_are_refused(make_data, write_pairs, tmp_path, name, message):
    write_pairs("a", PAIRS)
    with pytest.raises(UserError, match=message):
        read_pairs(make_data(train="a", target_lang="fr"), str(tmp_path / name))


def test_a_split_is_whole_and_needs_no_training_files(make_data, write_pairs):
    dev = [("", "leer"), ("long " * 500 + "end", "lang"), ("", "")]
    data = make_data(train="gone", dev=write_pairs("dev", dev))
    assert read_split(data, "dev") == dev
    with pytest.raises(UserError, match="no test split"):
        read_split(data, "test")


def test_files_replace_one_split_of_a_named_corpus(make_data, write_pairs):
    assert read_split(make_data(corpus="wmt14", test=write_pairs("t", PAIRS)), "test") == PAIRS


def sentences(pairs):
    return {sentence for pair in pairs for sentence in pair}


def test_held_out_pairs_share_no_sentence_with_training(make_data, write_pairs):
    pairs = [(f"house {i // 2}", f"Haus {i // 3}") for i in range(300)]
    data = make_data(train=write_pairs("a", pairs))
    dev, train = read_split(data, "dev"), training_pairs(data)
    assert len(dev) == 10
    assert train == [pair for pair in pairs if not set(pair) & sentences(dev)]
    backwards = make_data(train=write_pairs("b", pairs[::-1]), source_lang="de")
    assert {pair[::-1] for pair in read_split(backwards, "dev")} == set(dev)


def test_at_most_a_tenth_is_held_out(make_data, write_pairs):
    assert len(read_split(make_data(train=write_pairs("a", PAIRS), dev_size=1000), "dev")) == 20
    with pytest.raises(UserError, match=r"Set data\.dev"):
        read_split(make_data(train=write_pairs("b", PAIRS[:1] * 50)), "dev")


def test_phrases_are_in_one_split_only(make_data):
    data = make_data(corpus="phrases")
    splits = training_pairs(data), read_split(data, "dev"), read_split(data, "test")
    train, dev, test = (
        {phrase for line, _ in split for phrase in re.split(" y |(?<=[^sgo]), ", line)}
        for split in splits
    )
    assert len(splits[1]) == 300
    assert not (train & dev or train & test or dev & test)


def test_tatoeba_says_what_to_get(make_data):
    with pytest.raises(UserError, match=r"(?s)cmn\.txt.*--config=tiny"):
        read_split(make_data(corpus="tatoeba"), "dev")


def test_tatoeba_has_three_splits_with_no_leak(make_data, public_corpora):
    data = make_data(corpus="tatoeba", dir=public_corpora, dev_size=1000)
    dev, test = read_split(data, "dev"), read_split(data, "test")
    train = sentences(training_pairs(data))
    assert len(dev) == len(test) == 1000
    assert not any(source.isascii() for source, _ in dev)
    assert not (train & sentences(dev + test) or sentences(dev) & sentences(test))


def test_an_unpacked_file_does_not_stand_in_for_a_pinned_one(make_data, tmp_path):
    (folder := tmp_path / "corpora/multi30k/raw").mkdir(parents=True)
    (folder / "val.en.gz").write_bytes(gzip.compress(b"a house\n"))
    (folder / "val.de.gz").write_bytes(gzip.compress(b"ein Haus\n"))
    (folder / "val.de").write_text("edited\n")
    assert read_split(make_data(corpus="multi30k_raw"), "dev") == [("a house", "ein Haus")]


@pytest.mark.parametrize("corpus", ["multi30k", "multi30k_raw"])
def test_multi30k_matches_its_pins_and_is_read_in_place(
    make_data, public_corpora, messages, corpus
):
    before = sorted(Path(public_corpora).rglob("*"))
    data = make_data(corpus=corpus, dir=public_corpora)
    sizes = len(training_pairs(data)), len(read_split(data, "dev")), len(read_split(data, "test"))
    assert sizes == (29_000, 1014, 1000)
    assert not messages
    assert sorted(Path(public_corpora).rglob("*")) == before
