"""A sweep's trials, ranked by the dev scores in their metrics. No weights are read."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformer import files
from transformer.config import flatten
from transformer.console import log
from transformer.errors import require
from transformer.plugins import TASKS
from transformer.reports import comparability, compare_runs
from transformer.reports.verdicts import Comparison, History, Row, mean_and_spread
from transformer.runs.metrics import read_metrics
from transformer.sweeps import VARIANT
from transformer.sweeps.trials import TO_DO, Trial, short, title

TABLES = {"report.csv": "csv", "report.md": "markdown", "report.tex": "latex"}


def rank(trials: Sequence[Trial], adaptive: bool = False) -> Comparison:
    """Returns a row for each setting, by score, held against the baseline or else the first."""
    task = TASKS[trials[0].config.task]
    criterion, metric = task.criterion, task.metrics[task.criterion]
    axes = list(dict.fromkeys(name for t in trials for name in t.point.axes if name != "seed"))
    fields = dict.fromkeys(name for t in trials for name in t.point.changes if name != "seed")
    rows: dict[str, Row] = {}
    baseline = None
    finished = []
    remarks = []
    waiting = 0
    for trial in trials:
        row = _row(trial, axes, list(fields))
        row = rows.setdefault(row.label, row)
        row.histories.append(history := read_metrics(trial.folder.metrics_path))
        if ending := trial.ending():
            cause = ending["reason"].split(". ")[0].removesuffix(".")
            remarks.append(f"{trial.name} {ending['state']}: {cause}.")
        if not ending and (score := best_score(trial, history)) is not None:
            finished.append(trial)
            row.seeded = comparability.has_seed(trial.config, trial.folder)
            if row.seeded or not row.runs:  # Counting again is no new evidence.
                row.add(str(trial.folder.path), {criterion: score}, _origin(trial))
            if VARIANT in trial.point.axes and trial.point.changes.keys() <= {"seed"}:
                baseline = baseline or row
        else:
            row.missing += 1
            waiting += not ending

    scored = [row for row in rows.values() if row.runs]
    if reason := comparability.mismatch(_conditions(finished)):
        remarks.insert(0, f"Not ranked: {reason}, so their scores cannot be compared.")
    else:
        scored.sort(key=lambda row: -metric.signed(statistics.fmean(row.scores[criterion])))
        for place, row in enumerate(scored, 1):
            row.columns["rank"] = place
    sources = {x for trial in finished for x in comparability.plugin_sources(trial.folder).items()}
    if len(sources) > len(dict(sources)) or any("+" in hashes for _, hashes in sources):
        remarks.append("A plug-in's source changed during the sweep, so trials ran different code.")
    if waiting:
        remarks.append(f"{waiting} of {len(trials)} trials have not finished.")
    about = f"A trial's score is its best dev {metric.label}."
    remarks = [about, *task.all_caveats([trial.config for trial in trials]), *remarks]
    ordered = scored + [row for row in rows.values() if not row.runs]
    reference = None if reason or not scored else baseline or scored[0]
    role = "baseline" if baseline else "reference"
    selected = bool(reference) and not baseline
    return Comparison("dev", task.metrics, ordered, reference, role, remarks, selected, adaptive)


def best_score(trial: Trial, history: History) -> float | None:
    """Returns the score of the best checkpoint, if the metrics reach the last step."""
    task = TASKS[trial.config.task]
    if not history or history[-1]["step"] < trial.config.train.steps:
        return None
    scores = [line[name] for line in history if (name := f"dev/{task.criterion}") in line]
    return max(scores, key=task.metrics[task.criterion].signed)


def score_winner(ranking: Comparison, trials: Sequence[Trial]) -> Comparison:
    """Scores the first row on the test split. No other row is ever shown that split."""
    require(
        all(trial.state() not in TO_DO for trial in trials),
        "--test needs every trial to have ended, with its checkpoints. Ask again once they have.",
    )
    require(ranking.reference is not None, "--test needs a winner, and this sweep has no ranking.")
    winner, data = ranking.rows[0], trials[0].config.data
    places = {"data.dir": data.dir} | ({"data.test": data.test} if data.test else {})
    test = compare_runs.compare(winner.runs, "test", overrides=places)
    metrics = {test.metrics[name]: values for name, values in test.rows[0].scores.items()}
    figures = ", ".join(f"{x.label} {mean_and_spread(x, values)}" for x, values in metrics.items())
    overlap = test.results[0]["train_overlap"]
    share = "not known" if overlap is None else f"{overlap:.1%}"
    ranking.remarks += [
        f"The first row, {winner.label}, on test: {figures}. Its overlap with train is {share}.",
        test.remarks[0],
    ]
    return test


def save(ranking: Comparison, test: Comparison | None, workdir: Path) -> None:
    """Writes the tables and the plots, unless that would only lose the winner's test score."""
    from transformer.reports import plots

    try:
        if test or not _was_tested(ranking, workdir / "report.json"):
            tables = {name: ranking.render(style) for name, style in TABLES.items()}
            for name, text in ({"report.json": as_json(ranking, test)} | tables).items():
                files.write_bytes(workdir / name, f"{text}\n".encode())
            files.write_bytes(workdir / "curves.png", plots.picture(plots.learning_curves(ranking)))
            files.write_bytes(workdir / "fields.png", plots.picture(plots.scores_by_field(ranking)))
        log.info(f"\nThe tables and the plots are in {workdir}")
    except OSError as error:
        log.warning(f"The report was not saved in {workdir}: {error.strerror}.")


def as_json(ranking: Comparison, test: Comparison | None) -> str:
    return json.dumps(ranking.to_dict() | {"test": test.results[0] if test else None})


def _was_tested(ranking: Comparison, path: Path) -> bool:
    """Whether the saved report has this very ranking, and its winner's test score as well."""
    try:
        saved = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    return bool(saved.get("test")) and saved["rows"] == json.loads(as_json(ranking, None))["rows"]


def _origin(trial: Trial) -> dict[str, Any]:
    """Returns what a report's header would say of the trial's dev score."""
    record = trial.folder.record()
    return {
        "data_hash": record["data_hashes"].get("dev"),
        "preparation": trial.folder.corpus().preparation.to_dict(),
        "parent": record.get("parent"),
        "train_overlap": record.get("dev_overlap"),
    }


def _conditions(trials: Sequence[Trial]) -> dict[str, comparability.Conditions]:
    """Returns what each finished trial must agree in with the others to be ranked."""
    firsts: dict[str, str] = {}
    found = {}
    for trial in trials:
        config, hashes = trial.config, trial.folder.record()["data_hashes"]
        first = firsts.setdefault(repr(config.data), trial.name)
        found[trial.name] = {
            **comparability.of_scoring(config, trial.folder),
            **comparability.parent_state(config, trial.folder, config.train.init_from),
            "dev data, or prepare it differently": hashes.get("dev"),
            # Trials may ask for other training text, but those that ask for the same must get it.
            f"versions of the training text of {first}": hashes.get("train"),
        }
    return found


def _row(trial: Trial, axes: Sequence[str], fields: Sequence[str]) -> Row:
    own, values = trial.point.axes, flatten(trial.config)
    label = title({name: value for name, value in own.items() if name != "seed"}, ", ")
    shown = {short(name): own.get(name, values.get(name)) for name in axes} or {VARIANT: label}
    chosen = [name for name in fields if name in trial.point.changes]
    return Row(label, {"rank": None} | shown, {name: values.get(name) for name in fields}, chosen)
