"""Folders, globs and pipes give what the same text gives in one file."""

import gzip
import json
import lzma
import os
import threading

import pytest

from tests.data.support import (
    prepare_pairs,
    read_pairs,
)
from transformer.data import plain_text
from transformer.errors import UserError

PAIRS = [(f"the house {i}", f"das Haus {i}") for i in range(30)]


def table(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs).encode()


@pytest.fixture
def folder(tmp_path, write_pairs):
    (folder := tmp_path / "my [corpus]").mkdir()
    write_pairs("my [corpus]/a", PAIRS[:10])
    (folder / "a.fr").write_text("la maison\n" * 10)
    (folder / "b.tsv").write_bytes(table(PAIRS[10:20]))
    (folder / "b.tsv.gz").write_bytes(gzip.compress(table(PAIRS[10:20])))
    (folder / "c").mkdir()
    (folder / "c/d.tsv.xz").write_bytes(lzma.compress(table(PAIRS[20:])))
    for name in "README.md", ".DS_Store", "_SUCCESS":
        (folder / name).write_text("not data")
    return folder


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [("", PAIRS), ("**", PAIRS), ("[ab].*", PAIRS[:20]), ("*.en", PAIRS[:10]), ("c", PAIRS[20:])],
)
def test_a_folder_or_a_glob_gives_each_pair_once_in_order(folder, make_data, pattern, wanted):
    assert list(read_pairs(make_data(), str(folder / pattern))) == wanted


def test_a_folder_of_several_splits_is_not_trained_on_whole(tmp_path, write_pairs, make_data):
    for name in "train", "test2016":
        write_pairs(name, PAIRS)
    with pytest.raises(UserError, match=r"more than one split: train\.de, test2016\.de"):
        prepare_pairs(make_data(train=tmp_path))
    assert list(read_pairs(make_data(), str(tmp_path / "train*"))) == PAIRS


def test_books_are_not_taken_for_splits_by_their_titles(tmp_path, make_data):
    titles = ["_preface", "night_train", "the_acid_test"]
    for title in titles:
        (tmp_path / f"{title}.txt").write_text(title)
    assert list(plain_text.RECORDS.locate(make_data(), str(tmp_path))) == titles


def test_an_empty_folder_and_a_glob_with_no_match_are_refused(tmp_path, make_data):
    for spec, message in (tmp_path, "holds no files"), (tmp_path / "*.tsv", "There is no file"):
        with pytest.raises(UserError, match=message):
            read_pairs(make_data(), str(spec))


RECORDS = "".join(json.dumps({"de": de, "en": en}) + "\n" for en, de in PAIRS).encode()


@pytest.mark.parametrize("content", [table(PAIRS), gzip.compress(RECORDS, mtime=0)], ids=len)
def test_a_pipe_trains_as_a_file_does(tmp_path, make_data, write_pairs, content):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    piped = prepare_pairs(make_data(train=pipe))
    assert piped.hashes == prepare_pairs(make_data(train=write_pairs("a", PAIRS))).hashes


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"id": 1, "text": "One.\\nCaf\\u00e9\\n"}\n{"text": "Two.", "url": "x"}\n'),
        ("a.txt", '{"text": "One.\\nCaf\\u00e9"}\n{"text": "Two."}\n'),
        ("a.csv", 'id,text\n1,"One.\nCafé"\n2,Two.\n'),
    ],
)
def test_a_language_model_reads_the_text_of_records(tmp_path, make_data, name, content):
    (path := tmp_path / name).write_text(content, "utf-8")
    assert list(plain_text.RECORDS.locate(make_data(), str(path))) == ["One.", "Café", "Two."]
    assert (
        list(plain_text.RECORDS.locate(make_data(format="text"), str(path))) == content.splitlines()
    )
