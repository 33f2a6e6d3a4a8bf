import gzip
import subprocess
import sys

import numpy as np
import pytest

from tests.data.support import (
    prepare_pairs,
)
from transformer.data.tokenizers.vocabulary import train_subwords
from transformer.errors import UserError

PAIRS = [(f"the house {i}", f"das grüne Haus {i}") for i in range(100)]
LONG = ("word " * 100 + "end", "Wort")


@pytest.fixture
def own(make_data, write_pairs):
    def own(pairs, dev=(("a tree", "ein Baum"),), **fields):
        return make_data(train=write_pairs("train", pairs), dev=write_pairs("dev", dev), **fields)

    return own


def trained_on(prepared):
    rows, vocabulary = prepared.train, prepared.assets
    sides = []
    for side in rows.take(np.arange(len(rows))):
        tokens = side.tokens[side.segments > 0]
        sentences = np.split(tokens, np.flatnonzero(tokens == vocabulary.eos_id) + 1)[:-1]
        sides.append(vocabulary.decode(sentences))
    return sorted(zip(*sides, strict=True))


def test_rows_hold_the_pairs_and_the_rest_is_reported_every_time(own, messages):
    odd = ("<s> a\rb\x85c\u2028d </s>", "<pad>\t👩‍🎨\fქართული")
    pairs = [("", "leer"), *PAIRS, LONG, odd, ("blank", "  ")]
    data = own(
        pairs, dev=[PAIRS[0], LONG, ("", ""), ("new", "neu")], vocab_size=5000, max_overlap=0.5
    )
    for _ in range(2):
        messages.clear()
        prepared = prepare_pairs(data)
        assert trained_on(prepared) == sorted([*PAIRS, odd])
        assert len(prepared.dev) == 4
        said = "\n".join(messages)
        assert "2 have an empty side (1.92%); 1 of 102 are longer than data.max_length" in said
        assert f"{prepared.assets.size} pieces, all that the text can fill of 5,000" in said
        assert "50.0% of dev also stands in train" in said


def test_too_many_long_pairs_are_refused_with_a_length_that_fits(own):
    with pytest.raises(UserError, match=r"6 of 106 .*data\.max_length.*\(102 holds"):
        prepare_pairs(own(PAIRS + [LONG] * 6))
    assert len(trained_on(prepare_pairs(own(PAIRS + [LONG] * 6, max_length=102)))) == 106


def test_a_second_call_reads_no_training_text(make_data, write_pairs, monkeypatch):
    data = make_data(train=write_pairs("train", PAIRS))
    first = prepare_pairs(data)
    monkeypatch.setattr("transformer.tasks.translation.data.read_lines", None)
    second = prepare_pairs(data)
    assert (trained_on(second), second.dev) == (trained_on(first), first.dev)
    assert sorted(trained_on(first) + first.dev) == sorted(PAIRS)


def test_an_edited_file_is_prepared_again(own):
    edited = [("the mouse 0", PAIRS[0][1]), *PAIRS[1:]]
    before, after = prepare_pairs(own(PAIRS)), prepare_pairs(own(edited))
    assert trained_on(after) == sorted(edited)
    assert before.hashes["train"] != after.hashes["train"]
    assert before.hashes["dev"] == after.hashes["dev"]


def test_the_same_text_stored_otherwise_gives_the_same(
    make_data, write_pairs, tmp_path, monkeypatch
):
    plain = prepare_pairs(make_data(train=write_pairs("train", PAIRS)))
    table = "".join(f"{target},{source}\r\n" for source, target in [("en", "de"), *PAIRS])
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(table.encode("utf-16")))
    monkeypatch.setenv("TRANSFORMER_CACHE_DIR", str(tmp_path / "other"))
    other = prepare_pairs(make_data(train=tmp_path / "a.csv.gz", encoding="utf-16"))
    assert (other.hashes, other.dev) == (plain.hashes, plain.dev)
    assert other.assets.files() == plain.assets.files()
    np.testing.assert_equal(other.train.take([0, 1]), plain.train.take([0, 1]))


def test_a_given_vocabulary_and_prefix_are_used(own):
    prepare_pairs(own(PAIRS))
    vocabulary = train_subwords(["something else"], 300)
    for prefix in ("", "say: "):
        prepared = prepare_pairs(own(PAIRS, source_prefix=prefix), vocabulary)
        assert prepared.assets is vocabulary
        assert trained_on(prepared) == sorted((prefix + source, target) for source, target in PAIRS)


@pytest.mark.parametrize("split", ["dev", "test"])
def test_a_missing_split_is_refused_before_any_work(make_data, write_pairs, tmp_path, split):
    with pytest.raises(UserError, match=r"no file .*typo"):
        prepare_pairs(make_data(train=write_pairs("train", PAIRS), **{split: tmp_path / "typo"}))
    assert not (tmp_path / "cache").exists()


def test_all_phrases_fit_short_rows(make_data):
    assert (
        len(prepare_pairs(make_data(corpus="phrases", vocab_size=512)).train.plan.examples)
        == 30_000
    )


def test_multi30k_fills_its_rows(make_data, public_corpora):
    rows = prepare_pairs(make_data(corpus="multi30k", dir=public_corpora, vocab_size=8000)).train
    _, target = rows.take(np.arange(len(rows)))
    assert np.mean(target.segments > 0) > 0.97


def test_preparing_imports_neither_jax_nor_tfds():
    code = (
        "import sys;"
        "from transformer.tasks.translation import data;"
        "from transformer.tasks.classification import data;"
        "from transformer.tasks.masked_lm import data;"
        "assert not {'jax', 'tensorflow_datasets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
