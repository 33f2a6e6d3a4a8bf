"""Training a classifier, and what it then says."""

import itertools
import json
import shutil

import jax
import numpy as np
import pytest

import transformer
from tests.support import assert_trees_close
from tests.tasks.encoders import EXAMPLES, encoder_config, write_table
from transformer.data import splits
from transformer.data.text.packing import pad
from transformer.errors import UserError
from transformer.tasks.classification.data import RECORDS


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return encoder_config("classification", write_table(tmp_path_factory.mktemp("data") / "a.tsv"))


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    transformer.train_and_evaluate(config, folder := tmp_path_factory.mktemp("classifier"))
    return folder


@pytest.fixture(scope="module")
def classifier(run):
    return transformer.load(run)


def test_it_labels_sentences_that_it_never_saw(classifier):
    report = classifier.evaluate()
    assert report["accuracy"] == 1 and report["examples"] == len(EXAMPLES) // 10
    assert classifier.classify(["they want the fig", " ", "we drew the axe"]) == [
        "fruit",
        "",
        "tool",
    ]


def test_packed_texts_get_the_probabilities_that_they_get_alone(classifier):
    texts, v = [text for text, _ in EXAMPLES[::11]] + ["the cat " * 100], classifier.vocabulary
    rows = pad([[v.bos_id, *ids, v.eos_id] for ids in v.encode(texts)], len(texts), 202)
    logits = jax.jit(classifier.model.apply)(
        {"params": classifier.params}, rows, rows.positions[:, :1]
    )
    wanted = np.exp(logits[:, 0]) / np.exp(logits[:, 0]).sum(1, keepdims=True)
    found = [list(one.probabilities.values()) for one in classifier.stream(texts)]
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_the_report_counts_what_classify_says(classifier, run, tmp_path, command):
    rows = [(text, "tool" if i < 4 else label) for i, (text, label) in enumerate(EXAMPLES[:25])]
    table, found = (
        write_table(tmp_path / "b.tsv", rows),
        list(classifier.stream(t for t, _ in rows)),
    )
    right = [one.label == label for one, (_, label) in zip(found, rows, strict=True)]
    losses = [-np.log(one.probabilities[y]) for one, (_, y) in zip(found, rows, strict=True)]
    status, _, error = command("evaluate", run, "--data", table)
    assert status == 2 and "also stands in the training set" in error
    allowed = "--config.data.max_overlap=1"
    report = json.loads(command("evaluate", run, "--data", table, "--json", allowed)[1])
    trained_on = list(splits.training_set(RECORDS, classifier.config.data).examples())
    assert report["train_overlap"] == np.mean([row in trained_on for row in rows]) > 0.5
    assert report["accuracy"] == np.mean(right) == 21 / 25
    assert report["loss"] == pytest.approx(np.mean(losses), rel=1e-5)
    assert report["confusion"]["tool"] == {"animal": 3, "fruit": 1, "tool": 6}


def test_one_answer_for_all_shows_in_macro_f1_and_the_matrix(run, tmp_path, command):
    rows = [("we " * i + "see the cat cat", "tool" if i < 2 else "animal") for i in range(1, 11)]
    table = write_table(tmp_path / "b.tsv", rows)
    report = json.loads(command("evaluate", run, "--data", table, "--json")[1])
    assert report["accuracy"] == report["majority_share"] == 0.9
    assert report["macro_f1"] == pytest.approx((2 * 0.9 * 1 / (0.9 + 1) + 0) / 2)
    printed = [line.split() for line in command("evaluate", run, "--data", table)[1].splitlines()]
    assert ["macro-F1", "47.37%"] in printed and ["tool", "1", "0", "0"] in printed
    assert any(line[:2] == ["majority", "90.00%"] for line in printed)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,text\n1,we see the owl\n2,"we see\nthe saw"\n3,\n'),
        ("a.csv", "text\nwe see the owl\nwe see the saw\n\n"),
        ("a.tsv", "label\tsentence\nx\twe see the owl\nx\twe see the saw\nx\t\n"),
        ("piped", 'id,text\n1,we see the owl\n2,"we see\nthe saw"\n3,\n'),
        ("piped", '[\n{"text": "we see the owl"},\n{"text": "we see the saw"},\n{"text": ""}\n]'),
        ("a.txt", '{"text": "We see the OWL"}\n{"text": "we see the saw"}\n{"text": null}\n'),
    ],
)
def test_a_table_to_classify_gets_a_label_for_each_record(run, tmp_path, command, name, content):
    (tmp_path / name).write_text(content)
    assert command("classify", run, "--input", tmp_path / name)[:2] == (0, "animal\ntool\n\n")


