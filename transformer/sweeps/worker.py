"""Trains the trials that no other worker has taken, once their data is known to be unchanged."""

import hashlib
from collections.abc import Sequence
from typing import Any

import jax

from transformer.config import flatten
from transformer.config.field import Role, has_role
from transformer.console import log
from transformer.data.corpora.named import corpus_of
from transformer.data.prepared import Data
from transformer.errors import RunBusy, TrainingFailed, UserError
from transformer.plugins import TASKS
from transformer.reports.comparability import settings
from transformer.runs.weights import split_run
from transformer.sweeps.trials import TO_DO, Trial, blamed_on, claimed
from transformer.training import warm_start
from transformer.training.loop import train_and_evaluate
from transformer.training.mesh import make_mesh


class Pruned(Exception):
    """Ends a trial that is not worth finishing."""


def train(trials: list[Trial], chosen: list[Trial], retry_failed: bool) -> None:
    """Trains the `chosen` ones, once the data is known to be that of every trial that has begun."""
    states = [trial.state() for trial in chosen]
    log.info(f"Trials: {', '.join(f'{states.count(x)} {x}' for x in dict.fromkeys(states))}.")
    retried = [trial for trial in chosen if retry_failed and trial.state() == "failed"]
    for trial in retried + [trial for trial in chosen if trial.state() in TO_DO]:
        make_mesh(trial.config.mesh)
    names = {trial.name for trial in chosen}
    check_data([trial for trial in trials if trial.name in names or trial.folder.is_used()])
    _warn_of_moved_parents(trials)
    for trial in retried:
        with trial.claimed() as ours:
            if ours:
                trial.forget_ending()
    if any(trial.state() in TO_DO for trial in chosen):
        _work(chosen)


def _work(trials: Sequence[Trial]) -> None:
    """Trains trials that share a compiled step in a row, and alone while others have work."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(_program(trial), []).append(trial)
    compiled = False
    for helping in False, True:
        for program, group in groups.items():
            with claimed(group[0].folder.path.parent, program) as ours:
                if (ours or helping) and any(trial.state() in TO_DO for trial in group):
                    if compiled:  # A long sweep would fill the memory with programs.
                        jax.clear_caches()
                    compiled = sum(attempt(trial) for trial in group) > 0


def attempt(trial: Trial, **options: Any) -> bool:
    """Trains the trial to its end, unless it is there or taken. Says whether it was trained."""
    with trial.claimed() as ours:
        if not ours or trial.state() not in TO_DO:
            return False
        log.info(f"\nTrial {trial.name}")
        trial.forget_ending()
        try:
            train_and_evaluate(trial.config, trial.folder.path, **options)
        except RunBusy:  # Someone is training it by hand.
            return False
        except TrainingFailed as error:
            log.warning(f"Trial {trial.name} failed. {error}")
            trial.end("failed", str(error))
        except Pruned as reason:
            log.info(f"Trial {trial.name} was pruned. {reason}")
            trial.end("pruned", str(reason))
        return True


def _program(trial: Trial) -> str:
    """Returns a name that is equal for trials that differ only in their hyperparameters."""
    fields = settings(trial.config).items()
    fixed = [(name, x) for name, x in fields if not has_role(name, Role.TRACED)]
    return "program-" + hashlib.sha256(repr(fixed).encode()).hexdigest()[:16]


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


def _warn_of_moved_parents(trials: Sequence[Trial]) -> None:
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
