"""`transformer sweep`: what it trains, what it leaves alone, and what it reports."""

import csv
import json
import re
import shutil
import statistics
import time

import jax
import pytest

import transformer
from tests.support import assert_trees_close, contents, small_config, small_flags, spawn
from transformer.config import default_config, with_changes
from transformer.errors import TrainingFailed
from transformer.runs.folder import RunFolder
from transformer.runs.metrics import read_metrics
from transformer.sweeps import grid, seeds, variants, worker
from transformer.sweeps.running import run_sweep
from transformer.sweeps.trials import claimed

RATE = "optimizer.learning_rate"
GRID = "--grid", f"{RATE}=1e30,0.01,0.03", "--grid", "seed=0,1"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Three rates by two seeds. The first rate diverges."""
    workdir = tmp_path_factory.mktemp("swept")
    run_sweep(small_config(), grid({RATE: [1e30, 0.01, 0.03]}) * seeds(2), workdir)
    return workdir


@pytest.fixture
def workdir(swept, tmp_path):
    return shutil.copytree(swept, tmp_path / "sweep")


@pytest.fixture
def sweep(command, workdir):
    return lambda *words: command("sweep", *small_flags(), "--workdir", workdir, *words)


def trained(log):
    return re.findall(r"^Trial (\S+)$", log, re.MULTILINE)


def set_scores(run, *bleus):
    lines = [{"step": 6 + 1 + i - len(bleus), "dev/bleu": x} for i, x in enumerate(bleus)]
    (run / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_a_trial_has_the_weights_of_its_config_trained_alone(swept, tmp_path):
    transformer.train_and_evaluate(small_config(optimizer__learning_rate=0.03, seed=1), tmp_path)
    trial = transformer.load(swept / "learning_rate=0.03,seed=1")
    assert_trees_close(trial.params, transformer.load(tmp_path).params)


def test_a_diverged_trial_is_recorded_and_the_rest_are_ranked(swept):
    rows = list(csv.DictReader((swept / "report.csv").read_text().splitlines()))
    assert [(row["rank"], row["seeds"]) for row in rows] == [("1", "2"), ("2", "2"), ("", "0")]
    runs = swept.glob(f"learning_rate={rows[0]['learning_rate']},*/metrics.jsonl")
    bleus = [read_metrics(path)[-1]["dev/bleu"] for path in runs]
    assert float(rows[0]["bleu"]) == pytest.approx(statistics.mean(bleus))
    assert float(rows[0]["bleu_spread"]) == pytest.approx(statistics.stdev(bleus))
    assert "seed=1 failed: Training diverged" in (swept / "report.md").read_text()
    assert all((swept / name).exists() for name in ("report.tex", "curves.png", "fields.png"))
    assert not list(swept.glob("*/evaluations"))


def test_an_added_value_trains_only_what_is_new_and_compiles_no_step(sweep, workdir, caplog):
    before = contents(workdir / "learning_rate=0.01,seed=0")
    with jax.log_compiles():
        _, _, log = sweep("--grid", f"{RATE}=1e30,0.01,0.02", "--grid", "seed=0")
        jax.jit(lambda x: x + 1)(1)
    assert trained(log) == ["learning_rate=0.02,seed=0"]
    assert "Compiling jit(<lambda>)" in caplog.text and "jit(_step)" not in caplog.text
    assert contents(workdir / "learning_rate=0.01,seed=0") == before


def test_an_added_field_finds_the_trials_that_have_run(sweep):
    _, out, _ = sweep("--grid", "model.d_ff=32,64", "--grid", f"{RATE}=0.03", "--dry-run")
    assert [line.split()[1:] for line in out.splitlines()[2:]] == [
        ["finished", "learning_rate=0.03,seed=0"],
        ["new", "d_ff=64,learning_rate=0.03"],
    ]


def test_a_job_trains_its_own_trial_and_a_taken_trial_is_left(sweep, workdir):
    words = "--grid", f"{RATE}=0.01", "--grid", "seed=0,2,3"
    assert trained(sweep(*words, "--trial=2")[2]) == ["learning_rate=0.01,seed=3"]
    with claimed(workdir, "trial-learning_rate=0.01,seed=2"):
        status, out, log = sweep(*words)
    assert (status, trained(log)) == (0, []) and "1 of 3 trials have not finished" in out
    assert "2 of 3" in out


def test_a_failed_trial_is_tried_again_on_request_or_with_less_memory(sweep, monkeypatch):
    def out_of_memory(*_):
        raise TrainingFailed("Out of memory. Lower it.")

    monkeypatch.setattr(worker, "train_and_evaluate", out_of_memory)
    status, out, log = sweep("--grid", "seed=7")
    assert status == 2 and "seed=7 failed: Out of memory." in out and "Every trial failed" in log
    for words in [], ["--retry-failed"], ["--config.train.micro_batch_tokens=64"]:
        assert trained(sweep("--grid", "seed=7", *words)[2]) == ["seed=7"] * len(words)


def test_the_ranking_needs_no_weights_and_takes_each_trials_best(sweep, workdir):
    scores = {"0.01,seed=0": (30, 1), "0.01,seed=1": (2, 30.2), "0.03,seed=0": (20,)}
    for name, bleus in (scores | {"0.03,seed=1": (20.2,)}).items():
        set_scores(workdir / f"learning_rate={name}", *bleus)
        shutil.rmtree(workdir / f"learning_rate={name}" / "checkpoints")
    _, out, log = sweep(*GRID, "--report", "--json")
    best, second, _ = json.loads(out)["rows"]
    assert not trained(log) and best["bleu_by_seed"] == [30, 30.2]
    assert (best["verdict"], second["verdict"]) == ("best", "worse")


def test_rows_are_held_against_the_variant_that_changes_nothing(workdir):
    for seed in 0, 1:
        set_scores(workdir / f"learning_rate=0.01,seed={seed}", 10 + seed)
        set_scores(workdir / f"learning_rate=0.03,seed={seed}", 11 + seed)
    sweep = variants({"plain": {}, "faster": {RATE: 0.03}}) * seeds(2)
    ranking = run_sweep(small_config(), sweep, workdir, train=False).ranking
    found = [(row["label"], row["verdict"]) for row in ranking.results]
    assert found == [("faster", "within noise"), ("plain", "baseline")]


def test_scores_on_other_dev_data_are_not_ranked(sweep, workdir):
    path = workdir / "learning_rate=0.03,seed=1" / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"data_hashes": {"dev": "other"}}))
    _, out, _ = sweep(*GRID, "--report")
    assert "different dev data" in out and "verdict" not in out and not out.startswith("rank")


def test_trials_that_found_their_parent_at_different_steps_are_not_ranked(sweep, workdir):
    for rate, step in (0.01, 100), (0.03, 200):
        for seed in 0, 1:
            folder = RunFolder(workdir / f"learning_rate={rate},seed={seed}")
            folder.add_to_record({"parent": {"run": "/parent", "steps": [step]}})
    _, out, _ = sweep(*GRID, "--report")
    assert "different steps of their parent" in out and "verdict" not in out


def test_only_the_winner_is_scored_on_test(sweep, workdir):
    set_scores(workdir / "learning_rate=0.01,seed=0", 99)
    test = json.loads(sweep(*GRID, "--test", "--json")[1])["test"]
    winners = [str(workdir / f"learning_rate=0.01,seed={seed}") for seed in (0, 1)]
    assert test["runs"] == winners
    assert test["bleu_by_seed"][1] == transformer.load(winners[1]).evaluate("test")["bleu"]

    sweep(*GRID, "--report")
    assert json.loads((workdir / "report.json").read_bytes())["test"] == test
    set_scores(workdir / "learning_rate=0.01,seed=0", 98)
    sweep(*GRID, "--report")
    assert json.loads((workdir / "report.json").read_bytes())["test"] is None


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--grid", "model.num_heads=4,3"], "does not divide"),
        (["--grid", "data.max_length=32,4"], "longer than data.max_length"),
        (["--grid", "mesh.fsdp=1,1024"], "JAX sees"),
        ([*GRID, "--config.model.d_ff=64"], "model.d_ff was 32"),
        ([*GRID, "--trial=6"], "from 0 to 5"),
        (["--grid", "seed=8", "--report"], "no report"),
    ],
)
def test_a_mistake_is_found_before_anything_trains(sweep, workdir, words, cause):
    before = contents(workdir)
    status, _, log = sweep(*words)
    assert status == 2 and cause in log and contents(workdir) == before


def test_a_dry_run_and_a_strangers_folder_are_left_as_they_are(command, tmp_path):
    assert command("sweep", "--config=tiny", *GRID, "--workdir", tmp_path, "--dry-run")[0] == 0
    (tmp_path / "report.md").write_text("mine")
    status, _, log = command("sweep", "--config=tiny", *GRID, "--workdir", tmp_path)
    assert status == 2 and "not a sweep's" in log
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("report.md", "mine")]


@pytest.mark.slow
def test_after_a_kill_two_workers_finish_with_the_same_table_and_share_the_trials(tmp_path):
    flags = *small_flags(train__steps=300, train__checkpoint_every=50), *GRID
    assert spawn("sweep", *flags, "--workdir", tmp_path / "whole").communicate()[0]
    workdir = tmp_path / "broken"
    victim, second = spawn("sweep", *flags, "--workdir", workdir), "learning_rate=0.01,seed=1"
    while not (workdir / second / "checkpoints" / "50").exists() and victim.poll() is None:
        time.sleep(0.01)
    victim.kill()
    victim.communicate()
    workers = [spawn("sweep", *flags, "--workdir", workdir) for _ in range(2)]
    log = "".join(process.communicate()[1].decode() for process in workers)
    assert sorted(trained(log)) == [second, *(f"learning_rate=0.03,seed={s}" for s in (0, 1))]
    assert "Resuming from step" in log and [process.returncode for process in workers] == [0, 0]
    assert (workdir / "report.csv").read_text() == (tmp_path / "whole" / "report.csv").read_text()


def test_counted_models_rank_by_lowest_loss_unless_their_vocabularies_differ(dev_pairs, tmp_path):
    (text := tmp_path / "text.txt").write_text("".join(f"{b}\n" for _, b in dev_pairs), "utf-8")
    fields = {"task": "language_model", "model.architecture": "ngram", "data.train": str(text)}
    config = with_changes(default_config(), fields | {"data.tokenizer": "characters"})
    orders = run_sweep(config, grid({"model.order": [1, 3, 2]}), tmp_path / "a").ranking
    assert [row.label for row in orders.rows] == ["order=3", "order=2", "order=1"]
    units = run_sweep(config, grid({"data.tokenizer": ["characters", "words"]}), tmp_path / "b")
    assert units.ranking.reference is None and "different vocabularies" in str(units.ranking)
