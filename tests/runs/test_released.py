"""A run folder of each released format still opens. These folders must never be regenerated."""

import json
import shutil
from pathlib import Path

import pytest

import transformer
from tests.data.support import (
    read_split,
)
from transformer.config import with_changes
from transformer.runs.folder import FORMAT_VERSION, RunFolder
from transformer.training.resolve import resolved

RELEASED = Path(__file__).parent / "released"
every_format = pytest.mark.parametrize("name", [f"format_{v + 1}" for v in range(FORMAT_VERSION)])


@every_format
def test_it_gives_the_translations_that_it_gave(name):
    expected = json.loads((RELEASED / f"{name}.json").read_text("utf-8"))
    results = transformer.load(RELEASED / name).n_best([one["source"] for one in expected], 1)
    for one, [found] in zip(expected, results, strict=True):
        assert (found.text, found.log_prob) == (
            one["text"],
            pytest.approx(one["log_prob"], abs=1e-3),
        )


@every_format
def test_its_training_goes_on(name, tmp_path):
    run = shutil.copytree(RELEASED / name, tmp_path / "run")
    before = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    changes = {"data.train": str(RELEASED / "pairs.tsv"), "train.steps": before["step"] + 2}
    after = transformer.train_and_evaluate(with_changes(transformer.load(run).config, changes), run)
    assert after["step"] == before["step"] + 2
    assert after["dev/loss"] == pytest.approx(before["dev/loss"], rel=0.05)


def test_a_dev_set_held_out_of_edited_files_is_refused(tmp_path):
    edited = tmp_path / "pairs.tsv"
    edited.write_text((RELEASED / "pairs.tsv").read_text("utf-8").replace("ago", "back"), "utf-8")
    model = transformer.load(RELEASED / "format_1", overrides={"data.train": str(edited)})
    with pytest.raises(transformer.UserError, match="no longer the one"):
        model.evaluate("dev")


def test_a_run_of_version_1_prepares_text_by_what_its_vocabulary_shows():
    model = transformer.load(RELEASED / "format_1")
    assert model.translate(["HACE\xa012 Horas"]) == model.translate(["hace 12 horas"])


@pytest.mark.parametrize(
    ("name", "content", "columns", "wanted"),
    [
        ("a.tsv", 'en\tde\n"A 5"" disk"\tja\n', None, [('"A 5"" disk"', "ja")]),
        ("a.tsv", "Dog\tHund\nInput\tOutput\nCat\tKatze\n", None, [("Cat", "Katze")]),
        ("a.tsv", "news\tGo on.\tGeh weiter.\n", None, [("news", "Go on.")]),
        ("a.tsv", "en\tde\tde2\nGo.\tGeh.\tLos.\n", None, [("Go.", "Geh.")]),
        ("a.tsv", "source\ttarget\nGo.\tGeh.\n", "2,1", [("Geh.", "Go.")]),
        ("a.jsonl", '{"a": "1", "b": "2"}\n{"b": "3", "a": "4"}', "1,2", [("1", "2"), ("3", "4")]),
        ("a.json", '[{"task": "Say it again.", "input": "a", "output": "b"}]', None, [("a", "b")]),
    ],
)
def test_a_run_of_version_1_reads_its_files_as_it_did(tmp_path, name, content, columns, wanted):
    (path := tmp_path / name).write_text(content)
    data = RunFolder.open(RELEASED / "format_1").config().data
    data.update(train=str(path), columns=columns, source_lang="en", target_lang="de")
    assert read_split(data, "train") == wanted


def test_a_new_run_from_the_config_of_an_old_one_reads_by_the_new_rules():
    folder = RunFolder.open(RELEASED / "format_1")
    assert resolved(folder.config(), folder).data.reader_version == 1
    assert resolved(folder.config()).data.reader_version == 2
