"""Lists a sweep's trials, and checks their folder, their swept fields and their data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from transformer.config import differences, flatten
from transformer.config.field import Role, has_role
from transformer.config.usage import effective_fields, refuse_unread_flags, unread_fields
from transformer.console import log
from transformer.data.corpora.named import corpus_of
from transformer.data.prepared import Data
from transformer.errors import UserError, require
from transformer.plugins import TASKS
from transformer.reports.comparability import settings
from transformer.runs.folder import RunFolder
from transformer.runs.weights import split_run
from transformer.sweeps import VARIANT, Sweep
from transformer.sweeps.trials import LOCKS, TO_DO, Trial, blamed_on, make_trial
from transformer.training import warm_start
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
        swept = first.point.changes | trial.point.changes
        idle = [name for name in differences(first.config, trial.config) if name in swept]
        for name in idle:
            values = {repr(fields[name]) for fields in effective if name in fields}
            if len(values) < 2 or first.point.axes.get(VARIANT) != trial.point.axes.get(VARIANT):
                raise _no_effect(name, trial)
        if idle:
            log.info(f"{trial.name} is left out: it would be the same model as {first.name}.")
        else:
            kept.append(trial)
    return kept


def check_data(trials: Sequence[Trial]) -> None:
    """Prepares each corpus once for all its trials, and checks that it is still their text."""
    prepared: dict[object, Data] = {}
    for trial in trials:
        with blamed_on(trial.name):
            data = _prepare(trial, prepared)
            if trial.state() in TO_DO:
                TASKS[trial.config.task].objective(trial.config, data.assets)
        trial.folder.check(trial.config, data.hashes)


def check_reported_data(trials: Sequence[Trial]) -> list[str]:
    """Refuses changed data as `check_data` does, and returns a remark where it cannot be read.

    A report may be made where the files are not, and it downloads no corpus.
    """
    prepared: dict[object, Data] = {}
    unread: dict[str, str] = {}
    for trial in trials:
        data = trial.config.data
        if not trial.folder.is_used() or repr(data) in unread:
            continue
        if not (data.train or data.dev or not corpus_of(data).pinned or _moved(trial)):
            continue
        try:
            hashes = _prepare(trial, prepared).hashes
        except (UserError, OSError) as error:
            if _moved(trial):  # Other files were named, and nothing shows them to be the same.
                raise
            unread[repr(data)] = (
                "The scores are on the data as it was in training. It could not be read to check "
                f"that it is unchanged: {str(error).split('. ')[0].removesuffix('.')}."
            )
        else:
            trial.folder.check(trial.config, hashes)
    return list(dict.fromkeys(unread.values()))


def warn_of_moved_parents(trials: Sequence[Trial]) -> None:
    """Warns before a trial starts from another step of its parent than earlier trials did."""
    waiting = {t.config.train.init_from: t for t in trials if t.state() == "new"}
    for trial in trials:
        name = trial.config.train.init_from
        if name and name in waiting and trial.folder.is_used():
            before = trial.folder.record().get("parent", {}).get("steps")
            now = warm_start.parent(waiting.pop(name).config).checkpoints.choose(split_run(name)[1])
            if before not in (None, now):
                log.warning(
                    f"{name} is at step {now[-1]:,}, and was at {before[-1]:,} for {trial.name}, "
                    "so the trials will not be ranked together. For a ranking, begin again in a "
                    "new --workdir with train.init_from=RUN@STEP."
                )


def _prepare(trial: Trial, prepared: dict[object, Data]) -> Data:
    """Returns the trial's data. One that has begun has its own vocabulary."""
    config = trial.config
    assets = warm_start.given_assets(config, trial.folder)
    task = TASKS[config.task]
    own = [flatten(config)[name] for name in task.fields]
    key = repr((config.data, own)), assets and assets.fingerprint
    if key not in prepared:
        prepared[key] = task.checked_data(config, assets)
    return prepared[key]


def _moved(trial: Trial) -> bool:
    """Whether the config names other files than those that the trial was trained on."""
    before = trial.folder.config().data
    return any(before[name] != trial.config.data[name] for name in ("train", "dev"))


def _no_effect(name: str, trial: Trial) -> UserError:
    cause = unread_fields(trial.config).get(name)
    value = flatten(trial.config)[name]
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
