"""Reading labelled tables, and the rows that are made of them."""

import json

import numpy as np
import pytest

from tests.tasks.encoders import EXAMPLES, encoder_config, write_table
from transformer.data import labelled
from transformer.errors import UserError

FEW = EXAMPLES[:14]


def settings(train, **changes):
    data = encoder_config("classification", train, **changes).data
    labelled.resolve(data)
    return data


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
    assert labelled.read_spec(data, str(path)) == FEW


def test_a_first_row_is_not_taken_for_a_header_by_its_label(tmp_path):
    rows = [(text, f"is_{label}") for text, label in FEW]
    path = write_table(tmp_path / "a.tsv", rows, header=())
    assert labelled.read_spec(settings(path, data__columns="1,2"), path) == rows


@pytest.mark.parametrize(
    ("content", "changes", "message"),
    [
        (lines("{1}\t{0}"), {}, "wrong column"),
        (lines("{0}\t{1}", "text\tstars\n"), {}, "'text', 'stars'"),
        (lines("{0}\t{0}\t{1}", "review\tcomment\tlabel\n"), {}, "not clear"),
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
        labelled.prepare(settings(path, **changes))


def test_sst2_is_found_under_the_data_folder_or_asked_for(tmp_path):
    named = {"data__train": None, "data__corpus": "sst2", "data__dir": str(tmp_path)}
    with pytest.raises(UserError, match=r"SST-2\.zip"):
        settings(None, **named)
    (tmp_path / "sst2").mkdir()
    for split, rows in ("train", EXAMPLES[14:]), ("dev", FEW):
        write_table(tmp_path / f"sst2/{split}.tsv", rows, ("sentence", "label"))
    assert labelled.prepare(settings(None, **named)).dev == FEW


def in_rows(prepared, labels):
    """Each text, read from the place where its answer stands, with that answer."""
    text, answers = prepared.train.take(np.arange(-1, len(prepared.train)))
    for row, i in zip(*np.nonzero(answers.segments), strict=True):
        first = answers.positions[row, i]
        ids = text.tokens[row][text.segments[row] == text.segments[row, first]]
        assert text.positions[row, first] == 0 and (ids[0], ids[-1]) == (1, 2)
        yield prepared.vocabulary.decode([ids])[0], labels[answers.tokens[row, i]]


def test_every_text_is_in_dev_or_in_a_row_and_never_in_both(tmp_path):
    data = settings(write_table(tmp_path / "a.tsv", EXAMPLES * 2), data__dev_size=20)
    prepared = labelled.prepare(data)
    assert len(set(prepared.dev)) == 20 and prepared.dev == labelled.read_split(data, "dev")
    wanted = [example for example in EXAMPLES * 2 if example not in prepared.dev]
    assert sorted(in_rows(prepared, json.loads(data.labels))) == sorted(wanted)


def test_what_is_cut_left_out_or_suspect_is_reported(tmp_path, capfd):
    rows = [*FEW, ("owl " * 40, "Animal"), ("", "tool"), ("no label", "")]
    dev = write_table(tmp_path / "b.tsv", FEW[:1])
    data = settings(write_table(tmp_path / "a.tsv", rows), data__dev=dev)
    found = list(in_rows(labelled.prepare(data), json.loads(data.labels)))
    assert (("owl " * 30).strip(), "Animal") in found and len(found) == len(FEW) + 1
    err = capfd.readouterr().err
    for report in "no label: 2", "cut short", "single text: Animal", "look alike", "also in train":
        assert report in err
