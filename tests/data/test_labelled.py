"""Reading labelled tables, and the rows that are made of them."""

import itertools
import json

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from tests.data.support import (
    config_with,
)
from tests.tasks.encoders import EXAMPLES, encoder_config, write_table
from transformer.data import splits
from transformer.data.text import framing
from transformer.data.tokenizers.vocabulary import count_symbols
from transformer.errors import UserError
from transformer.tasks.classification import data as labelled
from transformer.tasks.classification.data import RECORDS

FEW = EXAMPLES[:14]


def settings(train, **changes):
    labelled.resolve(config := encoder_config("classification", train, **changes))
    return config.data


def prepare(data):
    return labelled.prepare(config_with(data))


def read_spec(data, path):
    return list(filter(all, RECORDS.locate(data, path)))


def lines(template, header=""):
    return header + "".join(template.format(*row, i) + "\n" for i, row in enumerate(FEW))


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.tsv", lines("{0}\t{1}"), None),
        ("a.tsv", lines("{1}\t{0}"), "2,1"),
        ("a.tsv", lines("{1}\t{0}\r", "Label\tSentence\r\n"), None),
        ("a.csv", lines('{2};"{0}";{1}', "Things\n\nid;review;category\n"), None),
        ("a.csv", lines("{0},{2},{1}", "text,topic,label\n"), None),
        ("a.csv", lines("{1},{0}", "kind,said\n"), "said,kind"),
        ("a.jsonl", lines('{{"label": "{1}", "id": {2}, "text": "{0}"}}'), None),
    ],
)
def test_tables_of_every_form_give_the_same_examples(name, content, columns, tmp_path):
    (path := tmp_path / name).write_text(content)
    data = settings(path, data__columns=columns)
    assert json.loads(data.labels) == ["animal", "fruit", "tool"]
    assert read_spec(data, str(path)) == FEW


def test_a_first_row_is_not_taken_for_a_header_by_its_label(tmp_path):
    rows = [(text, f"is_{label}") for text, label in FEW]
    path = write_table(tmp_path / "a.tsv", rows, header=())
    assert read_spec(settings(path, data__columns="1,2"), path) == rows


@pytest.mark.parametrize(
    ("content", "changes", "message"),
    [
        (lines("{1}\t{0}"), {}, "wrong column"),
        (lines("{0}\t{1}", "text\tstars\n"), {}, "'text', 'stars'"),
        (lines("{0}\t{0}\t{1}", "review\tcomment\tlabel\n"), {}, "not clear"),
        (lines("{1}\t{0}\t{1}", "Target\tTweet\tStance\n"), {}, "not clear"),
        (lines("{1}\t{0}\t{1}", "query\tdocument\tlabel\n"), {}, "not clear"),
        (lines("{0}\tsame"), {}, "Two are needed"),
        (lines("{0}\t", "text\tlabel\n"), {}, "both a text and a label"),
        (lines("{0}\t{1}"), {"data__labels": "cat,dog"}, "JSON list"),
        (lines("{0}\t{1}"), {"data__labels": '["animal", "tool"]'}, "'fruit'"),
        (lines("{0}\t{1}"), {"data__dev": "missing.tsv"}, "There is no file"),
        (lines("{0}\t{1}"), {"data__train": None}, "needs labelled text"),
    ],
)
def test_a_table_in_doubt_is_refused(content, changes, message, tmp_path):
    (path := tmp_path / "a.tsv").write_text(content)
    with pytest.raises(UserError, match=message):
        prepare(settings(path, **changes))


def test_sst2_is_found_under_the_data_folder_or_asked_for(tmp_path):
    named = {"data__train": None, "data__corpus": "sst2", "data__dir": str(tmp_path)}
    with pytest.raises(UserError, match=r"SST-2\.zip"):
        settings(None, **named)
    (tmp_path / "sst2").mkdir()
    for split, rows in ("train", EXAMPLES[14:]), ("dev", FEW):
        write_table(tmp_path / f"sst2/{split}.tsv", rows, ("sentence", "label"))
    assert prepare(settings(None, **named)).dev == FEW


def in_rows(prepared, labels):
    """Each text, read from the place where its answer stands, with that answer."""
    text, answers = prepared.train.take(np.arange(-1, len(prepared.train)))
    for row, i in zip(*np.nonzero(answers.is_real), strict=True):
        first = answers.places[row, i]
        ids = text.tokens[row][text.segments[row] == text.segments[row, first]]
        assert text.positions[row, first] == 0 and (ids[0], ids[-1]) == (1, 2)
        yield prepared.assets.decode([ids])[0], labels[answers.labels[row, i]]


def test_every_text_is_in_dev_or_in_a_row_and_never_in_both(tmp_path):
    data = settings(write_table(tmp_path / "a.tsv", EXAMPLES * 2), data__dev_size=20)
    prepared = prepare(data)
    assert len(set(prepared.dev)) == 20 and prepared.dev == splits.read_split(RECORDS, data, "dev")
    wanted = [example for example in EXAMPLES * 2 if example not in prepared.dev]
    assert sorted(in_rows(prepared, json.loads(data.labels))) == sorted(wanted)


