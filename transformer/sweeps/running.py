"""A sweep from start to report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from transformer.analysis import tables
from transformer.analysis.comparison import Comparison
from transformer.config import with_changes
from transformer.console import log
from transformer.errors import require
from transformer.paths import local_path
from transformer.sweeps import report, worker
from transformer.sweeps.folder import check_folder, lock
from transformer.sweeps.space import Adaptive, Sweep
from transformer.sweeps.trials import TO_DO, Trial, check_data, plan
from transformer.training.mesh import make_mesh


class Outcome(NamedTuple):
    ranking: Comparison
    trials: list[Trial]
    test: Comparison | None  # Of the winner, on request.


def run_sweep(
    config: ConfigDict,
    sweep: Sweep | Adaptive,
    workdir: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    only: int | None = None,
    train: bool = True,
    retry_failed: bool = False,
    test: bool = False,
) -> Outcome:
    """Trains what is left to do, or `only` the trial of that number, and writes the report."""
    workdir, overrides = local_path(workdir), overrides or {}
    trials = _trials(config, sweep, workdir, overrides)
    count = sweep.count if isinstance(sweep, Adaptive) else len(trials)
    require(
        only is None or 0 <= only < count,
        f"There is no trial {only}: they count from 0 to {count - 1}. --dry-run lists them.",
    )
    data = trials[0].config.data if trials else with_changes(config, overrides).data
    require(
        not (test and data.train and not data.test),
        "--test needs a test split. Give its files with --config.data.test.",
    )
    if not train:
        begun = any(trial.state() != "new" for trial in trials)
        require(begun, f"No trial of this sweep has begun in {workdir}, so there is no report.")
    elif isinstance(sweep, Adaptive):
        from transformer.sweeps.adaptive import Search

        require(not retry_failed, "An adaptive search retries nothing. Raise its count instead.")
        search = Search(config, sweep, workdir, overrides)
        search.work(most=count if only is None else 1)
        trials = search.trials()
    else:
        _train(trials if only is None else [trials[only]], workdir, retry_failed)
    # Read and written under one lock, so that the last worker to end leaves the whole report.
    with lock(workdir, "report"):
        ranking = report.rank(trials)
        winner = None
        try:
            winner = report.score_winner(ranking, trials) if test else None
        finally:  # The ranking on dev stands, whatever becomes of the test.
            report.save(ranking, winner, workdir)
    log.info(f"\nThe tables and the plots are in {workdir}")
    return Outcome(ranking, trials, winner)


def listing(
    config: ConfigDict, sweep: Sweep | Adaptive, workdir: Path, overrides: Mapping[str, Any]
) -> str:
    """The trials and how far each is. Nothing is written."""
    trials = _trials(config, sweep, local_path(workdir), overrides)
    rows = [{"trial": i, "state": t.state(), "folder": t.name} for i, t in enumerate(trials)]
    lines = [tables.as_text(rows)] if rows else []
    if isinstance(sweep, Adaptive):
        lines.append(f"Optuna chooses {sweep.count} trials in all, from:")
        lines += [f"  {field}: {among}" for field, among in sweep.ranges.items()]
    return "\n".join(lines)


def _trials(
    config: ConfigDict, sweep: Sweep | Adaptive, workdir: Path, overrides: Mapping[str, Any]
) -> list[Trial]:
    check_folder(workdir)
    if isinstance(sweep, Sweep):
        return plan(config, sweep, workdir, overrides)
    from transformer.sweeps.adaptive import Search

    return Search(config, sweep, workdir, overrides).trials()


def _train(trials: list[Trial], workdir: Path, retry_failed: bool) -> None:
    states = [trial.state() for trial in trials]
    log.info(f"Trials: {', '.join(f'{states.count(x)} {x}' for x in dict.fromkeys(states))}.")
    failed = [t for t, state in zip(trials, states, strict=True) if state == "failed"]
    retried = failed if retry_failed else []
    if retried or any(state in TO_DO for state in states):
        for trial in trials:
            make_mesh(trial.config.mesh)
        check_data(trials)
        for trial in retried:
            with trial.claimed() as ours:
                if ours:
                    trial.forget_ending()
        worker.work(trials)
