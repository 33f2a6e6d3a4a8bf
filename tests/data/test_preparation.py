"""Finding how a corpus was prepared, preparing new text alike, and splitting sentences."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transformer.data.records.files import read_lines
from transformer.data.text.preparation import SAMPLE, Preparation, apply_rules, rules_of, sampled
from transformer.data.text.sentences import join_sentences, split_sentences

RAW = "Mr. Lee’s dog (a pug) isn't “big”, but costs 1,000.50: wow!\xa0 It runs."
MOSES = ["a man &apos;s &quot; dog &quot; runs , fast ."] * 20


@pytest.mark.parametrize(
    ("corpus", "wanted"),
    [
        (["A “dog’s” day,\xa0 sir."], RAW),
        (["A “dog’s” day, sir."], RAW.replace("\xa0", "")),
        (["a “dog’s” day, sir."], RAW.replace("\xa0", "").lower()),
        (
            MOSES,
            "mr. lee &apos;s dog ( a pug ) isn &apos;t &quot; big &quot; , but costs 1,000.50 : "
            "wow ! it runs .",
        ),
        (
            ["It 's \" a dog \" , is n't it ."],
            "Mr. Lee 's dog ( a pug ) is n't \" big \" , but costs 1,000.50 : wow ! It runs .",
        ),
    ],
    ids=["as written", "plain spaces", "lower case", "Moses", "treebank"],
)
def test_new_text_takes_the_form_of_the_corpus(corpus, wanted):
    assert apply_rules(rules_of(corpus), RAW) == wanted
    assert [apply_rules(rules_of(corpus), line) for line in corpus] == corpus


@given(st.lists(st.sampled_from([*"aB1 .,;:!'\"&(“\xa0", "Mr", "n't"]), max_size=12).map("".join))
def test_preparing_changes_no_letter_but_its_case(text):
    prepared = apply_rules(rules_of(MOSES), text)
    for entity in "&amp;", "&apos;", "&quot;":
        prepared = prepared.replace(entity, "")
    assert list(filter(str.isalnum, prepared)) == list(filter(str.isalnum, text.lower()))


def test_a_tokenisers_own_exceptions_do_not_hide_that_a_corpus_is_tokenised():
    corpus = ["Er kam , und ging ."] * 60 + ["Am 3. Mai kam ggü. Max der Abs. Drei ."]
    assert apply_rules(rules_of(corpus), "Ja, gut. Geh bzw. Komm.") == "Ja , gut . Geh bzw. Komm ."


def test_references_are_left_alone_unless_the_corpus_is_lower_cased_or_tokenised():
    found = Preparation.of_pairs([('Say "go".', 'Sag "geh".')])
    assert "straight quotes" in found.source and not found.target


@pytest.mark.parametrize("source", ["Go on. Say it.", "<2de> Go on.", "to German: Go on."])
def test_lines_of_paragraphs_or_with_tags_are_not_split(source):
    assert Preparation.of_pairs([("Go on.", "Weiter.")]).single_sentences
    assert not Preparation.of_pairs([(source, "Weiter.")]).single_sentences


def test_the_sample_is_bounded_and_reaches_the_end():
    assert list(sampled(range(100_000), sample := [])) == list(range(100_000))
    assert SAMPLE <= len(sample) < 2 * SAMPLE and sample[0] == 0 and sample[-1] > 99_900


@pytest.mark.parametrize(
    "sentences",
    [
        ["A dog runs.", "Does it?", "Yes!"],
        ["a dog runs .", "a man sleeps .", "2 cats sit ."],
        ["a dog runs.", "a man sleeps."],
        [
            "Dr. J. Smith paid 3.50 on Feb. 3 in the U.S. at noon.",
            "He said “No.”",
            "He went.",
        ],
        ['"Why?" he asked... Nobody knew, e.g. Ann.', "It is No. 1."],
        ["Am 3. März kam z. B. Herr Prof. Meier.", "Er blieb."],
        ["犬が走る。", "「猫は？」", "寝る。"],
        ["a man runs .", "&quot; stop &quot; it says .", "he says &quot; go . &quot;", "we go ."],
        ["Siehe Abs. 3 zum 100. Geburtstag.", "Gut."],
        ["Собака бежит.", "Человек спит."],
    ],
)
def test_a_line_is_split_where_its_sentences_end(sentences):
    line = ("" if "。" in sentences[0] else " ").join(sentences)
    assert split_sentences(line) == sentences


@given(st.text('aB1 .?"。', max_size=30))
def test_splitting_loses_only_spaces(line):
    assert "".join(split_sentences(line)).replace(" ", "") == line.replace(" ", "")


@pytest.mark.parametrize("language", ["en", "de"])
def test_raw_multi30k_becomes_what_moses_made_of_it(public_corpora, language):
    def lines(name):
        return list(read_lines(Path(public_corpora, "multi30k", name), "utf-8"))

    rules = rules_of(lines(f"tok/train.lc.norm.tok.{language}")[::6])
    raw, tokenised = lines(f"raw/val.{language}.gz"), lines(f"tok/val.lc.norm.tok.{language}")
    same = sum(apply_rules(rules, a.strip()) == b for a, b in zip(raw, tokenised, strict=True))
    assert same > 0.99 * len(raw)
    assert sum(apply_rules(rules, line) != line for line in tokenised) <= 1


def test_sentences_are_joined_as_their_script_has_it():
    assert join_sentences(["Go.", "Now."]) == "Go. Now."
    assert join_sentences(["行く。", "今。"]) == "行く。今。"