def test_what_is_cut_or_left_out_is_reported(tmp_path, capfd):
    rows = [*EXAMPLES, ("owl " * 40, "animal"), ("", "tool"), ("no label", "")]
    dev = write_table(tmp_path / "b.tsv", [("see the cat", "animal")])
    data = settings(write_table(tmp_path / "a.tsv", rows), data__dev=dev)
    found = list(in_rows(prepare(data), json.loads(data.labels)))
    assert (("owl " * 30).strip(), "animal") in found and len(found) == len(EXAMPLES) + 1
    err = capfd.readouterr().err
    for report in "2 have no text", "1 are longer", "columns text, label", "'we see the cat'":
        assert report in err


def test_texts_that_are_all_cut_short_are_refused_unless_asked_for(tmp_path):
    path = write_table(tmp_path / "a.tsv", [("so " * 40 + text, label) for text, label in EXAMPLES])
    with pytest.raises(UserError, match=r"100\.0% .* cut short.*data\.max_length.*data\.max_lost"):
        prepare(settings(path))
    assert len(prepare(settings(path, data__max_lost=1)).train) > 0


def relabelled(path, labels):
    cycle = itertools.cycle(labels)
    return write_table(path, [(text, next(cycle)) for text, _ in EXAMPLES])


@pytest.mark.parametrize(
    "labels", [("Positive", "positive", "bad"), ("1", "1.0", "0"), ("no_fraud", "no fraud", "x")]
)
def test_labels_that_differ_in_spelling_alone_are_named(tmp_path, labels):
    path = relabelled(tmp_path / "a.tsv", labels)
    with pytest.raises(UserError, match="spelling") as refusal:
        settings(path)
    assert all(label in str(refusal.value) for label in labels[:2])
    assert len(json.loads(settings(path, data__labels=json.dumps(labels)).labels)) == 3


@pytest.mark.parametrize("mark", ["-1", "-1.0", "-100", "-", "NA", "nan"])
def test_a_mark_beside_counted_classes_is_no_label(tmp_path, mark):
    path = relabelled(tmp_path / "a.tsv", [mark, *"012" * 20])
    data = settings(path)
    assert json.loads(data.labels) == ["0", "1", "2"]
    assert len(read_spec(data, path)) == len(EXAMPLES) - 5
    with pytest.raises(UserError, match=r"25\.0% .* a mark for none"):
        prepare(settings(relabelled(tmp_path / "b.tsv", ["-1", *"012"])))
    with pytest.raises(UserError, match="may be a class or mean no label"):
        settings(relabelled(tmp_path / "c.tsv", ["-1", *"01"]))


@pytest.mark.parametrize(
    "labels", [["-1", "1"], ["-1", "-2", "0", "1", "2"], ["None", "against", "for"]]
)
def test_a_mark_that_fits_the_other_labels_is_a_class(tmp_path, labels):
    assert json.loads(settings(relabelled(tmp_path / "a.tsv", labels)).labels) == labels


def test_an_unknown_header_does_not_become_a_class(tmp_path):
    with pytest.raises(UserError, match="If that is a header"):
        settings(write_table(tmp_path / "a.tsv", header=("Body", "Stars")))


@pytest.mark.parametrize(
    "header",
    [
        ("text", "text_pair"),
        ("Question", "Sentence"),
        ("sentence1", "sentence2"),
        ("premise", "hypothesis"),
    ],
)
def test_both_texts_of_a_pair_are_read(tmp_path, header):
    rows = [(str(i), text, f"is it {label} or not", label) for i, (text, label) in enumerate(FEW)]
    data = settings(path := write_table(tmp_path / "a.tsv", rows, ("index", *header, "label")))
    assert data.text_pairs and read_spec(data, path) == [row[1:] for row in rows]


def test_a_second_text_under_another_heading_is_never_dropped(tmp_path):
    rows = [(f"news of the {label}", text, label) for text, label in FEW]
    path = write_table(tmp_path / "a.tsv", rows, ("title", "text", "label"))
    with pytest.raises(UserError, match="not clear"):
        settings(path)
    joined = read_spec(settings(path, data__columns="title+text,label"), path)
    assert joined == [(f"{title} {text}", label) for title, text, label in rows]
    assert read_spec(settings(path, data__columns="title,text,label"), path) == rows


@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), min_size=1, max_size=8))
def test_pairs_are_framed_cut_and_typed_as_the_tokenizers_library_does(lengths):
    vocabulary = count_symbols(["a b"], "words", 6)
    ids = dict(zip(vocabulary.pieces(range(6)), range(6), strict=True))
    theirs = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "<unk>"))
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    theirs.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 1))
    theirs.enable_truncation(16)
    pairs = [("a " * first, "b " * second) for first, second in lengths]
    rows = framing.LabelledRows.of(framing.encode(pairs, vocabulary, 16), range(len(pairs)), 32)
    text, answers = rows.take(np.arange(len(rows)))
    for row, i in zip(*np.nonzero(answers.is_real), strict=True):
        own = text.segments[row] == text.segments[row, answers.places[row, i]]
        wanted = theirs.encode(*pairs[answers.labels[row, i]])
        assert text.tokens[row, own].tolist() == wanted.ids
        assert text.types[row, own].tolist() == wanted.type_ids
