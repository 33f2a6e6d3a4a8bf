"""A sweep from start to report."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from transformer.config import with_changes
from transformer.display import tables
from transformer.errors import require
from transformer.paths import local_path
from transformer.reports.verdicts import Comparison
from transformer.sweeps import Adaptive, Sweep, report, worker
from transformer.sweeps.plan import check_folder, plan
from transformer.sweeps.trials import Trial, lock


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
    trials, search = _plan(config, sweep, workdir, overrides)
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
    remarks = []
    if not train:
        begun = any(trial.state() != "new" for trial in trials)
        require(begun, f"No trial of this sweep has begun in {workdir}, so there is no report.")
        remarks = worker.check_reported_data(trials)
    elif search:
        require(not retry_failed, "An adaptive search retries nothing. Raise its count instead.")
        worker.check_data(trials)
        search.work(most=count if only is None else 1)
        trials = search.trials()
    else:
        worker.train(trials, trials if only is None else [trials[only]], retry_failed)
    with contextlib.ExitStack() as held:
        # Read and written under one lock, so that the last worker to end leaves the whole report.
        with contextlib.suppress(OSError):  # A disk that is read-only has no locks.
            held.enter_context(lock(workdir, "report"))
        ranking = report.rank(trials, adaptive=isinstance(sweep, Adaptive))
        ranking.remarks += remarks
        winner = None
        try:
            winner = report.score_winner(ranking, trials) if test else None
        finally:  # The ranking on dev stands, whatever becomes of the test.
            report.save(ranking, winner, workdir)
    return Outcome(ranking, trials, winner)


def listing(
    config: ConfigDict, sweep: Sweep | Adaptive, workdir: Path, overrides: Mapping[str, Any]
) -> str:
    """Returns a table of the trials and how far each is. Nothing is written."""
    trials, _ = _plan(config, sweep, local_path(workdir), overrides)
    rows = [{"trial": i, "state": t.state(), "folder": t.name} for i, t in enumerate(trials)]
    lines = [tables.as_text(rows)] if rows else []
    if isinstance(sweep, Adaptive):
        lines.append(f"Optuna chooses {sweep.count} trials in all, from:")
        lines += [f"  {field}: {among}" for field, among in sweep.ranges.items()]
    return "\n".join(lines)


def _plan(
    config: ConfigDict, sweep: Sweep | Adaptive, workdir: Path, overrides: Mapping[str, Any]
) -> tuple[list[Trial], Any]:
    """Returns the trials that are known, and the `AdaptiveSweep` that chooses more, if any."""
    check_folder(workdir)
    if isinstance(sweep, Sweep):
        return plan(config, sweep, workdir, overrides), None
    from transformer.sweeps.adaptive import AdaptiveSweep

    search = AdaptiveSweep(config, sweep, workdir, overrides)
    return search.trials(), search