def test_pairs_are_classified_by_what_stands_in_which_text(classifier, tmp_path, command):
    # Each bag of words has both labels.
    words = itertools.product(
        ("cat", "dog"), ("we", "they", "you"), ("see", "want", "drew"), "abcd"
    )
    rows = [
        row
        for animal, who, verb, mark in words
        for row in [
            (f"{who} {animal}", f"{verb} {mark}", "first"),
            (f"{who} {mark}", f"{verb} {animal}", "second"),
        ]
    ]
    table = write_table(tmp_path / "a.tsv", rows, ("question", "sentence", "label"))
    transformer.train_and_evaluate(encoder_config("classification", table), run := tmp_path / "run")
    model = transformer.load(run)
    assert model.evaluate()["accuracy"] == 1 and np.ptp(model.params["token_types"], 0).all()
    (lines := tmp_path / "in.txt").write_text("we cat\tsee b\n\nwe b\tsee cat\n")
    assert command("classify", run, "--input", lines)[:2] == (0, "first\n\nsecond\n")
    assert command("classify", run, "--input", table)[1].split() == [row[2] for row in rows]
    with pytest.raises(UserError, match="classifies pairs"):
        model.classify(["we cat"])
    with pytest.raises(UserError, match="single texts"):
        classifier.classify([("we", "cat")])


def test_the_command_answers_line_for_line(run, tmp_path, command):
    (lines := tmp_path / "in.txt").write_text("we see the owl\n\nwe see the saw")
    assert command("classify", run, "--input", lines)[:2] == (0, "animal\n\ntool\n")
    out = command("classify", run, "--input", lines, "--probabilities")[1]
    first, blank, _ = map(json.loads, out.splitlines())
    assert first["label"] == "animal" and sum(first["probabilities"].values()) == pytest.approx(1)
    assert blank == {"label": "", "probabilities": {}}


def test_a_long_line_is_cut_only_on_request(run, tmp_path, command):
    (lines := tmp_path / "in.txt").write_text("the owl\n" + "cat " * 1023)
    status, out, err = command("classify", run, "--input", lines)
    assert (status, out) == (2, "") and "Line 2 has 1,023 tokens" in err and "--truncate" in err
    assert len(command("classify", run, "--input", lines, "--truncate")[1].splitlines()) == 2


def test_a_label_unseen_in_training_is_named(classifier, tmp_path):
    table = write_table(tmp_path / "b.tsv", [*EXAMPLES[:3], ("we see the oak", "tree")])
    with pytest.raises(UserError, match=r"'tree' .* unseen in training"):
        classifier.evaluate(data=table)
    with pytest.raises(UserError, match="no test split"):
        splits.read_split(RECORDS, classifier.config.data, "test")


def test_a_command_of_another_task_says_so(run, trained_run, command):
    for name, folder in ("translate", run), ("generate", run), ("classify", trained_run):
        status, _, err = command(name, folder)
        assert status == 2 and f"has no `{name}` command" in err


def test_it_resumes_to_the_same_weights(config, run, classifier, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    shutil.rmtree(copy / "checkpoints/60")
    transformer.train_and_evaluate(config, copy)
    assert_trees_close(transformer.load(copy).params, classifier.params)
