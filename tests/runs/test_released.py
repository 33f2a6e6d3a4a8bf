"""A run folder of each released format still opens. These folders must never be regenerated."""

import json
import shutil
from pathlib import Path

import pytest

import transformer
from transformer.config import with_changes
from transformer.runs.folder import FORMAT_VERSION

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
