"""URLs are refused, and no character in a path loses a run."""

import contextlib
import shutil

import pytest

import transformer
from tests.support import assert_trees_close, contents, small_config, small_flags
from transformer import paths
from transformer.runs import weights

URL = "gs://bucket/run"
TRAIN = "train", *small_flags()
COMMANDS = {
    "workdir": (*TRAIN, f"--workdir={URL}"),
    "data.dir": (*TRAIN, f"--config.data.dir={URL}"),
    "data.train": (*TRAIN, f"--config.data.train=a.tsv,{URL}"),
    "init_from": (*TRAIN, f"--config.train.init_from={URL}@best"),
    "sweep": ("sweep", "--config=tiny", "--grid=seed=0,1", f"--workdir={URL}"),
    "run": ("evaluate", URL),
    "--data": ("evaluate", "RUN", f"--data={URL}"),
    "--output": ("translate", "RUN", f"--output={URL}"),
    "export": ("export", "RUN", "--format=huggingface", f"--output={URL}"),
    "import": ("import", "gpt2", URL),
}


@pytest.mark.parametrize("words", COMMANDS.values(), ids=COMMANDS)
def test_a_url_is_refused_with_the_remedy(command, trained_run, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    status, _, error = command(*(trained_run if word == "RUN" else word for word in words))
    assert status == 2 and f"{URL} is a URL" in error and "gcsfuse" in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("variable", ["TRANSFORMER_CACHE_DIR", "TRANSFORMER_DATA_DIR"])
def test_a_url_in_the_environment_is_refused(tmp_path, monkeypatch, variable):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(variable, "s3://bucket/x")
    with pytest.raises(transformer.UserError, match="s3://bucket/x is a URL"):
        transformer.train_and_evaluate(small_config(), "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["C:/runs/a", r"C:\runs", "runs/12:30/a", "lr:0.1", "./gs:/a"])
def test_a_colon_alone_makes_no_url(path):
    assert paths.local_path(path).name


@pytest.mark.parametrize("name", ["lr=[0.1]", "a\\b", "a**b?", "a%20 #b"])
def test_a_run_in_an_oddly_named_folder_resumes_and_loads(tmp_path, name):
    plain, odd = tmp_path / "plain", tmp_path / "odd" / name / "run"
    transformer.train_and_evaluate(small_config(), plain)
    for steps in 3, 6:
        transformer.train_and_evaluate(small_config(train__steps=steps), odd)
    assert_trees_close(*(transformer.load(run, "last").params for run in (plain, odd)))
    assert [path.name for path in (tmp_path / "odd").iterdir()] == [name]


def test_a_checkpoint_that_orbax_left_unmerged_is_never_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "plainly_named", contextlib.nullcontext)
    with pytest.raises(transformer.UserError, match="incomplete"):
        transformer.train_and_evaluate(small_config(), tmp_path / "[a]")
    assert not (tmp_path / "[a]" / "checkpoints" / "3").exists()


def test_an_unmerged_checkpoint_of_an_earlier_release_loads_and_resumes(tmp_path):
    lost, plain = tmp_path / "[a]", tmp_path / "plain"
    with pytest.MonkeyPatch.context() as as_released:
        as_released.setattr(weights, "plainly_named", contextlib.nullcontext)
        as_released.setattr(weights, "require", lambda *_: None)
        transformer.train_and_evaluate(small_config(train__steps=3), lost)
    assert not list(lost.glob("checkpoints/*/*/manifest.ocdbt"))
    transformer.train_and_evaluate(small_config(), plain)

    before = contents(lost)
    assert_trees_close(*(transformer.load(run, 3).params for run in (plain, lost)))
    assert contents(lost) == before
    moved = shutil.move(lost, tmp_path / "moved")
    transformer.train_and_evaluate(small_config(), moved)
    assert_trees_close(*(transformer.load(run, 6).params for run in (plain, moved)))
