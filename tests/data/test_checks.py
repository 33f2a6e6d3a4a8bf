"""Data that would give a wrong result: lost on the way to training, or trained on and scored."""

import random

import numpy as np
import pytest

from tests.data.support import (
    prepare_pairs,
    prepare_text,
    training_pairs,
)
from transformer.config import default_config
from transformer.data import hashing
from transformer.errors import UserError

PAIRS = [(f"the house {i}", f"das Haus {i}") for i in range(200)]


def prose(lines, seed=0):
    rng = random.Random(seed)
    words = ["".join(rng.choices("abcdefg", k=4)) for _ in range(lines * 20)]
    return [" ".join(words[i : i + 20]) for i in range(0, len(words), 20)]


def text_data(tmp_path, **splits):
    data = default_config().data
    data.update(tokenizer="characters", max_length=16)
    for split, lines in splits.items():
        (tmp_path / f"{split}.txt").write_text("\n".join(lines) + "\n")
        data[split] = str(tmp_path / f"{split}.txt")
    return data


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (
            [(f"switch on lamp {i}", f"on({i % 12})") for i in range(200)],
            "share a.*data.dev",
        ),
        ([(a, b if i % 10 == 0 else "") for i, (a, b) in enumerate(PAIRS)], "180 have an empty"),
        (
            PAIRS + [("a", "")] * 7 + [(f"{i} " * 99, str(i)) for i in range(7)],
            "longer.*empty",
        ),
        ([(f"lamp {i} in room{i % 12}", f"room{i % 12}") for i in range(200)], "share a"),
        (PAIRS + [(f"{i} " * 999, str(i)) for i in range(7)], "longer"),
    ],
    ids=["held out", "empty", "two small causes", "extraction", "a few long pairs"],
)
def test_losing_over_a_twentieth_is_refused_unless_asked_for(make_data, write_pairs, pairs, cause):
    train = write_pairs("a", pairs)
    with pytest.raises(UserError, match=rf"would be lost: .*{cause}.*data\.max_lost"):
        prepare_pairs(make_data(train=train))
    assert len(prepare_pairs(make_data(train=train, max_lost=1.0)).train) > 0


@pytest.mark.parametrize(
    "tags",
    [
        ("{}", "{}"),
        ("<2de> {}", "<2en> {}"),
        ("{} <2de>", "{} <2en>"),
        ('In German: "{}"', 'In English: "{}"'),
    ],
)
def test_no_held_out_pair_keeps_its_mirror_in_train(make_data, write_pairs, tags):
    forth, back = ([(tag.format(x[i]), x[1 - i]) for x in PAIRS] for i, tag in enumerate(tags))
    data = make_data(train=write_pairs("a", forth + back), dev_size=40)
    dev, trained = prepare_pairs(data).dev, training_pairs(data)
    numbers = [{target.split()[-1] for _, target in part} for part in (dev, trained)]
    assert len(dev) == 40 and not numbers[0] & numbers[1] and len(numbers[0] | numbers[1]) == 200


def test_every_reference_is_trained_on_and_held_out_with_its_source(tmp_path, make_data):
    rows = [(source, target, target + " dort") for source, target in PAIRS]
    (path := tmp_path / "a.tsv").write_text("en\tde\tde\n" + "\n".join(map("\t".join, rows)))
    dev = prepare_pairs(data := make_data(train=path, dev_size=1000)).dev
    assert 15 < len(dev) <= 20
    wanted = [(row[0], target) for row in rows if row not in dev for target in row[1:]]
    assert set(dev) < set(rows) and training_pairs(data) == wanted


@pytest.mark.parametrize("split", ["dev", "test"])
def test_a_split_that_stands_in_train_is_refused_over_a_twentieth(make_data, write_pairs, split):
    new = [(source, target + " dort") for source, target in PAIRS[:19]]
    fields = {"train": write_pairs("a", PAIRS), "dev": write_pairs("b", [PAIRS[0], *new])}
    assert prepare_pairs(make_data(**fields)).dev_overlap == 1 / 20
    fields[split] = write_pairs("c", [*PAIRS[:2], *new[:18]])
    with pytest.raises(UserError, match=r"10\.0% of .*c also stands.*data\.max_overlap"):
        prepare_pairs(make_data(**fields))


def test_a_dev_set_with_gaps_is_refused(make_data, write_pairs):
    dev = write_pairs("b", [("a tree", ""), ("a cat", ""), *[("a dog", "ein Hund")] * 18])
    with pytest.raises(UserError, match=r"10\.0% of the pairs .* have one empty side"):
        prepare_pairs(make_data(train=write_pairs("a", PAIRS), dev=dev))


def test_running_text_overlaps_by_long_spans_and_not_by_short_lines(tmp_path):
    train, new = ([x for line in prose(50, seed) for x in (line, "ace:")] for seed in (0, 1))
    assert prepare_text(text_data(tmp_path, train=train, dev=new)).dev_overlap == 0
    shuffled = random.Random(0).sample(train[::2], 20)
    for copied in train[:40], [line.upper() for line in shuffled]:
        with pytest.raises(UserError, match="also stands in the training set"):
            prepare_text(text_data(tmp_path, train=train, dev=copied))


def test_short_training_lines_are_found_in_any_order(tmp_path):
    train = [line[:29] for line in prose(300)]
    with pytest.raises(UserError, match=r"100\.0% of .* also stands"):
        prepare_text(text_data(tmp_path, train=train, dev=train[::-2]))


def test_other_translations_of_a_held_out_source_are_no_loss(make_data, write_pairs):
    pairs = [(source, target + end) for source, target in PAIRS for end in ("", "!", "?")]
    data = make_data(train=write_pairs("a", pairs), dev_size=1000)
    prepared = prepare_pairs(data)
    assert prepared.dev_overlap == 0 and len(training_pairs(data)) + len(prepared.dev) < 0.95 * 600


def test_a_text_given_twice_is_refused_and_one_that_repeats_on_purpose_is_not(tmp_path):
    with pytest.raises(UserError, match=r"100\.0% of the dev set"):
        prepare_text(text_data(tmp_path, train=prose(50) * 2))
    assert prepare_text(text_data(tmp_path, train=prose(5) * 20)).dev_overlap == 1


@pytest.mark.parametrize(("kept", "tolerance"), [(1 << 18, 0), (1 << 13, 0.03)])
def test_the_share_of_spans_is_that_of_a_search(monkeypatch, kept, tolerance):
    monkeypatch.setattr(hashing, "FEWEST_SPANS", kept)
    train, dev = prose(300), [*prose(70, 1), *prose(300)[100:130]]
    known, text = " ".join(train), " ".join(dev)
    wanted = np.mean([text[i : i + 64] in known for i in range(len(text) - 63)])
    seen, _ = hashing.index_spans(train, len(known))
    assert len(seen) < 1.1 * kept + len(train)
    assert hashing.share_of_spans(seen, dev) == pytest.approx(wanted, abs=tolerance)


def test_no_named_corpus_is_refused(make_data, public_corpora):
    data = make_data(corpus="tatoeba", dir=public_corpora, dev_size=1000, vocab_size=8192)
    assert prepare_pairs(data).dev_overlap == 0
    for corpus in "shakespeare", "ptb":
        data = default_config().data
        data.update(corpus=corpus, dir=public_corpora, tokenizer="words")
        assert prepare_text(data).dev_overlap < 0.05
