"""A sweep ranks only what its files, its preparation and its parent still stand behind."""

import errno
import shutil
from unittest.mock import patch

import filelock
import numpy as np
import pytest

import transformer
from tests.support import contents, small_config
from transformer import UserError, files
from transformer.config import default_config, with_changes
from transformer.reports import comparability
from transformer.reports.compare_runs import compare
from transformer.sweeps import Adaptive, grid, seeds
from transformer.sweeps.running import run_sweep

ORDERS = grid({"model.order": [1, 2]})


def write_text(path, seed=0, count=300, words="a b c d e f g h"):
    rows = np.random.default_rng(seed).choice(words.split(), (count, 12))
    path.write_text("".join(" ".join(row) + "\n" for row in rows))
    return str(path)


@pytest.fixture
def config(tmp_path):
    fields = {"task": "language_model", "model.architecture": "ngram", "data.tokenizer": "words"}
    fields["data.train"] = write_text(tmp_path / "train.txt")
    fields["data.dev"] = write_text(tmp_path / "dev.txt", 1, 40)
    return with_changes(default_config(), fields)


@pytest.fixture(params=["grid", "adaptive"])
def sweep(request):
    if request.param == "grid":
        return ORDERS
    pytest.importorskip("optuna")
    return Adaptive(2, {"model.order": [1, 2, 3, 4]})


@pytest.mark.parametrize("train", [True, False], ids=["again", "report"])
def test_a_finished_sweep_refuses_other_or_edited_files(config, sweep, tmp_path, train):
    workdir = tmp_path / "sweep"
    table, before = run_sweep(config, sweep, workdir).ranking.render(), contents(workdir)

    def again(**overrides):
        fields = {f"data.{name}": str(path) for name, path in overrides.items()}
        return run_sweep(config, sweep, workdir, fields, train=train).ranking.render()

    with pytest.raises(UserError, match="train data has changed"):
        again(train=write_text(tmp_path / "other.txt", 2))
    with pytest.raises(UserError, match=r"nowhere\.txt"):
        again(train=tmp_path / "nowhere.txt")
    moved = shutil.copy(config.data.dev, tmp_path / "moved.txt")
    write_text(tmp_path / "dev.txt", 3, 40)
    with pytest.raises(UserError, match="dev data has changed"):
        again()
    assert contents(workdir) == before
    assert again(dev=moved) == table


def test_without_its_files_a_sweep_is_refused_and_a_report_says_so(config, tmp_path):
    first = run_sweep(config, ORDERS, tmp_path / "sweep").ranking
    (tmp_path / "train.txt").unlink()
    with pytest.raises(UserError, match=r"train\.txt"):
        run_sweep(config, ORDERS, tmp_path / "sweep")
    report = run_sweep(config, ORDERS, tmp_path / "sweep", train=False).ranking
    assert report.results == first.results and "could not be read to check" in str(report)
    assert first.results[1]["verdict"] == "not tested"


def test_trials_that_prepare_the_dev_set_differently_are_not_ranked(config, tmp_path):
    config.data.dev = write_text(tmp_path / "cased.txt", 1, 40, "a b c d e f g h " * 3 + "A")
    config.data.tokenizer = "characters"
    # The first text has no capitals, so its run lowers those of dev.
    texts = [config.data.train, write_text(tmp_path / "capitals.txt", 2, words="a b c d e f g h A")]
    with patch.object(comparability, "of_scoring", lambda *_: {}):  # The vocabularies differ too.
        ranking = run_sweep(config, grid({"data.train": texts}), tmp_path / "sweep").ranking
        assert ranking.reference is None and "prepare it differently" in str(ranking)
        with pytest.raises(UserError, match=r"data\.prepare=false"):
            compare([row.runs[0] for row in ranking.rows])


def test_a_sweep_and_a_comparison_show_the_overlap_with_the_training_set(config, tmp_path):
    seen = (tmp_path / "train.txt").read_text().splitlines(keepends=True)[:40]
    with (tmp_path / "dev.txt").open("a") as dev:
        dev.writelines(seen)
    config.data.max_overlap = 1.0
    ranking = run_sweep(config, ORDERS, tmp_path / "sweep").ranking
    for table in compare([row.runs[0] for row in ranking.rows]), ranking:
        assert [row["train_overlap"] for row in table.results] == [pytest.approx(0.5, abs=0.1)] * 2
        assert "in train" in str(table)


def test_a_job_refuses_text_that_changed_after_another_job(config, tmp_path):
    run_sweep(config, ORDERS, tmp_path / "sweep", only=0)
    write_text(tmp_path / "train.txt", 2)
    with pytest.raises(UserError, match="train data has changed"):
        run_sweep(config, ORDERS, tmp_path / "sweep", only=1)
    assert not (tmp_path / "sweep" / "order=2").exists()


def test_a_report_on_a_read_only_disk_has_its_table(config, sweep, tmp_path, monkeypatch):
    table = run_sweep(config, sweep, tmp_path / "sweep").ranking.render()
    before = contents(tmp_path / "sweep")

    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(filelock.FileLock, "acquire", read_only)
    monkeypatch.setattr(files, "replacing", read_only)
    assert run_sweep(config, sweep, tmp_path / "sweep", train=False).ranking.render() == table
    assert contents(tmp_path / "sweep") == before


def test_a_released_sweep_over_an_unread_field_still_goes_on(config, tmp_path):
    workdir = tmp_path / "sweep"
    run_sweep(config, seeds(1), workdir)
    with pytest.raises(UserError, match="seed cannot be swept"):
        run_sweep(config, seeds(2), workdir)
    saved = files.read_json(workdir / "seed=0" / "config.json")
    del saved["data"]["reader_version"]
    files.write_json(workdir / "seed=0" / "config.json", saved)
    ranking, trials, _ = run_sweep(config, seeds(2), workdir)
    assert [trial.state() for trial in trials] == ["finished"] * 2
    assert len(ranking.rows[0].runs) == 1  # The same counts twice are not two seeds.


@pytest.mark.slow
def test_trials_whose_parent_was_trained_further_in_between_are_not_ranked(tmp_path):
    parent, workdir = tmp_path / "parent", tmp_path / "sweep"
    config = small_config(train__init_from=f"{parent}@last")
    sweep = grid({"optimizer.learning_rate": [0.01, 0.02]})
    for job, steps in enumerate([3, 6]):
        transformer.train_and_evaluate(small_config(train__steps=steps), parent)
        ranking = run_sweep(config, sweep, workdir, only=job).ranking
    assert ranking.reference is None and "different steps of their parent" in str(ranking)
    assert [row["parent"]["steps"] for row in ranking.results] == [[3], [6]]
    shutil.rmtree(parent)
    assert run_sweep(config, sweep, workdir).ranking.results == ranking.results
