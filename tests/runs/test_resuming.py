"""Whatever happens to a run or its folder, nothing is lost and nothing is wrong in silence."""

import json
import shutil
import signal
import time
import types

import pytest

import transformer
from benchmarks.kills import outcome, train_with_kills
from tests.support import contents, small_config, small_flags, spawn
from transformer import UserError, train_and_evaluate
from transformer.errors import RunBusy, TrainingFailed
from transformer.runs.checkpoints import Checkpoints, Notes
from transformer.runs.folder import RunFolder
from transformer.runs.metrics import read_metrics


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Six steps, with checkpoints at 3 and 6."""
    run = tmp_path_factory.mktemp("finished") / "run"
    train_and_evaluate(small_config(), run)
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def largest_file(folder):
    return max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-9])


def test_three_kills_change_nothing(tmp_path):
    settings = {"train__steps": 350, "train__checkpoint_every": 7, "train__log_every": 5}
    train_and_evaluate(small_config(**settings), tmp_path / "whole")
    saved = train_with_kills(small_flags(**settings), tmp_path / "broken", 3, seed=0, reach=1.0)
    assert saved[-1] < 350
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_says_how_to_resume(tmp_path, number):
    run, never = tmp_path / "run", {"train__checkpoint_every": 10**6, "train__log_every": 10}
    process = spawn("train", *small_flags(**never, train__steps=10**6), "--workdir", run)
    while not read_metrics(run / "metrics.jsonl") and process.poll() is None:
        time.sleep(0.05)
    with pytest.raises(RunBusy, match="Another process"):
        train_and_evaluate(small_config(**never, train__steps=10**6), run)
    process.send_signal(number)
    error = process.communicate()[1].decode()
    [step] = RunFolder(run).checkpoints.steps()
    assert f"saved at step {step:,}. The same command resumes." in error
    assert "Traceback" not in error
    for folder in run, tmp_path / "whole":
        train_and_evaluate(small_config(**never, train__steps=step + 3), folder)
    assert outcome(run) == outcome(tmp_path / "whole")


def test_a_finished_run_says_so_and_stays_as_it_is(command, run):
    before = contents(run)
    status, _, error = command("train", *small_flags(), "--workdir", run)
    assert status == 0 and "already finished" in error and contents(run) == before


def test_more_steps_and_other_intervals_go_on_from_a_relative_folder(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    changes = {"train__steps": 8, "train__keep_checkpoints": 1, "data__dir": "elsewhere"}
    assert train_and_evaluate(small_config(**changes, train__log_every=1), "run")["step"] == 8
    assert [record["step"] for record in read_metrics(run / "metrics.jsonl")] == [2, 4, 6, 7, 8]


def test_more_steps_under_a_decay_to_the_last_step_are_refused(command, run_copy):
    status, _, error = command("train", "--config=tiny", "--workdir", run_copy)
    assert status == 2 and "linear schedule" in error and "new --workdir" in error


@pytest.mark.parametrize("change", [{"seed": 1}, {"model__d_ff": 64}, {"optimizer__beta2": 0.9}])
def test_another_run_in_a_used_folder_is_refused_by_field(run, change):
    before = contents(run)
    with pytest.raises(UserError, match=next(iter(change)).replace("__", ".") + " was"):
        train_and_evaluate(small_config(**change), run)
    assert contents(run) == before


def test_other_text_in_a_used_folder_is_refused(run, tmp_path):
    (tmp_path / "dev.tsv").write_text("es\ten\nhace 2 horas\t2 hours ago\n")
    with pytest.raises(UserError, match="the dev data has changed"):
        train_and_evaluate(small_config(data__dev=str(tmp_path / "dev.tsv")), run)


@pytest.mark.parametrize("name", ["thesis.tex", "config.json", "run.json"])
def test_someone_elses_folder_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match="folder"):
        train_and_evaluate(small_config(), tmp_path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(name, "{}")]


@pytest.mark.parametrize("damage", [flip_a_bit, truncate])
@pytest.mark.parametrize("part", ["weights", "training", "checkpoint.json"])
def test_training_resumes_from_before_a_damaged_checkpoint(command, finished, run, damage, part):
    path = run / "checkpoints" / "6" / part
    damage(largest_file(path) if path.is_dir() else path)
    if part != "training":
        with pytest.raises(UserError, match=r"step 6 .* is damaged"):
            transformer.load(run, 6)
    status, _, error = command("train", *small_flags(), "--workdir", run)
    assert status == 0 and "kept aside" in error and "Resuming from step 3" in error
    assert (run / "checkpoints" / "6.damaged").is_dir() and outcome(run) == outcome(finished)


def test_a_run_with_no_whole_checkpoint_is_not_started_over(run):
    for step in "36":
        truncate(largest_file(run / "checkpoints" / step))
    before = contents(run)
    with pytest.raises(UserError, match="Every checkpoint"):
        train_and_evaluate(small_config(), run)
    assert contents(run) == before


def test_inference_needs_only_the_weights_and_works_beside_a_trainer(finished, run):
    shutil.rmtree(run / "checkpoints" / "6" / "training")
    with RunFolder(run).locked():
        assert (
            transformer.load(run).evaluate()["loss"]
            == transformer.load(finished).evaluate()["loss"]
        )


def test_a_config_or_vocabulary_that_no_longer_matches_is_noticed(run):
    from transformer.data.tokenizers.vocabulary import train_subwords

    path = run / "config.json"
    path.write_text(path.read_text().replace('"relu"', '"gelu"'))
    with pytest.raises(UserError, match=r"model\.activation='gelu'"):
        transformer.load(run)
    path.write_text(path.read_text().replace('"gelu"', '"relu"'))
    other = train_subwords([f"word{n * 7919}" for n in range(2000)], 512)
    (run / "vocabulary.model").write_bytes(other.files()["vocabulary.model"])
    with pytest.raises(UserError, match="vocabulary is not the one"):
        transformer.load(run)


def test_a_newer_format_is_refused(run):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        transformer.load(run)


def test_divergence_names_its_step_and_saves_nothing(tmp_path):
    with pytest.raises(TrainingFailed, match="diverged at step 2"):
        train_and_evaluate(small_config(optimizer__learning_rate=1e30), tmp_path)
    assert RunFolder(tmp_path).checkpoints.steps() == []
    assert train_and_evaluate(small_config(), tmp_path)["step"] == 6


def test_running_out_of_memory_says_what_to_lower_and_the_corrected_command_works(tmp_path):
    flags = small_flags(data__max_length=2**18, train__batch_tokens=2**18)
    error = spawn("train", *flags, "--workdir", tmp_path, limit=("RLIMIT_AS", 2**37)).communicate()[
        1
    ]
    assert b"Lower train.micro_batch_tokens" in error and b"Traceback" not in error
    assert train_and_evaluate(small_config(), tmp_path)["step"] == 6


def test_a_full_disk_says_so_and_leaves_the_earlier_checkpoints(run, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UserError, match="disk is full"):
        patch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=10_000))
        train_and_evaluate(small_config(train__steps=9), run)
    # A disk that fills in the middle of a save.
    flags, limit = small_flags(train__steps=9), ("RLIMIT_FSIZE", 30_000)
    process = spawn("train", *flags, "--workdir", run, limit=limit)
    assert b"disk is full" in process.communicate()[1] and process.returncode == 2
    assert RunFolder(run).checkpoints.steps() == [3, 6]
    assert train_and_evaluate(small_config(train__steps=9), run)["step"] == 9


def test_pruning_keeps_the_best_and_the_latest_scheduled(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    saves = [(1, 5.0, True), (2, 9.0, False), (3, 7.0, True), (4, None, True), (5, None, False)]
    for step, merit, scheduled in [*saves, (6, 8.0, True)]:
        checkpoints.partial(step).mkdir()
        checkpoints.commit(step, Notes({}, merit, scheduled))
        checkpoints.prune(keep=2)
        assert checkpoints.choose("last") == [step]
    assert checkpoints.steps() == [2, 4, 6] and checkpoints.choose("best") == [2]


def test_tensorboard_holds_the_metrics(finished):
    from tensorboardX.proto.event_pb2 import Event

    [path] = (finished / "tensorboard").iterdir()
    content, found = path.read_bytes(), {}
    while content:  # A record is its length and a checksum, then the event and a checksum.
        size = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        found |= {(event.step, value.tag): value.simple_value for value in event.summary.value}
    records = read_metrics(finished / "metrics.jsonl")
    logged = {(r["step"], name): x for r in records for name, x in r.items() if name != "step"}
    assert found == pytest.approx(logged)


def test_resuming_keeps_the_users_files_and_fields_and_forgives_a_blank_line(tmp_path):
    config = small_config()
    with config.unlocked():
        config.model.windows = (1, 2)
    train_and_evaluate(config, tmp_path)
    (tmp_path / "vocabulary.txt").write_text("mine")
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write("\n")
    config.train.steps = 8
    assert train_and_evaluate(config, tmp_path)["step"] == 8
    assert (tmp_path / "vocabulary.txt").read_text() == "mine"


def test_starting_over_without_checkpoints_keeps_the_old_log(run):
    before = (run / "metrics.jsonl").read_bytes()
    shutil.rmtree(run / "checkpoints")
    train_and_evaluate(small_config(), run)
    assert (run / "metrics.abandoned.jsonl").read_bytes() == before


def test_a_damaged_best_checkpoint_gives_way_to_the_next_best(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    for step, merit in (1, 9.0), (2, 8.0), (3, 7.0):
        checkpoints.partial(step).mkdir()
        (checkpoints.partial(step) / "weights").write_text("some numbers")
        checkpoints.commit(step, Notes({}, merit))
    flip_a_bit(tmp_path / "1" / "weights")
    checkpoints.recover()
    assert checkpoints.choose("best") == [2] and (tmp_path / "1.damaged").is_dir()
