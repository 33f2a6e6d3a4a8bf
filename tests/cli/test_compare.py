"""`transformer compare`, on trained runs."""

import json
import shutil
from pathlib import Path

import pytest
import sacrebleu

import transformer
from transformer.config import default_config, with_changes
from transformer.reports.compare_runs import compare
from transformer.runs.folder import RunFolder


@pytest.fixture
def few(dev_pairs, tmp_path):
    path = tmp_path / "few.tsv"
    path.write_text("es\ten\n" + "".join(f"{a}\t{b}\n" for a, b in dev_pairs[:40]), "utf-8")
    return path


def edited(run, name, change):
    """A copy of the run with another config."""
    copy = shutil.copytree(run, run.with_name(name))
    config = json.loads((copy / "config.json").read_text())
    change(config)
    (copy / "config.json").write_text(json.dumps(config))
    return copy


def test_an_early_checkpoint_is_worse_and_a_run_ties_with_itself(
    command, run_copy, few, translator, dev_pairs
):
    runs = run_copy, f"{run_copy}@100", run_copy
    status, out, _ = command("compare", *runs, "--data", few, "--json")
    report = json.loads(out)
    first, early, same = report["rows"]
    sources, references = zip(*dev_pairs[:40], strict=True)
    bleu = sacrebleu.corpus_bleu(translator.translate(sources), [references]).score
    assert status == 0 and first["bleu"] == pytest.approx(bleu)
    assert first["interval"][0] < bleu < first["interval"][1]
    assert early["p_value"] < 0.01 and early["verdict"] == "worse"
    assert early["sacrebleu_p_value"] < 0.01 and "sacreBLEU's paired" in " ".join(report["notes"])
    assert early["fields"] == {"checkpoint": "100"}
    assert same["p_value"] == 1 and same["verdict"] == "within noise"
    assert Path(report["curves"]).read_bytes().startswith(b"\x89PNG")


def test_seeds_are_one_row_and_other_fields_are_shown(command, run_copy, few, tmp_path):
    seed = edited(run_copy, "seed", lambda config: config.update(seed=1))
    rate = edited(run_copy, "rate", lambda config: config["optimizer"].update(learning_rate=0.5))
    plot = tmp_path / "curves.svg"
    _, out, _ = command("compare", run_copy, rate, seed, "--data", few, "--plot", plot)
    fields, table, _ = (part.splitlines()[2:] for part in out.split("\n\n"))
    assert [line.split() for line in fields] == [["optimizer.learning_rate", "0.01", "0.5"]]
    assert len(table) == 2 and "(+1)" in table[0] and "± 0.00" in table[0]
    assert "<svg" in plot.read_text()


def test_two_trainings_need_seeds_but_a_copy_of_a_run_is_that_run(run_copy, few):
    copy = edited(run_copy, "copy", lambda config: config["decode"].update(beam_size=1))
    again = edited(run_copy, "again", lambda config: None)
    log = (again / "metrics.jsonl").read_text()
    (again / "metrics.jsonl").write_text(log.replace('second": ', 'second": 1'))  # Other timings.
    results = compare([run_copy, f"{copy}@100", f"{again}@100"], data=str(few)).results
    assert [row["verdict"] for row in results[1:]] == ["worse", "needs seeds"]


def fine_tuned(run, name, seed, init_from, step):
    """A copy of the run that says that it began at this step of a parent."""

    def change(config):
        config["seed"], config["train"]["init_from"] = seed, init_from

    copy = edited(run, name, change)
    RunFolder(copy).add_to_record({"parent": {"run": init_from.split("@")[0], "steps": [step]}})
    return copy


def test_fine_tunes_of_a_parent_that_moved_in_between_are_refused(command, run_copy):
    runs = [fine_tuned(run_copy, str(seed), seed, "/parent", 100 + seed) for seed in (0, 1)]
    status, _, error = command("compare", *runs)
    assert status == 2 and "steps of their parent" in error and "Scoring" not in error


def test_fine_tunes_of_chosen_parents_are_rows_that_name_them(run_copy, few):
    runs = [fine_tuned(run_copy, str(i), i, f"/parent@{i}00", 100 * i) for i in (1, 2)]
    table = compare(runs, data=str(few))
    assert [row.fields["parent"] for row in table.rows] == ["/parent@100", "/parent@200"]
    assert "/parent@200" in table.render("markdown")


def test_scores_that_do_not_compare_are_refused_before_any_is_taken(command, run_copy, few):
    cases = {"different dev data": {"dev": str(few)}, "BLEU tokenisers": {"tokenized": True}}
    for name, (cause, data) in enumerate(cases.items()):
        other = edited(run_copy, str(name), lambda config, data=data: config["data"].update(data))
        status, out, error = command("compare", run_copy, other)
        assert (status, out) == (2, "") and cause in error and "Scoring" not in error


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "two or more"),
        (["nowhere"], "does not exist"),
        (["{run}@7"], "100, 200, 300"),
        (["{run}", "--plot", "thesis.tex"], ".png"),
        (["{run}", "--plot", "{run}/absent/curves.png"], "There is no folder"),
        (["{run}", "--config.decode.beam_size=0"], "decode.beam_size"),
    ],
)
def test_a_mistake_gets_a_message(command, trained_run, words, cause):
    status, _, error = command("compare", trained_run, *(w.format(run=trained_run) for w in words))
    assert status == 2 and cause in error and "Scoring" not in error


def test_language_models_compare_by_loss_under_one_vocabulary(command, dev_pairs, tmp_path):
    (tmp_path / "text.txt").write_text("".join(f"{b}\n" for _, b in dev_pairs), "utf-8")
    fields = {"task": "language_model", "model.architecture": "ngram"}
    fields |= {"data.train": str(tmp_path / "text.txt"), "data.tokenizer": "characters"}
    runs = {"1": {"model.order": 1}, "3": {"model.order": 3}, "words": {"data.tokenizer": "words"}}
    for name, own in runs.items():
        transformer.train_and_evaluate(
            with_changes(default_config(), fields | own), tmp_path / name
        )
    _, out, _ = command("compare", tmp_path / "1", tmp_path / "3", "--json")
    trigram, alone = json.loads(out)["rows"][1], transformer.load(tmp_path / "3").evaluate()
    assert trigram["verdict"] == "better" and trigram["p_value"] < 0.01
    assert trigram["loss"] == pytest.approx(alone["loss"])
    assert trigram["interval"][0] < alone["loss"] < trigram["interval"][1]
    status, _, error = command("compare", tmp_path / "1", tmp_path / "words")
    assert status == 2 and "different vocabularies" in error
