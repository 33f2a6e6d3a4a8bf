"""Lists a sweep's trials. A field that changes no model is refused, and none is trained twice."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transformer.config import flatten
from transformer.config.field import Role, has_role
from transformer.config.usage import effective_fields, refuse_unread_flags, unread_fields
from transformer.console import log
from transformer.errors import UserError, require
from transformer.reports.comparability import settings
from transformer.runs.folder import RunFolder
from transformer.sweeps import VARIANT, Sweep
from transformer.sweeps.trials import LOCKS, Trial, make_trial
from transformer.training.resolve import resolved


def check_folder(workdir: Path) -> None:
    require(not workdir.is_file(), f"{workdir} is a file. Give --workdir a folder.")
    present = sorted(path.name for path in workdir.glob("*"))
    require("run.json" not in present, f"{workdir} is a run. Give --workdir a folder of its own.")
    # A copy may have lost its hidden files.
    is_sweep = (workdir / LOCKS).is_dir() or {"report.tex", "fields.png"} <= set(present)
    require(
        is_sweep or not present,
        f"{workdir} holds files that are not a sweep's, such as {min(present, default='')}. "
        "Nothing was touched. Give --workdir a new or empty folder.",
    )


def plan(
    config: ConfigDict, sweep: Sweep, workdir: Path, overrides: Mapping[str, Any]
) -> list[Trial]:
    """Returns every trial, in order. Raises unless each may start or go on in its folder."""
    trials: dict[str, Trial] = {}
    for point in sweep.points:
        trial = make_trial(config, point, workdir, overrides)
        # Some file systems take "Big" and "big" for one name.
        first = trials.setdefault(trial.name.lower(), trial)
        require(
            first.config == trial.config,
            f"Two different trials are both called {trial.name}. Rename one of the variants.",
        )
    require(bool(trials), "The sweep has no trials.")
    tasks = sorted({trial.config.task for trial in trials.values()})
    require(len(tasks) == 1, f"One sweep cannot rank {' and '.join(tasks)}. Make one for each.")
    for field in overrides:
        if any(field in point.changes for point in sweep.points):
            log.warning(f"--config.{field} replaces the values that the sweep gives this field.")
    planned = list(trials.values())
    if not any(trial.folder.is_used() for trial in planned):
        refuse_unread_flags(overrides, [trial.config for trial in planned])
    if not any(map(Trial.is_released, planned)):
        planned = _without_repeats(planned)
    return _in_earlier_folders(planned, workdir)


def check_axes(trials: Sequence[Trial]) -> None:
    """Refuses a field that the trials give several values, all of them to no effect."""
    effective = [effective_fields(trial.config) for trial in trials]
    for name in dict.fromkeys(name for t in trials for name in t.point.axes if name != VARIANT):
        own = [i for i, trial in enumerate(trials) if name in trial.point.axes]
        if len({repr(trials[i].point.axes[name]) for i in own}) == 1:
            continue
        if not any(name in effective[i] for i in own):
            raise _no_effect(name, trials[own[0]])
        require(
            not has_role(name, Role.SCORING),
            f"{name} cannot be swept: it changes how a model is scored, and not the model. Take it "
            f"out, and score the trials with `transformer evaluate --config.{name}=VALUE`.",
        )


def _without_repeats(trials: Sequence[Trial]) -> list[Trial]:
    """Returns one trial of each model, where a field matters to some trials and not to others.

    Refuses a field that matters to none, and a variant that is another under a new name.
    """
    check_axes(trials)
    effective = [effective_fields(trial.config) for trial in trials]
    firsts: dict[str, Trial] = {}
    kept = []
    for trial, own in zip(trials, effective, strict=True):
        first = firsts.setdefault(repr(own), trial)
        # A config lacks the fields of a plug-in that it does not use, even if they are swept.
        before, now = (one.point.changes | flatten(one.config) for one in (first, trial))
        swept = first.point.changes | trial.point.changes
        idle = [name for name in swept if before.get(name) != now.get(name)]
        for name in idle:
            values = {repr(fields[name]) for fields in effective if name in fields}
            if len(values) < 2 or first.point.axes.get(VARIANT) != trial.point.axes.get(VARIANT):
                raise _no_effect(name, trial)
        if idle:
            log.info(f"{trial.name} is left out: it would be the same model as {first.name}.")
        else:
            kept.append(trial)
    return kept


def _no_effect(name: str, trial: Trial) -> UserError:
    cause = unread_fields(trial.config).get(name)
    value = flatten(trial.config).get(name)
    why = f"with {cause}, nothing reads it" if cause else f"{value} changes nothing here"
    return UserError(
        f"{name} cannot be swept: {why}, so {trial.name} and another trial would be the same "
        "model. Take it out of the sweep."
    )


def _in_earlier_folders(trials: list[Trial], workdir: Path) -> list[Trial]:
    """Gives trials that have run their old folders, since a new swept field renames them."""
    names = {trial.name for trial in trials}
    for record in sorted(workdir.glob("*/run.json")):
        if (folder := RunFolder(record.parent)).path.name not in names and folder.is_used():
            before = settings(folder.config())
            for i, trial in enumerate(trials):
                if not trial.folder.path.exists() and settings(trial.config) == before:
                    trials[i] = Trial(trial.point, resolved(trial.config, folder), folder)
                    break
    return trials
